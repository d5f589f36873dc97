"""Two sides compared over every case: may the second replace the first?"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Iterable, Iterator, Sequence

from harness.ir.stats import PEAK
from harness.report.dossier import TOTALS, Dossier, Side, Sighting
from harness.report.encoding import percent, sign, spell_total
from harness.report.matrix import ASPECTS, STATES
from harness.report.outcome import failed_by_itself
from harness.store.records import TestResult
from harness.store.runs import DOUBTFUL
from harness.text import plural

VERDICTS = ("hold", "look", "unchanged")
_WARNINGS = {"health": "health warning", "source": "stale recording", "origin": "changed build"}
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


@dataclass(frozen=True)
class Row:
    case: str
    verdict: str
    why: str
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
        # Another compiler has other cases, so their absence says nothing.
        present = [s.name in dossier.sides or _trouble(dossier, s) for s in (before, after)]
        if any(present) if related else all(present):
            rows.append(_row(dossier, before, after))
        for sighting in dossier.sightings.get((before.name, after.name), ()):
            shared = findings.setdefault(sighting.id, SharedFinding(sighting, after))
            shared.cases[dossier.name] = sighting
    for side in reversed(between):
        for dossier in dossiers:
            for sighting in dossier.sightings.get((before.name, side.name), ()):
                if sighting.id in findings:
                    findings[sighting.id].first_seen = side
    ranked = sorted(findings.values(), key=lambda f: (f.sighting.severity, -len(f.cases)))
    return Comparison(before, after, sorted(rows, key=lambda row: row.case), ranked)


def _row(dossier: Dossier, before: Side, after: Side) -> Row:
    sightings = dossier.sightings.get((before.name, after.name))
    holds, looks = _findings(sightings or ())
    for side in (before, after):
        if side.name not in dossier.sides:
            looks.append(f"no IR from {side.label}")
    if sightings is None and not looks:
        looks.append("different compilers")

    for test in dossier.tests.get(after.name, ()):
        if test.outcome == "failed":
            holds += _failures(test, before)
        elif test.outcome == "broken":
            looks.append("broken machine")
    # A health warning that both sides share is no reason to doubt the change between them.
    known = {doubt for doubt in _doubts(dossier, before) if doubt[0] == "health warning"}
    looks += [doubt[0] for doubt in _doubts(dossier, after) if doubt not in known]

    states = dossier.states.get(after.name, {})
    unchecked = [] if sightings is not None else ["structure"]
    unchecked += [a for a in ASPECTS[1:] if states.get(a) not in ("passed", "failed", "warning")]
    was, now = (dossier.sides.get(side.name, {}).get("totals", {}) for side in (before, after))
    return Row(
        dossier.name,
        "hold" if holds else "look" if looks else "unchanged",
        ", ".join(dict.fromkeys(holds + looks)),
        [Total(measure, was.get(measure), now.get(measure)) for measure in _COLUMNS],
        unchecked,
    )


def _findings(sightings: Iterable[Sighting]) -> tuple[list[str], list[str]]:
    """Reasons to hold, and reasons to look."""
    kinds = ["waived" if sighting.waived else sighting.severity for sighting in sightings]
    major, minor, waived = (
        [plural(kinds.count(kind), kind, kind)] if kind in kinds else []
        for kind in ("major", "minor", "waived")
    )
    return major, minor + waived


def _failures(test: TestResult, before: Side) -> list[str]:
    """Failing against the other side's own baselines is the findings over again."""
    failed = [check for check in test.checks if check.status == "failed"]
    reasons = [
        f"{check.kind} check failed"
        for check in failed
        if not check.details.get("findings")
        or check.details.get("baseline_set") != before.baseline_set
    ]
    return ["test failed", *reasons] if failed_by_itself(test) else reasons


def _doubts(dossier: Dossier, side: Side) -> Iterator[tuple[str, str]]:
    """A few words for each, and its rule if it has one."""
    for test in dossier.tests.get(side.name, ()):
        for check in test.checks:
            if check.status in DOUBTFUL and check.case in ("", dossier.name):
                words = _WARNINGS.get(check.kind, f"{check.kind}: {STATES[check.status][1]}")
                yield words, check.details.get("rule", "")


def _trouble(dossier: Dossier, side: Side) -> bool:
    return any(t.outcome in ("failed", "broken") for t in dossier.tests.get(side.name, ()))
