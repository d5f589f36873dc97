"""What one test's fixtures share: its target, its baselines, and the checks made so far."""

from __future__ import annotations

from typing import NoReturn

import pytest

from harness.errors import HarnessError
from harness.plugin.state import State
from harness.runner import Target
from harness.store import Check, Entry, EntryStore, Origin
from harness.store.diffs import Stored
from harness.store.records import Aspect, Status

#: The target of a test that compiles in its own process.
IN_PROCESS = Target("in-process", "poplar", "offline", "ipu2")


class CheckFailed(AssertionError):
    """A recorded check failed. Its text says all, so no traceback is shown."""


class CheckSkipped(pytest.skip.Exception):  # type: ignore[name-defined]
    """A recorded check could not be made, and says why."""


class Context:
    def __init__(self, state: State, request: pytest.FixtureRequest, target: Target | None) -> None:
        self.state, self.request = state, request
        self.target = target or IN_PROCESS
        self.aspect = Aspect.STRUCTURE
        self.checks: list[Check] = []
        #: Case ids, including those that did not compile.
        self.asked_for: dict[str, None] = {}
        self.captured: dict[str, Entry] = {}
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
        set_name = set_name or self.state.against(self.origin)
        store, copies = self.state.baselines.open_set(set_name), self.state.run.baselines(set_name)
        entry = store.get(case_id, part, variant)
        if entry is None:
            return None
        if copies.get(case_id, part, variant) != entry:
            copies.copy(entry, store)
        return copies, entry

    def keep(self, check: Check) -> None:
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

    def enforce_strictness(self) -> None:
        """At the test's end, so that a warning does not hide what follows it."""
        doubts = [check for check in self.checks if check.status.doubtful]
        if doubts and self.state.option("strict"):
            raise CheckFailed("\n".join(f"strict: {_described(check)}" for check in doubts))


def _described(check: Check) -> str:
    headline = f"{check.case}: {check.summary}" if check.case else check.summary
    return f"{headline}\n{check.explanation}".rstrip()
