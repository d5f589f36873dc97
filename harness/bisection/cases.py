"""Finds what a case's id stands for, from what is stored and from today's tests."""

from __future__ import annotations

from contextlib import suppress
from typing import Iterator

from harness.bisection.probes import Workspace
from harness.errors import HarnessError
from harness.ir.stats import MEASURES
from harness.runner.subruns import AskedCase, Job, ListedTest, Purpose, list_tests
from harness.settings import Settings
from harness.store import Baselines, Case, EntryStore, Run, archive
from harness.store.history import matches
from harness.store.records import IrDetails, TestResult
from harness.text import suggestion

_SHORTEST_CUT_ID = 120


def _todays_tests(workspace: Workspace) -> dict[str, ListedTest]:
    root, target = str(workspace.settings.root), workspace.targets[-1].name
    folder, tests = str(workspace.work / "listing"), [workspace.settings.cases]
    return list_tests(Job(Purpose.LIST, root, root, folder, [target], tests), ["--harness-full"])


def known_cases(workspace: Workspace) -> dict[str, AskedCase]:
    """By id: those with a baseline, those of the latest run, and those that tests ask for."""
    settings, target = workspace.settings, workspace.targets[-1]
    stored = {
        entry.case.id: entry.case
        for store in _stores(settings)
        for entry in store.entries("ir")
        if entry.case.function and entry.origin.compiler == target.compiler
    }
    cases = {id: AskedCase(case.function, _given(case)) for id, case in stored.items()}
    if not all(each.replayed for each in workspace.targets):
        for test in _todays_tests(workspace).values():
            cases.update(test.cases)
    return cases


def tests_measuring(workspace: Workspace, metric: str, pattern: str) -> list[str]:
    """The tests that gave the metric of a matching case in the latest run, or else that may."""
    targets = {target.name for target in workspace.targets}
    tests = [
        result.test
        for result in _latest_results(workspace.settings)
        for check in result.checks
        if result.target in targets and metric in check.metrics
        if matches(check.case or result.test, pattern)
    ] or [
        test
        for test, listed in _todays_tests(workspace).items()
        if {"throughput", "numerics"} & set(listed.fixtures)
        if any(matches(case, pattern) for case in (test, *listed.cases))
    ]
    if not tests:
        hint = suggestion(metric, MEASURES)
        raise HarnessError(f"no test measures {metric} of a case that matches {pattern!r}.{hint}")
    return tests


def cases_with_finding(settings: Settings, finding: str) -> set[str]:
    """The cases in which the latest run saw the finding."""
    return {
        check.case
        for result in _latest_results(settings)
        for check in result.checks
        if isinstance(check.details, IrDetails)
        for each in check.details.findings
        if finding in (each.id, each.group, *each.released_ids)
    }


def _latest_results(settings: Settings) -> list[TestResult]:
    with suppress(HarnessError):
        return Run(settings.reports_folder / archive.LATEST).results()
    return []


def _stores(settings: Settings) -> Iterator[EntryStore]:
    baselines = Baselines(settings.baselines_folder)
    yield from map(baselines.open_set, baselines.sets())
    with suppress(HarnessError):
        run = Run(settings.reports_folder / archive.LATEST)
        yield from [run.captures(target.name) for target in run.manifest.targets]


def _given(case: Case) -> dict[str, object]:
    """The parameters that its id spells. The rest are defaults, which a commit may change."""
    is_whole = len(case.id) <= _SHORTEST_CUT_ID
    spelt = {name for name in case.parameters if not is_whole or f"-{name.lower()}=" in case.id}
    return {name: value for name, value in case.parameters.items() if name in spelt}
