"""Whether one case may move from one side to another, and why."""

from __future__ import annotations

from collections import Counter
from typing import Iterator, Mapping, NamedTuple, Sequence

from harness.diff import Severity
from harness.diff.findings import COPYING, RECOMPUTING, STASHING, Cost, Kind, Measure
from harness.diff.listing import cost_text
from harness.diff.policy import Policy
from harness.enums import StrEnum
from harness.ir.dialect import Risk
from harness.report.case_data import CaseData, CaseFinding, Source
from harness.report.matrix import STATES
from harness.store.details import IrDetails, NumericsDetails, TimingDetails
from harness.store.failures import gist
from harness.store.records import Check, CheckKind, Outcome, Status, TestResult
from harness.text import plural
from harness.timing.wording import CACHED_LOAD, COLD_COMPILE, LOADER, SIMULATION

#: For a cost that the settings give no threshold.
DEFAULT_THRESHOLD = "1%"
#: Their figures tell what they cost. What a setting, a layout or a placement costs takes a timing.
_PRICED = {
    *(Kind.INSERTED, Kind.REMOVED, Kind.REPLACED, Kind.FUSED, Kind.SPLIT, Kind.REWIRED),
    *(*STASHING, *COPYING, *RECOMPUTING, Kind.PEAK_MEMORY),
}
#: These timings say nothing of how fast the compiled program runs, so they clear no finding.
_OTHER_METRICS = {each.metric for each in (CACHED_LOAD, COLD_COMPILE, LOADER, SIMULATION)}
_WARNINGS = {
    CheckKind.HEALTH: "health warning",
    CheckKind.SOURCE: "stale recording",
    CheckKind.ORIGIN: "changed build",
    CheckKind.CAST: "weights were cast",
    CheckKind.RECOMPILES: "recompiles",
}
_KINDS = {CheckKind.IR: "IR", CheckKind.TIMING: "speed"}


class Decision(StrEnum):
    """The most urgent first."""

    HOLD = "hold"
    #: Its baseline check failed, but only for findings that may go.
    ACCEPT = "accept"
    LOOK = "look"
    GO = "go"
    UNCHANGED = "unchanged"

    @property
    def rank(self) -> int:
        return list(Decision).index(self)


class Reason(NamedTuple):
    verdict: Decision
    brief: str
    full: str = ""


