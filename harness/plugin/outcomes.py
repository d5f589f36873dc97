"""Turns what happened in each test into its stored result."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any, Generator, Iterator

import pytest
from msgspec.structs import replace

from harness.child.adapter import FailureKind
from harness.errors import CorruptFile, HarnessError
from harness.plugin.baseline import ir_checks
from harness.plugin.captures import Capture
from harness.plugin.context import CheckFailed, CheckSkipped, Context
from harness.plugin.explanations import as_usage_error, is_disk_full
from harness.plugin.selection import target_of, uses
from harness.plugin.state import SessionState
from harness.runner import CaptureFailed
from harness.store.records import Check, CheckKind, Outcome, Status, TestResult
from harness.store.runs import stored_id
from harness.text import printable

CONTEXT = pytest.StashKey[Context]()
#: A result for each of setup, call and teardown.
_PHASES = pytest.StashKey["list[TestResult]"]()
_RAN_TO_END = pytest.StashKey[bool]()
_MAX_MESSAGE = 20_000
_WRONG_PATH = (FileNotFoundError, IsADirectoryError, NotADirectoryError)


class Outcomes:
    def __init__(self, state: SessionState) -> None:
        self.state = state

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """A file that skips as a whole has no tests, and would vanish from the report."""
        if report.skipped and self.state.option("out") and not self.state.dry:
            with as_usage_error():
                self.state.run.put_result(_phase(report, None))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        return (yield from _unsupported_skips())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        context = item.stash.get(CONTEXT, None)
        try:
            outcome = yield from _unsupported_skips()
        except AssertionError:
            # An invariant failed before `baseline.check` was reached. The diff usually says why.
            if context and (self.state.commit or uses(item, "baseline")):
                with suppress(HarnessError):
                    for check in _comparisons_not_made(context):
                        context.keep(check)
            raise
        except pytest.skip.Exception:  # As when there is no device to run what it compiled.
            self._compare_with_commit(context)
            raise
        item.stash[_RAN_TO_END] = True
        self._compare_with_commit(context)
        if context:
            context.enforce_strictness()
            _skip_if_nothing_was_checked(context)
        return outcome

    def _compare_with_commit(self, context: Context | None) -> None:
        """With no baselines to keep, a test need not ask for its IR to be compared."""
        __tracebackhide__ = True
        if context and self.state.commit and not self.state.job:
            context.record(*_comparisons_not_made(context))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self.state.dry or not self.state.records(item):
            return report
        error = call.excinfo.value if call.excinfo else None
        if report.failed and isinstance(error, (CheckFailed, CaptureFailed, CorruptFile)):
            # Our frames would only bury the explanation, or the user's own traceback.
            report.longrepr = "\n".join(map(printable, str(error).expandtabs().split("\n")))
        phases = item.stash.setdefault(_PHASES, [])
        phases.append(_phase(report, error))
        if call.when == "teardown":
            try:
                self.state.run.put_result(_result(item, phases))
            except HarnessError as problem:
                item.session.shouldstop = printable(str(problem))
            # Programs are large, and pytest keeps every item to the end.
            with suppress(KeyError):
                del item.stash[CONTEXT]
            del item.stash[_PHASES]
        return report


def _unsupported_skips() -> Generator[None, Any, Any]:
    __tracebackhide__ = True
    try:
        return (yield)
    except CaptureFailed as failure:
        if failure.kind != FailureKind.UNSUPPORTED:
            raise
        reason = str(failure)
    pytest.skip(reason)


def _comparisons_not_made(context: Context) -> Iterator[Check]:
    compared = {check.case for check in context.checks if check.kind == CheckKind.IR}
    for case_id, entry in context.captured.items():
        if case_id not in compared | context.unchanged:
            yield from ir_checks(context, Capture(context, entry.case, entry))


def _skip_if_nothing_was_checked(context: Context) -> None:
    __tracebackhide__ = True
    comparisons = [
        c for c in context.checks if not (c.kind.incidental or c.kind == CheckKind.VARIANTS)
    ]
    empty = all(check.status in (Status.SKIPPED, Status.NO_BASELINE) for check in comparisons)
    if comparisons and empty and not context.read_ir:
        context.skip(comparisons[0])


def _is_the_machines_fault(error: BaseException | None) -> bool:
    if isinstance(error, CaptureFailed):
        return error.kind == FailureKind.MACHINE
    cause = error.__cause__ if isinstance(error, HarnessError) else None
    return is_disk_full(error) or (
        isinstance(cause, OSError) and not isinstance(cause, _WRONG_PATH)
    )


def _message(report: pytest.TestReport | pytest.CollectReport) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}"
    if report.skipped and isinstance(report.longrepr, tuple):
        return re.sub(r"^[\w.]*Skipped: ", "", report.longrepr[2])
    text = report.longreprtext
    if len(text) > _MAX_MESSAGE:
        return f"{text[: _MAX_MESSAGE // 2]}\n[...]\n{text[-_MAX_MESSAGE // 2 :]}"
    return text


def _phase(
    report: pytest.TestReport | pytest.CollectReport, error: BaseException | None
) -> TestResult:
    broken = report.failed and _is_the_machines_fault(error)
    own = not hasattr(report, "wasxfail")
    return TestResult(
        test=stored_id(report.nodeid),
        target="",
        outcome=Outcome.BROKEN if broken else Outcome(report.outcome),
        message=_message(report),
        seconds=getattr(report, "duration", 0.0),
        by_checks=own and isinstance(error, (CheckFailed, CheckSkipped)),
        errored=report.failed and not isinstance(error, (AssertionError, pytest.fail.Exception)),
        gist=error.summary if own and isinstance(error, CaptureFailed) else "",
    )


def _result(item: pytest.Item, phases: list[TestResult]) -> TestResult:
    """The worst phase, with all that the test recorded."""
    result = min(phases, key=lambda phase: list(Outcome).index(phase.outcome))
    ran_to_end = _RAN_TO_END in item.stash
    if result.outcome == Outcome.PASSED and not ran_to_end:
        result = replace(result, outcome=Outcome.SKIPPED, message="its body did not run to its end")
    context, target = item.stash.get(CONTEXT, None), target_of(item)
    if context:
        target, cases = context.target, list(context.asked_for)
        result = replace(result, aspect=context.aspect, cases=cases, checks=context.checks)
    seconds = round(sum(phase.seconds for phase in phases), 3)
    name = target.name if target else ""
    return replace(result, target=name, seconds=seconds, ran_to_end=ran_to_end)
