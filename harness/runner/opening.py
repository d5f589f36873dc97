"""Makes a run's folder, or joins the one that another process of the same run has made."""

from __future__ import annotations

import shutil
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Sequence

from harness.errors import HarnessError
from harness.settings import Settings
from harness.store import Manifest, Run, archive
from harness.store.failures import carried_forward
from harness.store.git import Repository
from harness.store.locks import Lock, locked
from harness.store.records import PastResult
from harness.store.runs import MANIFEST

#: Written when a run closes.
REPORTS = ("index.html", "junit.xml", "summary.md", "times.json")
#: All that a run writes. Nothing else in its folder is ever removed.
_OURS = (
    "captures",
    "baselines",
    "results",
    "logs",
    "work",
    "shards.json",
    "history.json",
    *REPORTS,
)
#: Holds the run that was in a folder, until the new one ends having run a test.
REPLACED = "replaced"
#: The runs that this process has open. No other run may replace, resume or prune them.
_held: dict[Path, Lock] = {}


def now() -> str:
    """The time in UTC, to the microsecond: it orders runs, and two can begin in one second."""
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


def open_run(
    settings: Settings, out: Path | None, run_id: str, arguments: Sequence[str], *, strict: bool
) -> Run:
    """An earlier run in `out` is replaced, and counts as the previous one."""
    folder = archive.pinned(out) if out else settings.reports_folder / run_id
    _keep_clear_of(settings.baselines_folder, folder)
    with locked(folder / ".opening.lock"):
        earlier = Run(folder) if (folder / MANIFEST).exists() else None
        if earlier and _id_of(earlier) == run_id:
            return _hold(earlier)
        _require_idle(folder)
        if not earlier and (clashes := [n for n in (*_OURS, REPLACED) if (folder / n).exists()]):
            raise HarnessError(f"{folder} is not a run's folder, and already holds {clashes[0]}")
        previous_id, previous = _outcomes_in(
            folder if earlier else settings.reports_folder / archive.LATEST
        )
        if earlier and archive.ran_a_test(earlier):
            _set_aside(folder)
        for name in _OURS:
            _remove(folder / name)
        commit, edited = _head(settings.root)
        manifest = Manifest(
            id=run_id,
            started=now(),
            arguments=list(arguments),
            strict=strict,
            previous_id=previous_id,
            previous=previous,
            commit=commit,
            edited=edited,
        )
        return _hold(Run.create(folder, manifest))


def drop_replaced(run: Run) -> None:
    if archive.ran_a_test(run):
        _remove(run.folder / REPLACED)


def take_over(run: Run) -> None:
    """Hold a run that has stopped, in order to resume it."""
    with locked(run.folder / ".opening.lock"):
        _require_idle(run.folder)
        _hold(run)


def release(run: Run) -> None:
    if lock := _held.pop(run.folder.resolve(), None):
        lock.close()


def _set_aside(folder: Path) -> None:
    """Move the folder's run into `replaced`, so that a mistyped command does not lose it."""
    aside = folder / REPLACED
    _remove(aside)
    aside.mkdir()
    shutil.copyfile(folder / MANIFEST, aside / MANIFEST)
    for name in _OURS:
        with suppress(FileNotFoundError):
            (folder / name).rename(aside / name)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _hold(run: Run) -> Run:
    if run.folder.resolve() not in _held:
        _held[run.folder.resolve()] = archive.hold(run.folder)
    return run


def _require_idle(folder: Path) -> None:
    if archive.in_use(folder):
        raise HarnessError(f"{folder} is in use by another run. Wait, or choose another folder")


def _keep_clear_of(baselines: Path, folder: Path) -> None:
    """Refuse a folder in which a run would replace the baselines."""
    real, inside = baselines.resolve(), folder.resolve()
    replaced = {inside / name for name in (*_OURS, REPLACED)}
    if real in (inside, *inside.parents) or replaced & {real, *real.parents}:
        raise HarnessError(f"a run cannot go in {folder}: it would overwrite {baselines}")


def _id_of(run: Run) -> str:
    try:
        return run.manifest.id
    except HarnessError as error:
        raise HarnessError(f"{error}. Remove that folder, or choose another") from None


def _outcomes_in(folder: Path) -> tuple[str, list[PastResult]]:
    """Each test's last outcome, however long ago: a rerun of one must not forget the others."""
    with suppress(HarnessError):
        run = Run(folder)
        manifest = run.manifest
        if manifest.handed_on:
            return manifest.handed_on
        return manifest.id, carried_forward(manifest.previous, run.results(), manifest.commit)
    return "", []


def _head(root: Path) -> tuple[str, bool]:
    """The project's commit, if it has one, and whether it has been edited since."""
    with suppress(HarnessError):
        repository = Repository.find(root)
        return repository.resolve("HEAD"), bool(repository.edited())
    return "", False
