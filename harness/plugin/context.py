"""What one test's fixtures share: its target, its baselines, and the checks made so far."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

import pytest

from harness.errors import HarnessError
from harness.runner import Runner, Target
from harness.store import Check, Entry, Origin, Run, Shelf
from harness.store.runs import DOUBTFUL

if TYPE_CHECKING:
    from harness.diff import Diff
    from harness.plugin.captures import Capture
    from harness.plugin.session import Session

#: The target of a test that compiles in its own process.
IN_PROCESS = Target("in-process", "poplar", "offline", "ipu2")


class CheckFailed(AssertionError):
    """A recorded check failed. Its text says all, so no traceback is shown."""


class Context:
    def __init__(
        self, session: Session, request: pytest.FixtureRequest, target: Target | None
    ) -> None:
        self.session, self.request = session, request
        self.target = target or IN_PROCESS
        self.settings = session.settings
        self.aspect = "structure"
        self.checks: list[Check] = []
        #: Case ids, including those that did not compile.
        self.asked_for: dict[str, None] = {}
        self.captured: dict[str, Capture] = {}
        #: The test read some IR, so it checked something even if its baselines were skipped.
        self.read_ir = False

    @property
    def run(self) -> Run:
        return self.session.run

    @property
    def runner(self) -> Runner:
        return self.session.runner

    @property
    def targets(self) -> list[Target]:
        return self.session.targets

    @property
    def time_against(self) -> Target | None:
        return self.session.time_against

    @property
    def origin(self) -> Origin:
        return self.runner.origin(self.target)

    @property
    def captures(self) -> Shelf:
        return self.run.captures(self.target.name)

    @property
    def ipus(self) -> int:
        mark = self.request.node.get_closest_marker("ipus")
        counts = [*mark.args, *mark.kwargs.values()] if mark else [1]
        if len(counts) != 1 or not isinstance(counts[0], int) or counts[0] < 0:
            raise HarnessError(f"the mark `ipus` takes one whole number, not {counts}")
        return counts[0]

    def stored(self, case_id: str, part: str, variant: str = "") -> tuple[Shelf, Entry] | None:
        """The baseline to check against, as copied into the run."""
        return self.stored_in(self.session.against(self.origin), case_id, part, variant)

    def stored_in(
        self, set_name: str, case_id: str, part: str = "ir", variant: str = ""
    ) -> tuple[Shelf, Entry] | None:
        shelf, copies = self.session.baselines.shelf(set_name), self.run.baselines(set_name)
        entry = shelf.get(case_id, part, variant)
        if entry is None:
            return None
        if copies.get(case_id, part, variant) != entry:
            copies.copy(entry, shelf)
        return copies, entry

    def compare_ir(self, capture: Capture) -> Diff | None:
        from harness.diff import compare

        before = capture._baseline_program()
        return compare(before, capture._program) if before else None

    def keep(self, check: Check) -> None:
        if check not in self.checks:
            self.checks.append(check)

    def record(self, *checks: Check) -> None:
        """Keep the checks for the report, and fail the test if any of them fails it."""
        __tracebackhide__ = True
        for check in checks:
            self.keep(check)
        if failed := [check for check in checks if check.status == "failed"]:
            raise CheckFailed("\n".join(map(_told, failed)))

    def skip(self, check: Check) -> NoReturn:
        __tracebackhide__ = True
        self.keep(check)
        pytest.skip(check.summary)

    def enforce_strictness(self) -> None:
        """At the test's end, so that a warning does not hide what follows it."""
        doubts = [check for check in self.checks if check.status in DOUBTFUL]
        if doubts and self.session.option("strict"):
            raise CheckFailed("\n".join(f"strict: {_told(check)}" for check in doubts))


def _told(check: Check) -> str:
    headline = f"{check.case}: {check.summary}" if check.case else check.summary
    return f"{headline}\n{check.explanation}".rstrip()
