"""Findings in words: the same for a terminal, a pull request and `str(diff)`."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Callable, Iterator, Mapping, Protocol, Sequence, Tuple

from harness.diff.findings import Cost, Finding, Kind, Measure, Place, Severity
from harness.ir import Program
from harness.text import plural, printable, quantity, size

#: By case and finding id, why a finding does not fail.
Remarks = Mapping[Tuple[str, str], str]
#: Takes a piece of text and its part: "heading", "detail", "major", "minor" or "excused".
Style = Callable[[str, str], str]

WIDTH = 100
#: Unless everything is asked for: so many findings, and so many places or cases for each.
IN_FULL, _NAMED = 25, 3
_INDENT = " " * 7
_MEASURES = {
    Measure.STASH_BYTES: "stashed",
    Measure.COPIED_BYTES: "copied",
    Measure.ALL_REDUCED_BYTES: "all-reduced",
    Measure.REMOTE_BYTES: "stored remotely",
    Measure.FLOPS: "FLOPs",
}
# The summary of any other kind speaks of all its places together.
_REPEATS = (Kind.INSERTED, Kind.REMOVED, Kind.REPLACED, Kind.FUSED, Kind.SPLIT, Kind.REWIRED)


class Compared(Protocol):
    """What is read here of a `Diff`, which prints itself with `as_text`."""

    @property
    def before(self) -> Program: ...

    @property
    def after(self) -> Program: ...

    @property
    def findings(self) -> tuple[Finding, ...]: ...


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
            others = [case for case in self.cases if case != shown]
            also = f"; also in {_some(others, everything, WIDTH - 10)}" if others else ""
            yield printable(f"in {shown}{also}")
        yield from finding.consequences
        if finding.costs:
            yield f"cost: {', '.join(map(cost_text, finding.costs))}"
        if everything:
            for case, own in self.cases.items():
                prefix = f"{printable(case)}: " if len(self.cases) > 1 else ""
                yield from (f"at {prefix}{_where(place)}" for place in own.places)
        elif finding.severity == Severity.MAJOR or (
            finding.count == 1 and finding.kind != Kind.OUTLINING
        ):
            yield f"at {_some([_where(place) for place in finding.places], False, WIDTH - 25)}"


def fold(diffs: Mapping[str, Compared], remarks: Remarks | None = None) -> list[Listing]:
    """Each listing shows the case where its finding costs most."""
    listings: dict[tuple[str, str], Listing] = {}
    for case, diff in diffs.items():
        for finding in diff.findings:
            remark = (remarks or {}).get((case, finding.id), "")
            listing = listings.setdefault((finding.id, remark), Listing(finding, remark=remark))
            listing.cases[case] = finding
            if _share(finding) > _share(listing.finding):
                listing.finding = finding
    return sorted(
        listings.values(),
        key=lambda one: (one.finding.severity != Severity.MAJOR, -_share(one.finding)),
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


def as_consequence(finding: Finding, other_values: str) -> str:
    """One line for a finding that is listed under its cause."""
    costs = f": {', '.join(map(cost_text, finding.costs))}" if finding.costs else ""
    return f"with it, {'; '.join(filter(None, [finding.summary, other_values]))}{costs}"


def cost_text(cost: Cost) -> str:
    amount = quantity(abs(cost.change)) if cost.measure == Measure.FLOPS else size(abs(cost.change))
    percent = 100 * cost.share
    share = (
        "<0.01%" if percent < 0.01 else f"{percent:,.0f}%" if percent >= 10 else f"{percent:.2g}%"
    )
    return f"{'+' if cost.change > 0 else '-'}{amount} {_MEASURES[cost.measure]} ({share})"


def _share(finding: Finding) -> float:
    return finding.costs[0].share if finding.costs else 0.0


def _where(place: Place) -> str:
    """With the op's number, as `harness show` prints it."""
    if place.after:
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
