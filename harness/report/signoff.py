"""Two sides compared over every case: may the second replace the first?"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Iterator, Mapping, NamedTuple, Sequence

from harness.diff import Severity
from harness.diff.findings import Measure
from harness.diff.listing import notes
from harness.ir.stats import PEAK
from harness.report.case_data import TOTALS, CaseData, CaseFinding, Source, risk_order
from harness.report.encoding import spell_total
from harness.report.verdicts import CaseVerdict, Decision, Reason
from harness.store.records import Aspect, Outcome, Status, TestResult
from harness.text import plural

_CAUSES_IN_BRIEF = 4
_COLUMNS = ("ops", "flops", "stash_bytes", "copied_bytes", "moved_bytes", PEAK)


@dataclass(frozen=True)
class Total:
    measure: str
    before: int | None
    after: int | None
    #: It is past its threshold.
    holds: bool = False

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
        """In per cent, or as an amount where that would round to nothing."""
        if self.before is None or self.after is None or self.before == self.after:
            return ""
        if not self.before:
            return "new"
        sign = "\N{MINUS SIGN}" if self.after < self.before else "+"
        amount = abs(self.after - self.before)
        share = amount / self.before
        return sign + (spell_total(self.measure, amount) if share < 0.001 else f"{share:.1%}")


@dataclass(frozen=True)
class CaseRow:
    case: str
    verdict: Decision
    #: A few words for each reason, and in full those that decided the verdict.
    why: str
    leads: Sequence[str]
    totals: Sequence[Total]
    unchecked: Sequence[str]


class RatedFinding(NamedTuple):
    case: str
    finding: CaseFinding
    rating: Reason
    #: The oldest side on which this case has it.
    first_seen: Source


@dataclass
class SharedCause:
    """One change in every case that has it: the gravest case first, then the costliest."""

    occurrences: list[RatedFinding] = field(default_factory=list)

    @property
    def lead(self) -> RatedFinding:
        return self.occurrences[0]

    @property
    def by_version(self) -> dict[str, list[RatedFinding]]:
        """By the name of the side on which they were first seen."""
        groups: dict[str, list[RatedFinding]] = {}
        for each in self.occurrences:
            groups.setdefault(each.first_seen.name, []).append(each)
        return groups

    @property
    def is_negligible(self) -> bool:
        return self.lead.rating.verdict == Decision.GO and (
            self.lead.finding.severity == Severity.MINOR
        )


@dataclass(frozen=True)
class SignOff:
    before: Source
    after: Source
    rows: Sequence[CaseRow]
    #: Those that hold first, then by risk and cost.
    causes: Sequence[SharedCause]
    #: Versions lie between the two sides, so each cause says where it began.
    is_dated: bool
    #: The compiler's new options and changed defaults, and what was not compared.
    notes: Sequence[str]

    @property
    def verdict(self) -> Decision:
        return next(iter(self.groups), Decision.UNCHANGED)

    @property
    def count(self) -> int:
        """Of the cases that have the gravest verdict."""
        return len(self.groups.get(self.verdict, ()))

    @property
    def headline(self) -> str:
        count, cases = self.count, plural(len(self.rows), "case")
        return {
            Decision.HOLD: f"Hold {count:,} of {cases}",
            Decision.ACCEPT: f"Nothing is held, but {count:,} of {cases} must be accepted",
            Decision.LOOK: f"Nothing is held, but look at {count:,} of {cases}",
            Decision.GO: f"Go: nothing is held in {cases}",
            Decision.UNCHANGED: f"Go: nothing changed in {cases}",
        }[self.verdict]

    @property
    def holding_causes(self) -> Iterator[tuple[str, str]]:
        """For the gravest few: how many cases it holds and why, and its summary."""
        for cause in self.causes[:_CAUSES_IN_BRIEF]:
            if held := sum(each.rating.verdict == Decision.HOLD for each in cause.occurrences):
                lead = cause.lead
                yield f"{plural(held, 'case')}, {lead.rating.brief}", lead.finding.summary

    @property
    def columns(self) -> dict[int, str]:
        """The titles of the totals that some case has, by their place in a row."""
        return {
            at: TOTALS[measure]
            for at, measure in enumerate(_COLUMNS)
            if any(row.totals[at].before or row.totals[at].after for row in self.rows)
        }

    @property
    def groups(self) -> dict[Decision, list[CaseRow]]:
        """In each, the rows that have something to tell come first."""
        ordered = sorted(self.rows, key=lambda row: not row.leads)
        groups = {verdict: [r for r in ordered if r.verdict == verdict] for verdict in Decision}
        return {verdict: rows for verdict, rows in groups.items() if rows}


def sign_off(
    before: Source,
    after: Source,
    cases: Sequence[CaseData],
    *,
    between: Sequence[Source] = (),
    thresholds: Mapping[str, object] | None = None,
) -> SignOff:
    """`between` are the versions on the way, oldest first. Two compilers give no rows."""
    rows, occurrences, remarks = [], [], {}
    for case in sorted(cases, key=lambda case: case.name):
        if _is_signed(case, before, after):
            verdict = CaseVerdict(case, before, after, thresholds or {})
            rows.append(_row(case, before, after, verdict))
            if noted := case.notes.get((before.name, after.name)):
                remarks[case.name] = noted
            for finding in verdict.findings:
                first = (s for s in between if _has(case, before, s, finding))
                rating = verdict.ratings[finding.id]
                occurrences.append(RatedFinding(case.name, finding, rating, next(first, after)))
    causes: dict[str, SharedCause] = {}
    for each in sorted(occurrences, key=_priority):
        cause = causes.setdefault(each.finding.group, SharedCause())
        if any(other.case == each.case for other in cause.occurrences):
            cause = causes.setdefault(f"{each.finding.id} alone", SharedCause())
        cause.occurrences.append(each)
    return SignOff(before, after, rows, list(causes.values()), bool(between), notes(remarks))


def _is_signed(case: CaseData, before: Source, after: Source) -> bool:
    programs = [case.sides.get(side.name, {}) for side in (before, after)]
    compilers = {side.origin.compiler for side in (before, after) if side.origin}
    if len(compilers) > 1 or len({p["compiler"] for p in programs if p}) > 1:
        return False
    tests = [test for side in (before, after) for test in case.tests.get(side.name, ())]
    return before.name in case.sides or after.name in case.sides or any(map(_gave_no_ir, tests))


def _has(case: CaseData, before: Source, side: Source, finding: CaseFinding) -> bool:
    return any(f.group == finding.group for f in case.findings.get((before.name, side.name), ()))


def _priority(each: RatedFinding) -> tuple[int, object, float]:
    finding = each.finding
    share = max((cost.share for cost in finding.costs), default=0)
    return each.rating.verdict.rank, risk_order(finding), -share


def _row(case: CaseData, before: Source, after: Source, verdict: CaseVerdict) -> CaseRow:
    states = case.states.get(after.name, {})
    checked = (Status.PASSED, Status.FAILED, Status.WARNING)
    unchecked = [] if (before.name, after.name) in case.findings else [Aspect.STRUCTURE]
    unchecked += [a for a in (Aspect.NUMERICS, Aspect.SPEED) if states.get(a) not in checked]
    was, now = (case.sides.get(side.name, {}).get("totals", {}) for side in (before, after))
    overruns = {PEAK if name == Measure.PEAK_BYTES else name for name in verdict.overruns}
    # What stops a case is not diluted by what would let it go.
    mildest = Decision.LOOK if verdict.verdict == Decision.ACCEPT else verdict.verdict
    reasons = [reason for reason in verdict.reasons if reason.verdict.rank <= mildest.rank]
    return CaseRow(
        case.name,
        verdict.verdict,
        ", ".join(dict.fromkeys(reason.brief for reason in reasons)),
        list(dict.fromkeys(reason.full for reason in reasons if reason.full)),
        [Total(name, was.get(name), now.get(name), name in overruns) for name in _COLUMNS],
        unchecked,
    )


def _gave_no_ir(test: TestResult) -> bool:
    return test.outcome.bad or (test.outcome, test.aspect) == (Outcome.SKIPPED, Aspect.STRUCTURE)
