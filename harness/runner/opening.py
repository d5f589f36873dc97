"""Makes a run's folder, or joins the one that another process of the same run has made."""

from __future__ import annotations

import shutil
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Sequence

from harness.errors import HarnessError
from harness.settings import Settings
from harness.store import Manifest, Run
from harness.store.locks import locked
from harness.store.records import PastResult
from harness.store.runs import MANIFEST

#: All that a run writes. Nothing else in its folder is ever removed.
_OURS = (
    "captures",
    "baselines",
    "results",
    "logs",
    "work",
    "index.html",
    "junit.xml",
    "summary.md",
)


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def open_run(
    settings: Settings, out: Path | None, run_id: str, arguments: Sequence[str], *, strict: bool
) -> Run:
    """An earlier run in `out` is replaced, and counts as the previous one."""
    folder = out or settings.reports_folder / run_id
    with locked(folder / ".opening.lock"):
        earlier = Run(folder) if (folder / MANIFEST).exists() else None
        if earlier and earlier.manifest.id == run_id:
            return earlier
        if not earlier and (clashes := [name for name in _OURS if (folder / name).exists()]):
            raise HarnessError(f"{folder} is not a run's folder, and already holds {clashes[0]}")
        previous_id, previous = _outcomes_in(
            folder if earlier else settings.reports_folder / "latest"
        )
        for path in (folder / name for name in _OURS):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        manifest = Manifest(
            id=run_id,
            started=now(),
            arguments=list(arguments),
            strict=strict,
            previous_id=previous_id,
            previous=previous,
        )
        return Run.create(folder, manifest)


def _outcomes_in(folder: Path) -> tuple[str, list[PastResult]]:
    with suppress(HarnessError):
        run = Run(folder)
        return run.manifest.id, [PastResult(r.test, r.outcome) for r in run.results()]
    return "", []
