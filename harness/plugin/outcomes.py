"""Turns what happened in each test into its stored result."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generator

import pytest

from harness.errors import CorruptFile, HarnessError
from harness.plugin.baseline import ir_checks
from harness.plugin.context import CheckFailed, Context
from harness.plugin.selection import target_of
from harness.runner import CaptureFailed
from harness.store import TestResult
from harness.text import printable

if TYPE_CHECKING:
    from harness.plugin.session import Session

CONTEXT = pytest.StashKey[Context]()
_PHASES = pytest.StashKey["list[tuple[str, str, float]]"]()
_PRECEDENCE = ("failed", "broken", "skipped", "passed")
_MAX_MESSAGE = 20_000
_WRONG_PATH = (FileNotFoundError, IsADirectoryError, NotADirectoryError)


class Outcomes:
    def __init__(self, session: Session) -> None:
        self.session = session

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """A file that skips as a whole has no tests, and would vanish from the report."""
        if report.skipped and self.session.option("out"):
            self.session.run.put_result(
                TestResult(
                    test=report.nodeid, target="", outcome="skipped", message=_message(report)
                )
            )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        return (yield from _unsupported_skips())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        context = item.stash.get(CONTEXT, None)
        if context is None:
            return (yield)
        try:
            outcome = yield from _unsupported_skips()
        except AssertionError:
            if "baseline" in getattr(item, "fixturenames", ()):
                _compare_anyway(context)
            raise
        context.enforce_strictness()
        _skip_if_nothing_was_checked(context)
        return outcome

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not (self.session.option("out") or "_harness" in getattr(item, "fixturenames", ())):
            return report
        outcome: str = report.outcome
        error = call.excinfo.value if call.excinfo and report.failed else None
        if isinstance(error, (CheckFailed, CaptureFailed, CorruptFile)):
            # Our frames would only bury the explanation, or the user's own traceback.
            report.longrepr = "\n".join(map(printable, str(error).expandtabs().split("\n")))
        if _is_the_machines_fault(error):
            outcome = "broken"
        phases = item.stash.setdefault(_PHASES, [])
        phases.append((outcome, _message(report), report.duration))
        if call.when == "teardown":
            try:
                self.session.run.put_result(_result(item, phases))
            except HarnessError as problem:
                item.session.shouldstop = str(problem)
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
        if failure.kind != "unsupported":
            raise
        reason = str(failure)
    pytest.skip(reason)


def _compare_anyway(context: Context) -> None:
    """An invariant failed before `baseline.check` was reached. The diff usually says why."""
    compared = {check.case for check in context.checks if check.kind == "ir"}
    for case_id, capture in context.captured.items():
        if case_id not in compared:
            with suppress(HarnessError):
                for check in ir_checks(context, capture):
                    context.keep(check)


def _skip_if_nothing_was_checked(context: Context) -> None:
    __tracebackhide__ = True
    comparisons = [c for c in context.checks if c.kind in ("ir", "numerics", "timing")]
    empty = all(check.status in ("skipped", "no_baseline") for check in comparisons)
    if comparisons and empty and not context.read_ir:
        pytest.skip(comparisons[0].summary)


def _is_the_machines_fault(error: BaseException | None) -> bool:
    if isinstance(error, CaptureFailed):
        return error.kind == "machine"
    cause = error.__cause__ if isinstance(error, HarnessError) else None
    return isinstance(cause, OSError) and not isinstance(cause, _WRONG_PATH)


def _message(report: pytest.TestReport | pytest.CollectReport) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}"
    if report.skipped and isinstance(report.longrepr, tuple):
        return report.longrepr[2].replace("Skipped: ", "", 1)
    text = report.longreprtext.encode(errors="replace").decode()
    if len(text) > _MAX_MESSAGE:
        return f"{text[: _MAX_MESSAGE // 2]}\n[...]\n{text[-_MAX_MESSAGE // 2 :]}"
    return text


def _result(item: pytest.Item, phases: list[tuple[str, str, float]]) -> TestResult:
    outcome, message, _ = min(phases, key=lambda phase: (*_PRECEDENCE, phase[0]).index(phase[0]))
    context, target = item.stash.get(CONTEXT, None), target_of(item)
    target = context.target if context else target
    return TestResult(
        test=item.nodeid,
        target=target.name if target else "",
        outcome=outcome,
        aspect=context.aspect if context else "structure",
        cases=list(context.asked_for) if context else [],
        message=message,
        seconds=round(sum(phase[2] for phase in phases), 3),
        checks=context.checks if context else [],
    )
