"""Two sides compared over every case: may the second replace the first?"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Iterator, NamedTuple, Sequence

from harness.ir.stats import PEAK
from harness.report import causes
from harness.report.dossier import TOTALS, Dossier, Side, Sighting
from harness.report.encoding import percent, sign, spell_total
from harness.report.matrix import ASPECTS, STATES
from harness.store.records import Check, TestResult
from harness.store.runs import DOUBTFUL

VERDICTS = ("hold", "look", "unchanged")
_WARNINGS = {"health": "health warning", "source": "stale recording", "origin": "changed build"}
_KINDS = {"ir": "IR", "timing": "speed"}
_COLUMNS = ("ops", "flops", "stash_bytes", "copied_bytes", PEAK)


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
    verdict: str
    brief: str
    full: str = ""


@dataclass(frozen=True)
class Row:
    case: str
    verdict: str
    #: A few words for each reason, and the weightiest reason in full.
    why: str
    lead: str
    totals: Sequence[Total]
    unchecked: Sequence[str]


@dataclass
class SharedFinding:
    #: As seen in the first case that has it.
    sighting: Sighting
    first_seen: Side
    cases: dict[str, Sighting] = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    before: Side
    after: Side
    rows: Sequence[Row]
    findings: Sequence[SharedFinding]

    @property
    def titles(self) -> list[str]:
        return [TOTALS[measure] for measure in _COLUMNS]

    @property
    def groups(self) -> dict[str, list[Row]]:
        groups = {verdict: [r for r in self.rows if r.verdict == verdict] for verdict in VERDICTS}
        return {verdict: rows for verdict, rows in groups.items() if rows}


def comparison(
    before: Side, after: Side, dossiers: Sequence[Dossier], *, between: Sequence[Side] = ()
) -> Comparison:
    """`between` are the versions on the way, oldest first, in which a finding may have begun."""
    related = (
        not (before.origin and after.origin) or before.origin.compiler == after.origin.compiler
    )
    rows = []
    findings: dict[str, SharedFinding] = {}
    for dossier in dossiers:
        present = [side.name in dossier.sides for side in (before, after)]
        # Another compiler has other cases, so their absence says nothing.
        if all(present) or (related and (any(present) or _trouble(dossier, after))):
            rows.append(_row(dossier, before, after))
        for sighting in dossier.sightings.get((before.name, after.name), ()):
            shared = findings.setdefault(sighting.id, SharedFinding(sighting, after))
            shared.cases[dossier.name] = sighting
    for side in reversed(between):
        for dossier in dossiers:
            for sighting in dossier.sightings.get((before.name, side.name), ()):
                if sighting.id in findings:
                    findings[sighting.id].first_seen = side
    ranked = sorted(
        findings.values(), key=lambda f: (f.sighting.severity, not f.sighting.costs, -len(f.cases))
    )
    return Comparison(before, after, sorted(rows, key=lambda row: row.case), ranked)


def _row(dossier: Dossier, before: Side, after: Side) -> Row:
    sightings = dossier.sightings.get((before.name, after.name))
    missing = [f"no IR from {s.label}" for s in (before, after) if s.name not in dossier.sides]
    if sightings is None and not missing:
        missing = ["different compilers"]
    # A health warning that both sides share is no reason to doubt the change between them.
    known = {check.details.get("rule") for check in _doubts(dossier, before)} - {None}
    reasons = [
        *_findings(sightings or ()),
        *(r for test in dossier.tests.get(after.name, ()) for r in _failures(test, before)),
        *(Reason("look", words) for words in missing),
        *(_doubt(c) for c in _doubts(dossier, after) if c.details.get("rule") not in known),
    ]
    reasons.sort(key=lambda reason: VERDICTS.index(reason.verdict))

    states = dossier.states.get(after.name, {})
    unchecked = [] if sightings is not None else ["structure"]
    unchecked += [a for a in ASPECTS[1:] if states.get(a) not in ("passed", "failed", "warning")]
    was, now = (dossier.sides.get(side.name, {}).get("totals", {}) for side in (before, after))
    return Row(
        dossier.name,
        reasons[0].verdict if reasons else "unchanged",
        ", ".join(dict.fromkeys(reason.brief for reason in reasons)),
        next((reason.full for reason in reasons if reason.full), ""),
        [Total(measure, was.get(measure), now.get(measure)) for measure in _COLUMNS],
        unchecked,
    )


def _findings(sightings: Sequence[Sighting]) -> Iterator[Reason]:
    for kind in ("major", "minor", "waived"):
        found = [s for s in sightings if kind == ("waived" if s.waived else s.severity)]
        if found:
            verdict = "hold" if kind == "major" else "look"
            yield Reason(verdict, f"{len(found):,} {kind}", found[0].summary)


def _failures(test: TestResult, before: Side) -> Iterator[Reason]:
    if test.outcome == "broken":
        yield Reason("look", "broken machine", causes.gist(test))
    if causes.failed_by_itself(test):
        yield Reason("hold", "test failed", causes.gist(test))
    for check in test.checks:
        # Failing against the other side's own baselines is the findings over again.
        details = check.details
        repeats = details.get("findings") and details.get("baseline_set") == before.baseline_set
        if check.status == "failed" and not repeats:
            yield Reason("hold", f"{_KINDS.get(check.kind, check.kind)} failed", check.summary)


def _doubts(dossier: Dossier, side: Side) -> Iterator[Check]:
    for test in dossier.tests.get(side.name, ()):
        for check in test.checks:
            if check.status in DOUBTFUL and check.case in ("", dossier.name):
                yield check


def _doubt(check: Check) -> Reason:
    kind = _KINDS.get(check.kind, check.kind)
    brief = _WARNINGS.get(check.kind, f"{kind}: {STATES[check.status][1]}")
    return Reason("look", brief, check.summary * (check.kind in ("health", "origin")))


def _trouble(dossier: Dossier, side: Side) -> bool:
    return any(t.outcome in ("failed", "broken") for t in dossier.tests.get(side.name, ()))
