"""Ends a run: what only the whole run can show, then history and reports."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from typing import Callable

from msgspec.structs import replace

from harness.errors import CorruptFile, HarnessError
from harness.runner.opening import drop_replaced, now, release
from harness.runner.runner import CHECKOUTS, EXECUTIONS, KERNELS, SESSION, WORK
from harness.settings import Settings
from harness.store import Baselines, Run, archive
from harness.store.diffs import diffs_folder
from harness.store.durations import write_durations
from harness.store.history import FILE_NAME, History, snapshot
from harness.store.merge import read_division
from harness.store.proposals import keep_replaceable
from harness.store.records import IrDetails
from harness.store.timings import inconclusive_warnings
from harness.store.unused import cut_short, unused_baselines

#: Set aside while a run goes on, so that its report can be written on a disk that has filled.
RESERVED_BYTES = 16 << 20
_RESERVE = "reserve"
_ALMOST_NOTHING = 1 << 16


def reserve_room(run: Run) -> None:
    """Set disk space aside for the report, but at most a quarter of what is free."""
    count = min(RESERVED_BYTES, shutil.disk_usage(run.folder).free // 4)
    (run.folder / WORK).mkdir(exist_ok=True)
    # macOS has no such call.
    with suppress(OSError, AttributeError), open(run.folder / WORK / _RESERVE, "wb") as file:
        os.posix_fallocate(file.fileno(), 0, count)


def close_run(
    run: Run, settings: Settings, report: Callable[[Run], object] = lambda _: None
) -> None:
    """`report` is called once the run is complete, and before `latest` points to it."""
    drop_replaced(run)
    _make_room(run)
    manifest = run.manifest
    errors = manifest.errors
    # A shard may be empty when others are not, and no test may differ from a commit's.
    compared = manifest.compared
    elsewhere = any(read_division(run) or ()) or (compared and compared.tests_left_out)
    if not (manifest.planned or errors or elsewhere):
        errors = ["no test was collected"]
    try:
        if not manifest.merged_from:  # Its shards have, on their own machines.
            _keep_policy(run, settings)
            keep_replaceable(run, Baselines(settings.baselines_folder))
            _keep_other_versions(run, Baselines(settings.baselines_folder))
        unused = _unused_baselines(run, settings)
    except HarnessError as error:  # A bad baseline must not cost the run its report.
        errors, unused = [*errors, str(error)], {}
    warnings = [
        *inconclusive_warnings(run.results()),
        *unused.values(),
        *_idle_waivers(run, settings),
    ]
    run.update(finished=now(), errors=errors, warnings=warnings, unused=list(unused))
    if compared:  # A test that changed may have compiled one.
        captured = {e.case.id for t in manifest.targets for e in run.captures(t.name).entries("ir")}
        unchanged = [case for case in compared.unchanged if case not in captured]
        run.update(compared=replace(compared, unchanged=unchanged))
    if not archive.is_incomplete(run):  # Otherwise a resumed run will want it.
        shutil.rmtree(run.folder / WORK / EXECUTIONS, ignore_errors=True)
    try:
        history = History(settings.reports_folder / FILE_NAME)
        history.add(run)
        snapshot(history, run)
    except (HarnessError, OSError) as error:
        run.update(warnings=[*run.manifest.warnings, f"history was not kept: {error}"])
    report(run)
    shutil.rmtree(diffs_folder(run), ignore_errors=True)
    write_durations(run)
    with suppress(OSError):  # Not every file system has links.
        archive.point_latest(settings.reports_folder, run.folder)
    release(run)


def _make_room(run: Run) -> None:
    was_full = shutil.disk_usage(run.folder).free < _ALMOST_NOTHING
    (run.folder / WORK / _RESERVE).unlink(missing_ok=True)
    for name in (KERNELS, SESSION, CHECKOUTS):
        shutil.rmtree(run.folder / WORK / name, ignore_errors=True)
    if was_full and archive.has_gaps(run):
        run.note_error(f"the disk that holds {run.folder} is full")


def _keep_policy(run: Run, settings: Settings) -> None:
    if settings.diff:
        from harness.diff.policy import Policy

        with suppress(HarnessError):  # A bad table is already among the run's errors.
            Policy.from_table(settings.diff)
            run.update(diff=dict(settings.diff))


def _keep_other_versions(run: Run, baselines: Baselines) -> None:
    """Copy the rest of each set that --against named, so the report can tell what was left out."""
    for name in {target.against for target in run.manifest.targets if target.cross_version}:
        store, copies = baselines.open_set(name), run.baselines(name)
        for path in store.paths("ir"):
            if not copies.path(path.parent.name).exists():
                with suppress(CorruptFile):  # A test that needs it has said so.
                    copies.copy(store.read(path), store)


def _unused_baselines(run: Run, settings: Settings) -> dict[str, str]:
    """A warning for each baseline that no test used, by its path within the baselines."""
    found = unused_baselines(run, Baselines(settings.baselines_folder))
    in_doubt = {name for name in {unused.target for unused in found} if cut_short(run, name)}
    warnings = {}
    for unused in found:
        path = unused.path.relative_to(settings.baselines_folder).as_posix()
        warnings[path] = (
            f"no test that ran to its end used {path}: if no skipped test needs it, "
            f"`harness accept --prune --case {unused.entry.case.id}` removes it"
            if unused.target in in_doubt
            else f"unused baseline {path}: `harness accept --prune` removes it"
        )
    return warnings


def _idle_waivers(run: Run, settings: Settings) -> list[str]:
    """A warning for each waiver that applied to a complete target's cases, and matched nothing."""
    if run.manifest.shard or not settings.diff.get("waivers"):
        return []
    from harness.diff.policy import Policy

    origins = {target.name: target.origin for target in run.manifest.targets if target.complete}
    used, compared = set(), []
    for result in run.results():
        for check in result.checks:
            if isinstance(check.details, IrDetails) and check.details.waivers is not None:
                used.update(check.details.waivers)
                if result.target in origins:
                    compared.append((check.case, origins[result.target]))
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
