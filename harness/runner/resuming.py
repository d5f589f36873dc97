"""Going on with a run that stopped.

Checks are cheap and are all made again, from the captures that the run finished, so that every
result is of today's tests and baselines. Only timings, which are never shared, keep their results.
A compile that failed is tried again.
"""

from __future__ import annotations

import shutil
from contextlib import suppress

from harness.errors import HarnessError
from harness.runner.opening import REPORTS
from harness.runner.runner import SESSION, WORK, Runner
from harness.runner.targets import resolve_targets
from harness.settings import Settings
from harness.store import Run, TestResult, identify
from harness.store.arrays import pack, unpack
from harness.store.diffs import diffs_folder
from harness.store.files import write_atomically
from harness.store.records import Aspect, Outcome

_KEPT = "kept-tests"


def reopen(run: Run, settings: Settings) -> None:
    """Remove from a stopped run all that must be found out again."""
    if run.manifest.merged_from:
        raise HarnessError(f"{run.folder} is a merge: resume its shards, and merge them again")
    shutil.rmtree(run.folder / WORK / SESSION, ignore_errors=True)
    shutil.rmtree(diffs_folder(run), ignore_errors=True)
    _require_same_compilers(run, settings)
    run.update(finished="", errors=[], warnings=[])
    for name in REPORTS:
        (run.folder / name).unlink(missing_ok=True)
    for target in run.manifest.targets:  # Each is offered again, by a test that may have changed.
        captures = run.captures(target.name)
        for path in captures.paths("numerics"):
            captures.remove(path)
    kept = []
    for result in run.results():
        if _is_still_valid(result, run, settings):
            kept.append(result.test)
        else:
            run.result_path(result.test).unlink()
    # Listed, because a worker that starts late would find the new results too.
    write_atomically(run.folder / WORK / _KEPT, pack(kept))


def kept_tests(run: Run) -> set[str]:
    """The ids of the tests that a resumed run need not run again."""
    path = run.folder / WORK / _KEPT
    return set(unpack(path.read_bytes())) if path.exists() else set()


def _require_same_compilers(run: Run, settings: Settings) -> None:
    runner = Runner(run, settings)
    for record in run.manifest.targets:
        if record.origin.version and not record.replayed:
            origin = record.origin
            with suppress(HarnessError):  # If it is gone or broken, the run will say so.
                origin = runner.origin(*resolve_targets(settings, [record.name]))
            if origin != record.origin:
                raise HarnessError(
                    f"the compiler or machine of target {record.name} has changed since "
                    f"{run.folder} began, so its captures cannot be used. Start a new run"
                )


def _is_still_valid(result: TestResult, run: Run, settings: Settings) -> bool:
    """A timing that passed, of models that have not been edited since."""
    if (result.aspect, result.outcome) != (Aspect.SPEED, Outcome.PASSED):
        return False
    captures = run.captures(result.target)
    try:
        timed = [
            entry.case for entry in captures.entries("timing") if entry.case.id in result.cases
        ]
        return bool(timed) and all(
            identify(settings.root, case.function, case.parameters).source_digest
            == case.source_digest
            for case in timed
        )
    except HarnessError:
        return False
