"""What one test's fixtures share: its target, its baselines, and the checks made so far."""

from __future__ import annotations

from typing import NamedTuple, NoReturn

import pytest
from msgspec.structs import replace

from harness.child.adapter import FailureKind
from harness.errors import CorruptFile, HarnessError
from harness.plugin.state import SessionState
from harness.report.commands import accept_case
from harness.runner import CaptureFailed, Execution, Target
from harness.runner.subruns import AskedCase
from harness.store import Case, Check, Entry, EntryStore, Origin
from harness.store.diffs import Stored
from harness.store.records import Aspect, CheckKind, Status
from harness.store.runs import stored_id
from harness.store.source import UnreadableSource

#: The target of a test that compiles in its own process.
IN_PROCESS = Target("in-process", "poplar", "offline", "ipu2")


class CheckFailed(AssertionError):
    """A recorded check failed. Its text says all, so no traceback is shown."""


class CheckSkipped(pytest.skip.Exception):  # type: ignore[name-defined]
    """A recorded check could not be made, and says why."""


class EarlierCapture(NamedTuple):
    """A case as it was compiled at the commit of --against-commit."""

    target: Target
    case: Case
    entry: Entry


class Context:
    def __init__(
        self, state: SessionState, request: pytest.FixtureRequest, target: Target | None
    ) -> None:
        self.state, self.request = state, request
        self.target = target or IN_PROCESS
        self.aspect = Aspect.STRUCTURE
        self.checks: list[Check] = []
        #: Case ids, including those that did not compile.
        self.asked_for: dict[str, None] = {}
        #: By id, the function and parameters of each that was asked of `capture`.
        self.given: dict[str, AskedCase] = {}
        self.captured: dict[str, Entry] = {}
        #: The cases that are the same at the commit of --against-commit.
        self.unchanged: set[str] = set()
        self.executions: list[Execution] = []
        #: The test read some IR, so it checked something even if its baselines were skipped.
        self.read_ir = False

    @property
    def origin(self) -> Origin:
        return self.state.runner.origin(self.target)

    @property
    def captures(self) -> EntryStore:
        return self.state.run.captures(self.target.name)

    @property
    def ipus(self) -> int:
        mark = self.request.node.get_closest_marker("ipus")
        counts = [*mark.args, *mark.kwargs.values()] if mark else [1]
        if len(counts) != 1 or not isinstance(counts[0], int) or counts[0] < 0:
            raise HarnessError(f"the mark `ipus` takes one whole number, not {counts}")
        return counts[0]

    def baseline(
        self, case_id: str, part: str = "ir", variant: str = "", *, set_name: str = ""
    ) -> Stored | None:
        """The baseline to check against, or that of another set, as copied into the run."""
        set_name = set_name or self.against(self.origin)
        store, copies = self.state.baselines.open_set(set_name), self.state.run.baselines(set_name)
        if self.state.baseline_commit:
            store, entry = self._at_commit(case_id, part, variant) or (store, None)
        else:
            entry = store.get(case_id, part, variant)
        if entry is None:
            return None
        try:
            if copies.get(case_id, part, variant) != entry:
                copies.copy(entry, store)
        except CorruptFile:
            if store.get(case_id, part, variant) == entry:
                raise
            return self.baseline(case_id, part, variant, set_name=set_name)  # It was just replaced.
        return copies, entry

    def against(self, origin: Origin) -> str:
        """The name of the set that this test's captures are checked against."""
        return self.state.against(origin, self.target.name)

    def earlier(self, case_id: str) -> EarlierCapture | None:
        """Under --against-commit, compile the case there. None if it is new or does not compile.

        Not compiling there fails nothing, since the change may be what mends it.
        """
        commit, asked = self.state.commit, self.given.get(case_id)
        if not (commit and asked):
            return None

        def not_compared(why: str, error: HarnessError) -> None:
            summary = f"not compared: at {commit.label} {why}"
            self.keep(Check(CheckKind.IR, Status.NO_BASELINE, summary, case_id, str(error)))

        try:
            if case := commit.case(case_id, asked):
                target = commit.target(self.target)
                return EarlierCapture(target, case, self.state.runner.capture(target, case))
            commit.note_new(case_id)
        except UnreadableSource as error:
            not_compared("its source is not valid Python", error)
        except CaptureFailed as failure:
            if failure.kind == FailureKind.MACHINE:
                raise
            if failure.kind == FailureKind.UNSUPPORTED:
                commit.note_new(case_id)
            else:
                not_compared(f"it {failure.summary}", failure)
        return None

    def _at_commit(self, case_id: str, part: str, variant: str) -> Stored | None:
        """What stands for a baseline under --against-commit. A timing has a rival instead."""
        commit = self.state.commit
        if commit is None or part == "timing":
            return None
        if case_id in self.given:
            if not (earlier := self.earlier(case_id)):
                return None
            if part == "ir":
                return self.state.run.captures(earlier.target.name), earlier.entry
        test = stored_id(self.request.node.nodeid)
        return commit.offered(test, self.target.name, case_id, part, variant)

    def keep(self, check: Check) -> None:
        """Keep a check for the report, whatever its status. A new case lacks no baseline."""
        commit = self.state.commit
        if commit and check.status == Status.NO_BASELINE and commit.is_new(check.case):
            check = replace(check, status=Status.SKIPPED, summary=f"new since {commit.label}")
        if check not in self.checks:
            self.checks.append(check)

    def record(self, *checks: Check) -> None:
        """Keep the checks for the report, and fail the test if any of them fails it."""
        __tracebackhide__ = True
        for check in checks:
            self.keep(check)
        if failed := [check for check in checks if check.status == Status.FAILED]:
            raise CheckFailed("\n".join(map(_described, failed)))

    def skip(self, check: Check) -> NoReturn:
        __tracebackhide__ = True
        self.keep(check)
        raise CheckSkipped(check.summary)

    def skip_if_structure_only(self) -> None:
        __tracebackhide__ = True
        if self.state.option("structure_only"):
            pytest.skip("this run checks structure only")

    def accept_command(self, case_id: str, part: str) -> str:
        """What makes this test's result the baseline. Empty where no baseline was to be used."""
        if self.target.replayed or self.state.baseline_commit:
            return ""
        return accept_case(self.state.run.folder, self.target.name, case_id, part)

    def enforce_strictness(self) -> None:
        """At the test's end, so that a warning does not hide what follows it."""
        doubts = [check for check in self.checks if check.status.doubtful]
        if doubts and self.state.option("strict"):
            raise CheckFailed("\n".join(f"strict: {_described(check)}" for check in doubts))


def _described(check: Check) -> str:
    headline = f"{check.case}: {check.summary}" if check.case else check.summary
    return f"{headline}\n{check.explanation}".rstrip()
