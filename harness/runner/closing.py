"""Ends a run: what only the whole run can show, then history and reports."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress

from harness.errors import HarnessError
from harness.runner.opening import drop_replaced, now, release
from harness.runner.runner import EXECUTIONS, KERNELS, SITTING, WORK
from harness.settings import Settings
from harness.store import Baselines, Run, archive
from harness.store.durations import write_durations
from harness.store.locks import locked
from harness.store.merge import read_division
from harness.store.proposals import keep_replaceable
from harness.store.unused import cut_short, unused_baselines

#: Set aside while a run goes on, so that its report can be written on a disk that has filled.
RESERVED_BYTES = 16 << 20
_RESERVE = "reserve"
_ALMOST_NOTHING = 1 << 16


def reserve_room(run: Run) -> None:
    """At most a quarter of what is free: the reserve must not itself fill the disk."""
    count = min(RESERVED_BYTES, shutil.disk_usage(run.folder).free // 4)
    (run.folder / WORK).mkdir(exist_ok=True)
    # macOS has no such call.
    with suppress(OSError, AttributeError), open(run.folder / WORK / _RESERVE, "wb") as file:
        os.posix_fallocate(file.fileno(), 0, count)


def note_error(run: Run, error: str) -> None:
    with locked(run.folder / WORK / "manifest.lock"):
        run.update(errors=list(dict.fromkeys([*run.manifest.errors, error])))


def close_run(run: Run, settings: Settings) -> None:
    from harness.report import write_reports
    from harness.store.history import History, snapshot

    drop_replaced(run)
    _make_room(run)
    manifest = run.manifest
    errors = manifest.errors
    # A shard may be empty when others are not.
    if not (manifest.planned or errors or any(read_division(run) or ())):
        errors = ["no test was collected"]
    try:
        if not manifest.merged_from:  # Its shards have, on their own machines.
            keep_replaceable(run, Baselines(settings.baselines_folder))
        warnings = _unused_baselines(run, settings)
    except HarnessError as error:  # A bad baseline must not cost the night its report.
        errors, warnings = [*errors, str(error)], []
    run.update(finished=now(), errors=errors, warnings=warnings + _idle_waivers(run, settings))
    if not archive.is_incomplete(run):  # Otherwise a resumed run will want it.
        shutil.rmtree(run.folder / WORK / EXECUTIONS, ignore_errors=True)
    try:
        history = History(settings.reports_folder / "history.sqlite")
        history.add(run)
        snapshot(history, run)
    except (HarnessError, OSError) as error:
        run.update(warnings=[*run.manifest.warnings, f"history was not kept: {error}"])
    write_reports(run)
    write_durations(run)
    with suppress(OSError):  # Not every file system has links.
        archive.point_latest(settings.reports_folder, run.folder)
    release(run)


def _make_room(run: Run) -> None:
    was_full = shutil.disk_usage(run.folder).free < _ALMOST_NOTHING
    (run.folder / WORK / _RESERVE).unlink(missing_ok=True)
    for name in (KERNELS, SITTING):
        shutil.rmtree(run.folder / WORK / name, ignore_errors=True)
    if was_full and archive.has_gaps(run):
        note_error(run, f"the disk that holds {run.folder} is full")


def _unused_baselines(run: Run, settings: Settings) -> list[str]:
    found = unused_baselines(run, Baselines(settings.baselines_folder))
    in_doubt = {name for name in {unused.target for unused in found} if cut_short(run, name)}
    return [
        f"unused baseline {unused.path.relative_to(settings.baselines_folder)}: "
        + (
            f"if no skipped test needs it, `harness accept --prune --case {unused.entry.case.id}`"
            if unused.target in in_doubt
            else "`harness accept --prune`"
        )
        + " removes it"
        for unused in found
    ]


def _idle_waivers(run: Run, settings: Settings) -> list[str]:
    """Those that could have applied to a comparison of a complete target, and matched nothing."""
    if run.manifest.shard or not settings.diff.get("waivers"):
        return []
    from harness.diff.policy import Policy

    origins = {target.name: target.origin for target in run.manifest.targets if target.complete}
    results = run.results()
    used = {w for r in results for check in r.checks for w in check.details.get("waivers", ())}
    compared = [
        (check.case, origins[result.target])
        for result in results
        for check in result.checks
        if "waivers" in check.details and result.target in origins
    ]
    with suppress(HarnessError):  # A bad table is already among the run's errors.
        return [
            f"a waiver matched nothing: {waiver.label}"
            for waiver in Policy.from_table(settings.diff).waivers
            if waiver.label not in used
            and any(
                waiver.applies(compiler=o.compiler, version=o.version, case=c) for c, o in compared
            )
        ]
    return []
