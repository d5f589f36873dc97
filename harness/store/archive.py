"""The reports folder: dated runs, the pointer to the latest, and pruning."""

from __future__ import annotations

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from harness.errors import HarnessError
from harness.store.locks import Lock, locked, try_lock
from harness.store.records import Outcome
from harness.store.runs import MANIFEST, Run

LATEST = "latest"
_DATED = re.compile(r"\d{4}-\d\d-\d\d_\d{6}_[0-9a-f]{4}")
_IN_USE = ".in-use.lock"
_BEING_PRUNED = ".pruning-"


def dated_id(started: float) -> str:
    """A run's id, from its `time.time()`. The microseconds part two that begin in one second."""
    date = time.strftime("%Y-%m-%d_%H%M%S", time.gmtime(started))
    return f"{date}_{int(started * 1e6) % 0x10000:04x}"


def hold(folder: Path) -> Lock:
    """Mark a run as in use until the lock is closed. Several processes can do so at once."""
    return locked(folder / _IN_USE, shared=True)


def in_use(folder: Path) -> bool:
    if not (folder / _IN_USE).exists():
        return False
    lock = try_lock(folder / _IN_USE)
    if lock:
        lock.close()
    return lock is None


def dated_runs(reports: Path) -> list[Run]:
    """Oldest first. A run that has been renamed, or given a folder of its own, is not one."""
    folders = [path for path in reports.glob("*") if _DATED.fullmatch(path.name)]
    with_manifest = [f for f in folders if (f / MANIFEST).is_file() and not f.is_symlink()]
    return sorted(map(Run, with_manifest), key=_start_order)


def _start_order(run: Run) -> tuple[str, str]:
    """A name gives only the second: its last part is random."""
    second = run.folder.name.rpartition("_")[0]
    try:
        return second, run.manifest.started
    except HarnessError:  # A damaged run can still be pruned.
        return second, ""


def point_latest(reports: Path, folder: Path) -> None:
    """A relative link where it can be, so that the reports folder can be moved or served."""
    reports.mkdir(parents=True, exist_ok=True)
    link, folder = reports / LATEST, folder.resolve()
    if link.exists() and not link.is_symlink():
        return  # Someone's own, or a run that was given that name.
    draft = reports / f".{LATEST}-{os.urandom(4).hex()}"
    draft.symlink_to(folder.name if folder.parent == reports.resolve() else folder)
    os.replace(draft, link)


def pinned(folder: Path) -> Path:
    """Where a link such as `latest` points now: another run may move it at any time."""
    return folder.resolve() if folder.is_symlink() else folder


def ran_a_test(run: Run) -> bool:
    """False after a mistyped command, which must not push a real run out."""
    manifest = run.manifest
    if manifest.compared and manifest.compared.tests_left_out and not manifest.errors:
        return True
    return any(run.result_path(test).exists() for test in manifest.planned)


def is_incomplete(run: Run) -> bool:
    return not run.manifest.finished or has_gaps(run)


def has_gaps(run: Run) -> bool:
    """Some test has no result, or one that was the machine's fault."""
    done = {result.test for result in run.results() if result.outcome != Outcome.BROKEN}
    return bool(set(run.manifest.planned) - done)


def last_incomplete(reports: Path) -> Run:
    """The newest run that is not going on now, which must have something left to do."""
    runs = dated_runs(reports)
    with suppress(HarnessError):  # It may have been given a folder of its own.
        runs.append(Run(pinned(reports / LATEST)))
    idle = [run for run in runs if not in_use(run.folder)]
    if not idle:
        raise HarnessError(f"{reports} has no run to resume. Name one with --out")
    newest = max(idle, key=lambda run: (run.folder / MANIFEST).stat().st_mtime_ns)
    if not (is_incomplete(newest) or newest.manifest.errors):
        raise HarnessError(f"nothing to resume: {newest.folder} finished. Name another with --out")
    return newest


def prune(reports: Path, *, keep: int, baselines: Path) -> list[Path]:
    """Remove all but the newest dated runs. Never the latest, one in use, or a baseline."""
    runs = [run.folder for run in dated_runs(reports)]
    spared = [(reports / LATEST).resolve(), baselines.resolve()]
    spared += [path.resolve() for path in baselines.glob("*")]  # A set may be a link.
    removed = []
    for folder in runs[: max(len(runs) - keep, 0)]:
        real = folder.resolve()
        if not any(real == path or real in path.parents for path in spared):
            with suppress(FileNotFoundError):  # Another run is pruning too.
                if not in_use(folder):
                    # Renamed first, so that being killed leaves no half of a run.
                    folder.rename(folder.with_name(_BEING_PRUNED + folder.name))
                    removed.append(folder)
    for pruned in reports.glob(f"{_BEING_PRUNED}*"):
        shutil.rmtree(pruned, ignore_errors=True)
    return removed
