"""Findings in words: the same for a terminal, a pull request and `str(diff)`."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Callable, Iterator, Mapping, Protocol, Sequence, Tuple

from harness.diff.drafts import Draft
from harness.diff.findings import EVENTS, NO_LONGER, Cost, Finding, Kind, Measure, Place, Severity
from harness.ir import Program
from harness.ir.dialect import Risk
from harness.text import listed, plural, printable, quantity, size

#: By case and finding id, why a finding does not fail.
Remarks = Mapping[Tuple[str, str], str]
#: Takes a piece of text and its part: "heading", "detail", "major", "minor" or "excused".
Style = Callable[[str, str], str]

WIDTH = 100
#: Unless everything is asked for: so many findings, and so many places or cases for each.
IN_FULL, _NAMED, _CONSEQUENCES = 25, 3, 8
_INDENT = " " * 7
_MEASURES = {
    Measure.STASH_BYTES: "stashed",
    Measure.COPIED_BYTES: "copied",
    Measure.ALL_REDUCED_BYTES: "all-reduced",
    Measure.REMOTE_BYTES: "stored remotely",
    Measure.FLOPS: "FLOPs",
    Measure.MOVED_BYTES: "moved",
    Measure.PEAK_BYTES: "at the peak",
}
# The summary of any other kind speaks of all its places together.
_GONE = frozenset({Kind.REMOVED, *NO_LONGER})
_PLACELESS = frozenset({Kind.SETTING_CHANGED, *EVENTS})
_REPEATS = (Kind.INSERTED, Kind.REMOVED, Kind.REPLACED, Kind.FUSED, Kind.SPLIT, Kind.REWIRED)


class Compared(Protocol):
    """What is read here of a `Diff`, which prints itself with `as_text`."""

    @property
    def before(self) -> Program: ...

    @property
    def after(self) -> Program: ...

    @property
    def findings(self) -> tuple[Finding, ...]: ...

    @property
    def notes(self) -> tuple[str, ...]: ...

    @property
    def not_compared(self) -> dict[str, str]: ...


@dataclass
class Listing:
    """A finding as it is shown: once, however many cases have it."""

    finding: Finding
    cases: dict[str, Finding] = field(default_factory=dict)
    #: Why it does not fail, such as "waived: known".
    remark: str = ""

    @property
    def title(self) -> str:
        finding = self.finding
        if (
            finding.count == 1
            or finding.severity == Severity.MINOR
            or finding.kind == Kind.ATTRIBUTE_CHANGED
        ):
            return finding.summary
        if finding.kind in _REPEATS:
            return f"{finding.summary}, {finding.count:,} times"
        return f"{finding.summary}, in {finding.count:,} places"

    def details(self, everything: bool) -> Iterator[str]:
        finding = self.finding
        if self.remark:
            yield printable(self.remark)
        if list(self.cases) != [""]:
            shown = next(case for case, own in self.cases.items() if own is finding)
            others = [
                case if own.id == finding.id else f"{case} [{own.id}]"
                for case, own in self.cases.items()
                if case != shown
            ]
            also = f"; also in {_some(others, everything, WIDTH - 10)}" if others else ""
            yield printable(f"in {shown}{also}")
        more = 0 if everything else len(finding.consequences) - _CONSEQUENCES
        yield from finding.consequences[: _CONSEQUENCES if more > 1 else None]
        if more > 1:
            yield f"and {more:,} more that follow from it"
        if finding.costs:
            yield f"cost: {', '.join(map(cost_text, finding.costs))}"
        if everything or finding.severity == Severity.MAJOR or finding.risk == Risk.RESULTS:
            yield f"risk: {finding.risk}, as {finding.reason}"
        if everything:
            for case, own in self.cases.items():
                prefix = f"{printable(case)}: " if len(self.cases) > 1 else ""
                yield from (f"at {prefix}{_where(place, finding.kind)}" for place in own.places)
        elif finding.severity == Severity.MAJOR or (
            finding.count == 1 and finding.kind != Kind.OUTLINING
        ):
            places = [_where(place, finding.kind) for place in finding.places]
            yield f"at {_some(places, False, WIDTH - 25)}"


def fold(diffs: Mapping[str, Compared], remarks: Remarks | None = None) -> list[Listing]:
    """Each listing shows the case where its finding costs most."""
    listings: dict[tuple[str, str], Listing] = {}
    for case, diff in diffs.items():
        for finding in diff.findings:
            remark = (remarks or {}).get((case, finding.id), "")
            listing = listings.setdefault((finding.group, remark), Listing(finding, remark=remark))
            if case in listing.cases:
                listing = listings.setdefault((finding.id, remark), Listing(finding, remark=remark))
            listing.cases[case] = finding
            if _share(finding) > _share(listing.finding):
                listing.finding = finding
    return sorted(
        listings.values(),
        key=lambda one: (
            one.finding.severity != Severity.MAJOR,
            one.finding.kind not in EVENTS,
            -_share(one.finding),
        ),
    )


def as_text(
    diffs: Mapping[str, Compared],
    *,
    everything: bool = False,
    remarks: Remarks | None = None,
    style: Style = lambda text, _: text,
) -> str:
    listings = fold(diffs, remarks)
    lines = [style(heading(diffs, listings), "heading")]
    previous = ""
    for listing in listings if everything else listings[:IN_FULL]:
        severity = listing.finding.severity
        if previous != Severity.MINOR or everything:
            lines.append("")
        previous = severity
        first, *rest = _wrap(f"{listing.title}  [{listing.finding.id}]", _INDENT, _INDENT)
        label = style(severity, "excused" if listing.remark else severity)
        lines += [label + first[len(severity) :], *rest]
        for detail in listing.details(everything):
            lines += (style(line, "detail") for line in _wrap(detail, _INDENT, _INDENT + "  "))
    if not everything and len(listings) > IN_FULL:
        lines += ["", left_out(listings)]
    for note in notes(diffs):
        lines += ["", *(style(line, "detail") for line in _wrap(note, "", "  "))][not listings :]
    return "\n".join(lines)


def heading(diffs: Mapping[str, Compared], listings: Sequence[Listing]) -> str:
    major = sum(listing.finding.severity == Severity.MAJOR for listing in listings)
    counts = f"{major:,} major, {plural(len(listings) - major, 'minor finding')}"
    if list(diffs) == [""]:
        before, after = len(diffs[""].before.ops), len(diffs[""].after.ops)
        if not listings:
            return f"Equal: {plural(before, 'op')}"
        ops = plural(before, "op") if before == after else f"{before:,} -> {after:,} ops"
        return f"{counts} ({ops})"
    if not listings:
        return f"Equal: {plural(len(diffs), 'case')}"
    differing = sum(bool(diff.findings) for diff in diffs.values())
    return f"{counts} in {differing:,} of {plural(len(diffs), 'case')}"


def left_out(listings: Sequence[Listing]) -> str:
    return f"and {plural(len(listings) - IN_FULL, 'more finding')}: `harness diff --all` lists them"


def paragraph(text: str) -> str:
    return "\n".join(_wrap(text, "", "  "))


def notes(diffs: Mapping[str, Compared]) -> list[str]:
    """What differs without being a finding, then one line on what was not compared."""
    own = sorted({note for diff in diffs.values() for note in diff.notes})
    lines = [f"The compiler itself differs, which fails nothing: {'; '.join(own)}"] if own else []
    missing = {name: why for diff in diffs.values() for name, why in diff.not_compared.items()}
    if missing:
        names = listed([f"{name} ({why})" if why else name for name, why in missing.items()])
        cases = sum(bool(diff.not_compared) for diff in diffs.values())
        where = f" in {plural(cases, 'case')}" * (list(diffs) != [""])
        lines.append(f"Not compared{where}, as one side or both did not capture them: {names}")
    return list(map(printable, lines))


def as_consequence(draft: Draft, costs: Sequence[Cost]) -> str:
    """One line for a finding that is listed under its cause."""
    is_repeated = len(draft.sites) > 1 and draft.kind in _REPEATS and not draft.is_new
    summary = draft.summary + f", {len(draft.sites):,} times" * is_repeated
    priced = f": {', '.join(map(cost_text, costs))}" if costs else ""
    return f"with it, {'; '.join(filter(None, [summary, draft.other_values]))}{priced}"


def cost_text(cost: Cost) -> str:
    amount = quantity(abs(cost.change)) if cost.measure == Measure.FLOPS else size(abs(cost.change))
    percent = 100 * cost.share
    share = (
        "<0.01%" if percent < 0.01 else f"{percent:,.0f}%" if percent >= 10 else f"{percent:.2g}%"
    )
    return f"{'+' if cost.change > 0 else '-'}{amount} {_MEASURES[cost.measure]} ({share})"


def _share(finding: Finding) -> float:
    return finding.costs[0].share if finding.costs else 0.0


def _where(place: Place, kind: Kind) -> str:
    """With the op's number, as `harness show` prints it."""
    if kind in _PLACELESS:
        return place.where
    if place.after and not (kind in _GONE and place.before):
        return f"{place.where} (%{place.after[0]})"
    return f"{place.where} (was %{place.before[0]})" if place.before else place.where


def _some(items: Sequence[str], everything: bool, width: int) -> str:
    shown = list(items if everything else items[:_NAMED])
    while not everything and len(shown) > 1 and len(", ".join(shown)) > width:
        shown.pop()
    more = len(items) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def _wrap(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )
