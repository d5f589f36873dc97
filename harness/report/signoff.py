"""Two sides compared over every case: may the second replace the first?"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Iterator, NamedTuple, Sequence

from harness.diff import Severity
from harness.enums import StrEnum
from harness.ir.stats import PEAK
from harness.report.case_data import TOTALS, CaseData, FindingSummary, Source
from harness.report.encoding import percent, sign, spell_total
from harness.report.matrix import STATES
from harness.store.failures import gist
from harness.store.records import Aspect, Check, CheckKind, IrDetails, Outcome, Status, TestResult

_WARNINGS = {
    CheckKind.HEALTH: "health warning",
    CheckKind.SOURCE: "stale recording",
    CheckKind.ORIGIN: "changed build",
    CheckKind.CAST: "weights were cast",
    CheckKind.RECOMPILES: "recompiles",
}
_KINDS = {CheckKind.IR: "IR", CheckKind.TIMING: "speed"}
_COLUMNS = ("ops", "flops", "stash_bytes", "copied_bytes", PEAK)


class Decision(StrEnum):
    """The most urgent first."""

    HOLD = "hold"
    LOOK = "look"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Total:
    measure: str
    before: int | None
    after: int | None

    @property
    def spelt(self) -> str:
        """Before and after, in full where rounding would hide the change."""
        values = [value for value in dict.fromkeys((self.before, self.after)) if value is not None]
        words = [spell_total(self.measure, value) for value in values]
        if len(set(words)) < len(words):
            words = [f"{value:,}" + " B" * ("bytes" in self.measure) for value in values]
        if len(words) == 2 and words[0].partition(" ")[2] == words[1].partition(" ")[2]:
            words[0] = words[0].partition(" ")[0]
        return " → ".join(words)

    @property
    def change(self) -> str:
        if self.before is None or self.after is None or self.before == self.after:
            return ""
        if not self.before:
            return "new"
        return sign(self.after - self.before) + percent(self.after / self.before - 1)


class Reason(NamedTuple):
    verdict: Decision
    brief: str
    full: str = ""


@dataclass(frozen=True)
class Row:
    case: str
    verdict: Decision
    #: A few words for each reason, and the weightiest reason in full.
    why: str
    lead: str
    totals: Sequence[Total]
    unchecked: Sequence[str]


@dataclass
class SharedFinding:
    #: As seen in the first case that has it.
    finding: FindingSummary
    first_seen: Source
    cases: dict[str, FindingSummary] = field(default_factory=dict)


@dataclass(frozen=True)
class SignOff:
    before: Source
    after: Source
    rows: Sequence[Row]
    findings: Sequence[SharedFinding]

    @property
    def titles(self) -> list[str]:
        return [TOTALS[measure] for measure in _COLUMNS]

    @property
    def groups(self) -> dict[Decision, list[Row]]:
        groups = {verdict: [r for r in self.rows if r.verdict == verdict] for verdict in Decision}
        return {verdict: rows for verdict, rows in groups.items() if rows}


def sign_off(
    before: Source, after: Source, cases: Sequence[CaseData], *, between: Sequence[Source] = ()
) -> SignOff:
    """`between` are the versions on the way, oldest first, in which a finding may have begun."""
    related = (
        not (before.origin and after.origin) or before.origin.compiler == after.origin.compiler
    )
    rows = []
    findings: dict[str, SharedFinding] = {}
    for case in cases:
        present = [side.name in case.sides for side in (before, after)]
        tests = [test for side in (before, after) for test in case.tests.get(side.name, ())]
        asked = any(map(_gave_no_ir, tests))
        # Another compiler has other cases, so their absence says nothing.
        if all(present) or (related and (any(present) or asked)):
            rows.append(_row(case, before, after))
        for finding in case.findings.get((before.name, after.name), ()):
            shared = findings.setdefault(finding.id, SharedFinding(finding, after))
            shared.cases[case.name] = finding
    for side in reversed(between):
        for case in cases:
            for finding in case.findings.get((before.name, side.name), ()):
                if finding.id in findings:
                    findings[finding.id].first_seen = side
    ranked = sorted(
        findings.values(), key=lambda f: (f.finding.severity, not f.finding.costs, -len(f.cases))
    )
    return SignOff(before, after, sorted(rows, key=lambda row: row.case), ranked)


def _row(case: CaseData, before: Source, after: Source) -> Row:
    findings = case.findings.get((before.name, after.name))
    missing = [
        f"not checked: no IR from {s.label}" for s in (before, after) if s.name not in case.sides
    ]
    if findings is None and not missing:
        missing = ["different compilers"]
    # A health warning that both sides share is no reason to doubt the change between them.
    known = {(c.kind, c.subject) for c in _warnings(case, before) if c.kind == CheckKind.HEALTH}
    reasons = [
        *_findings(findings or ()),
        *(r for test in case.tests.get(after.name, ()) for r in _failures(test, before)),
        *(Reason(Decision.LOOK, words) for words in missing),
        *(_warning_reason(c) for c in _warnings(case, after) if (c.kind, c.subject) not in known),
    ]
    reasons.sort(key=lambda reason: list(Decision).index(reason.verdict))

    states = case.states.get(after.name, {})
    checked = (Status.PASSED, Status.FAILED, Status.WARNING)
    unchecked = [] if findings is not None else [Aspect.STRUCTURE]
    unchecked += [a for a in (Aspect.NUMERICS, Aspect.SPEED) if states.get(a) not in checked]
    was, now = (case.sides.get(side.name, {}).get("totals", {}) for side in (before, after))
    return Row(
        case.name,
        reasons[0].verdict if reasons else Decision.UNCHANGED,
        ", ".join(dict.fromkeys(reason.brief for reason in reasons)),
        next((reason.full for reason in reasons if reason.full), ""),
        [Total(measure, was.get(measure), now.get(measure)) for measure in _COLUMNS],
        unchecked,
    )


def _findings(findings: Sequence[FindingSummary]) -> Iterator[Reason]:
    for kind in (*Severity, "waived"):
        found = [s for s in findings if kind == ("waived" if s.waived else s.severity)]
        if found:
            verdict = Decision.HOLD if kind == Severity.MAJOR else Decision.LOOK
            yield Reason(verdict, f"{len(found):,} {kind}", found[0].summary)


def _failures(test: TestResult, before: Source) -> Iterator[Reason]:
    if test.outcome == Outcome.BROKEN:
        yield Reason(Decision.LOOK, "broken machine", gist(test))
    if test.failed_by_itself:
        yield Reason(Decision.HOLD, "test failed", gist(test))
    for check in test.failing_checks:
        # Failing against the other side's own baselines is the findings over again.
        found = isinstance(check.details, IrDetails) and check.details.findings
        if not (found and check.subject == before.baseline_set):
            kind = _KINDS.get(check.kind, check.kind)
            yield Reason(Decision.HOLD, f"{kind} failed", check.summary)


def _warnings(case: CaseData, side: Source) -> Iterator[Check]:
    for test in case.tests.get(side.name, ()):
        for check in test.checks:
            if check.status.doubtful and check.case in ("", case.name):
                yield check


def _warning_reason(check: Check) -> Reason:
    kind = _KINDS.get(check.kind, check.kind)
    brief = _WARNINGS.get(check.kind, f"{kind}: {STATES[check.status][1]}")
    in_full = check.kind in (CheckKind.HEALTH, CheckKind.ORIGIN)
    return Reason(Decision.LOOK, brief, check.summary * in_full)


def _gave_no_ir(test: TestResult) -> bool:
    return test.outcome.bad or (test.outcome, test.aspect) == (Outcome.SKIPPED, Aspect.STRUCTURE)