class CaseVerdict:
    def __init__(
        self, case: CaseData, before: Source, after: Source, thresholds: Mapping[str, object]
    ) -> None:
        self._case, self._before, self._after = case, before, after
        self.findings = case.findings.get((before.name, after.name), [])
        self._limits = {
            **dict.fromkeys(Measure, DEFAULT_THRESHOLD),
            **{Measure(name.replace("-", "_")): limit for name, limit in thresholds.items()},
        }
        #: The net costs that are past their thresholds.
        self.overruns = {cost.measure: cost for cost in self._overruns()}
        #: By finding id.
        self.ratings = {finding.id: self._rate(finding) for finding in self.findings}
        self.reasons = sorted(self._reasons(), key=lambda reason: reason.verdict.rank)

    @property
    def verdict(self) -> Decision:
        return self.reasons[0].verdict if self.reasons else Decision.UNCHANGED

    def _overruns(self) -> Iterator[Cost]:
        """Small rises add up, and a saving holds nothing."""
        changes: Counter[Measure] = Counter()
        totals = {}
        for cost in (cost for f in self.findings if not f.waived for cost in f.costs):
            changes[cost.measure] += cost.change
            totals[cost.measure] = round(abs(cost.change) / cost.share)
        policy = Policy(thresholds=self._limits)  # type: ignore[arg-type]
        rises = (Cost(name, change, change / totals[name]) for name, change in (+changes).items())
        return (cost for cost in rises if not policy.is_small(cost))

    def _rate(self, finding: CaseFinding) -> Reason:
        if finding.waived:
            return Reason(Decision.GO, "waived")
        if finding.risk == Risk.RESULTS and not self._passed(CheckKind.NUMERICS):
            return Reason(Decision.HOLD, "may change results", finding.title)
        rises = [c for c in finding.costs if c.change > 0 and c.measure in self.overruns]
        if rises:
            return Reason(Decision.HOLD, "costs more", finding.title)
        is_timed = self._passed(CheckKind.TIMING)
        if finding.new_events and not is_timed:
            count = plural(
                finding.new_events, "more break or recompile", "more breaks or recompiles"
            )
            return Reason(Decision.HOLD, count, finding.title)
        if finding.risk == Risk.RESULTS:
            return Reason(Decision.GO, "cleared by numerics")
        if finding.risk == Risk.NONE:
            return Reason(Decision.GO, "no risk")
        if finding.severity == Severity.MINOR:
            return Reason(Decision.GO, "minor")
        if finding.kind in _PRICED:
            return Reason(Decision.GO, "within the thresholds")
        if is_timed:
            return Reason(Decision.GO, "cleared by timing")
        return Reason(Decision.LOOK, "a cost that was not measured", finding.title)

    def _passed(self, kind: CheckKind) -> bool:
        """A check of this kind compared the two sides themselves, and passed."""
        before, after = self._before, self._after
        sets = sorted([before.baseline_set, after.baseline_set])
        for side in (before, after):
            for check in self._checks(side):
                details = check.details
                if (check.kind, check.status, check.case) != (kind, Status.PASSED, self._case.name):
                    continue
                # Two builds share one set, so only the newer one's own check speaks for it.
                if isinstance(details, NumericsDetails) and sorted(details.between) == sets:
                    if side is after or sets[0] != sets[1]:
                        return True
                elif isinstance(details, TimingDetails) and side is after:
                    other = before.name if details.rival else before.baseline_set
                    against = details.rival or details.baseline_set
                    if against == other and details.metric not in _OTHER_METRICS:
                        return True
        return False

    def _reasons(self) -> Iterator[Reason]:
        case, before, after = self._case, self._before, self._after
        for test in case.tests.get(after.name, ()):
            yield from self._failures(test)
        yield from self.ratings.values()
        for measure, cost in self.overruns.items():
            limit = self._limits[measure]
            yield Reason(
                Decision.HOLD, "costs more", f"{cost_text(cost)}, where {limit} is allowed"
            )
        for side in (before, after):
            if side.is_commit and case.is_new:
                yield Reason(Decision.GO, "new case")
            elif side.name not in case.sides:
                yield Reason(Decision.LOOK, f"not checked: no IR from {side.label}")
        # A health warning that both sides share is no reason to doubt the change between them.
        known = {c.subject for c in self._checks(before) if c.kind == CheckKind.HEALTH}
        for check in self._checks(after):
            is_known = check.kind == CheckKind.HEALTH and check.subject in known
            # The findings tell what differs from the nearest version's baselines.
            if check.status.doubtful and not is_known and not self._is_this_diff(check):
                yield _warning(check)

    def _failures(self, test: TestResult) -> Iterator[Reason]:
        if test.outcome == Outcome.BROKEN:
            yield Reason(Decision.LOOK, "broken machine", gist(test))
        if test.failed_by_itself:
            yield Reason(Decision.HOLD, "test failed", gist(test))
        is_harmless = {rating.verdict for rating in self.ratings.values()} == {Decision.GO}
        for check in test.failing_checks:
            if not self._is_this_diff(check):
                kind = _KINDS.get(check.kind, check.kind)
                yield Reason(Decision.HOLD, f"{kind} failed", check.summary)
            elif self._before.is_commit:
                yield Reason(Decision.HOLD, "differs from the commit" + " harmlessly" * is_harmless)
            elif is_harmless:
                yield Reason(Decision.ACCEPT, "fails until it is accepted")
            else:
                yield Reason(Decision.HOLD, "baseline check failed")

    def _is_this_diff(self, check: Check) -> bool:
        details = check.details
        return (
            isinstance(details, IrDetails)
            and details.baseline_set == self._before.baseline_set
            and bool(details.findings) == bool(self.findings)
            and (bool(details.findings) or details.waivers is not None)
            and check.case in ("", self._case.name)
        )

    def _checks(self, side: Source) -> Sequence[Check]:
        tests = self._case.tests.get(side.name, ())
        return [c for test in tests for c in test.checks if c.case in ("", self._case.name)]


def _warning(check: Check) -> Reason:
    kind = _KINDS.get(check.kind, check.kind)
    brief = _WARNINGS.get(check.kind, f"{kind}: {STATES[check.status][1]}")
    in_full = check.kind in (CheckKind.HEALTH, CheckKind.ORIGIN)
    return Reason(Decision.LOOK, brief, check.summary * in_full)
