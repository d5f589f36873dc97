"""Diffs as text: for a terminal, and as Markdown for a pull request."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Iterator, Mapping, Sequence

import click

from harness.text import plural, printable, quantity, size

if TYPE_CHECKING:
    from harness.diff import Cost, Diff, Finding, Place

WIDTH = 100
_INDENT = " " * 7
_MEASURES = {
    "stash_bytes": "stashed",
    "copied_bytes": "copied",
    "all_reduced_bytes": "all-reduced",
    "remote_bytes": "stored remotely",
    "flops": "FLOPs",
}
# Without `everything`: so many findings in full, and so many places or cases named for each.
_IN_FULL, _NAMED, _MARKDOWN_PLACES = 25, 3, 30
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$@#:!]")


@dataclass
class Listing:
    """A finding as it is shown: once, however many cases have it."""

    finding: Finding
    cases: dict[str, Finding] = field(default_factory=dict)
    #: Why it does not fail, such as "waived: known".
    remark: str = ""


def fold(diffs: Mapping[str, Diff], remarks: Mapping[tuple[str, str], str]) -> list[Listing]:
    """`remarks` are by case and finding id. Each listing shows the case where it costs most."""
    listings: dict[tuple[str, str], Listing] = {}
    for case, diff in diffs.items():
        for finding in diff.findings:
            remark = remarks.get((case, finding.id), "")
            listing = listings.setdefault((finding.id, remark), Listing(finding, remark=remark))
            listing.cases[case] = finding
            if _share(finding) > _share(listing.finding):
                listing.finding = finding
    return sorted(
        listings.values(), key=lambda one: (one.finding.severity != "major", -_share(one.finding))
    )


def terminal(
    diff: Diff | Mapping[str, Diff],
    *,
    colour: bool = False,
    everything: bool = False,
    remarks: Mapping[tuple[str, str], str] | None = None,
) -> str:
    """One diff, or one for each case. `everything` lists every finding and place in full."""
    diffs = diff if isinstance(diff, Mapping) else {"": diff}
    listings = fold(diffs, remarks or {})
    lines = [click.style(_heading(diffs, listings), bold=True)]
    previous = ""
    for listing in listings if everything else listings[:_IN_FULL]:
        finding = listing.finding
        if previous != "minor" or everything:
            lines.append("")
        previous = finding.severity
        title = _wrap(f"{_title(listing)}  [{finding.id}]", _INDENT, _INDENT)
        tint = "red" if finding.severity == "major" and not listing.remark else "yellow"
        lines.append(click.style(finding.severity, fg=tint) + title[0][len(finding.severity) :])
        lines += title[1:]
        for detail in _details(listing, everything):
            lines += (
                click.style(line, dim=True) for line in _wrap(detail, _INDENT, _INDENT + "  ")
            )
    if not everything and len(listings) > _IN_FULL:
        lines += ["", f"and {plural(len(listings) - _IN_FULL, 'more finding')}: --all lists them"]
    text = "\n".join(lines)
    return text if colour else click.unstyle(text)


def markdown(
    diff: Diff | Mapping[str, Diff],
    *,
    everything: bool = False,
    remarks: Mapping[tuple[str, str], str] | None = None,
) -> str:
    diffs = diff if isinstance(diff, Mapping) else {"": diff}
    listings = fold(diffs, remarks or {})
    lines = [f"**{escape(_heading(diffs, listings))}**"]
    for severity in ("major", "minor"):
        shown = [listing for listing in listings if listing.finding.severity == severity]
        hidden = 0 if everything else max(0, len(shown) - _IN_FULL)
        if shown:
            lines += ["", f"#### {severity.title()}", ""]
        for listing in shown[: len(shown) - hidden]:
            finding = listing.finding
            lines.append(f"- **{finding.kind}**: {escape(_title(listing))} `{finding.id}`")
            lines += (f"  - {escape(detail)}" for detail in _details(listing, everything))
        if hidden:
            lines.append(f"- and {plural(hidden, 'more finding')}")
    return "\n".join(lines)


def paragraph(text: str) -> str:
    return "\n".join(_wrap(text, "", "  "))


def escape(text: str) -> str:
    """Names stay text: no markup, link, mention or emoji can start in them."""
    return _MARKUP.sub(lambda match: "\\" + match[0], printable(text))


def cost_text(cost: Cost) -> str:
    amount = quantity(abs(cost.change)) if cost.measure == "flops" else size(abs(cost.change))
    percent = 100 * cost.share
    share = (
        "<0.01%" if percent < 0.01 else f"{percent:,.0f}%" if percent >= 10 else f"{percent:.2g}%"
    )
    return f"{'+' if cost.change > 0 else '-'}{amount} {_MEASURES[cost.measure]} ({share})"


def _share(finding: Finding) -> float:
    return finding.costs[0].share if finding.costs else 0.0


def _heading(diffs: Mapping[str, Diff], listings: Sequence[Listing]) -> str:
    major = sum(listing.finding.severity == "major" for listing in listings)
    counts = f"{major} major, {plural(len(listings) - major, 'minor finding')}"
    if list(diffs) == [""]:
        before, after = len(diffs[""].before.ops), len(diffs[""].after.ops)
        if not listings:
            return f"Equal: {plural(before, 'op')}"
        ops = plural(before, "op") if before == after else f"{before:,} -> {after:,} ops"
        return f"{counts} ({ops})"
    if not listings:
        return f"Equal: {plural(len(diffs), 'case')}"
    differing = sum(not diff.equal for diff in diffs.values())
    return f"{counts} in {differing:,} of {plural(len(diffs), 'case')}"


def _title(listing: Listing) -> str:
    finding = listing.finding
    # These summaries count the ops themselves.
    counted = finding.severity == "minor" or finding.kind == "attribute changed"
    if finding.count == 1 or counted:
        return finding.summary
    if finding.kind.endswith(("stashed", "copied", "recomputed", "moved", "changed")) and (
        finding.kind != "removed"
    ):
        return f"{finding.summary}, in {finding.count:,} places"
    return f"{finding.summary}, {finding.count:,} times"


def _details(listing: Listing, everything: bool) -> Iterator[str]:
    finding = listing.finding
    if listing.remark:
        yield printable(listing.remark)
    if list(listing.cases) != [""]:
        shown = next(case for case, own in listing.cases.items() if own is finding)
        others = [case for case in listing.cases if case != shown]
        also = f"; also in {_some(others, None if everything else _NAMED)}" if others else ""
        yield printable(f"in {shown}{also}")
    if finding.severity == "minor" and not everything:
        yield from finding.consequences
        if finding.count == 1 and len(finding.places[0].after) <= 1:
            yield f"at {_where(finding.places[0])}"
        return
    yield from finding.consequences
    if finding.costs:
        yield f"cost: {', '.join(map(cost_text, finding.costs))}"
    if not everything:
        yield f"at {_some([_where(place) for place in finding.places], _NAMED, WIDTH - 22)}"
        return
    for case, own in listing.cases.items():
        prefix = f"{printable(case)}: " if len(listing.cases) > 1 else ""
        yield from (f"at {prefix}{_where(place)}" for place in own.places)


def _where(place: Place) -> str:
    """With the op's number, as `harness show` prints it."""
    if place.after:
        return f"{place.where} (%{place.after[0]})"
    return f"{place.where} (was %{place.before[0]})" if place.before else place.where


def _some(items: Sequence[str], limit: int | None, width: int | None = None) -> str:
    shown = list(items[:limit])
    while width and len(shown) > 1 and len(", ".join(shown)) > width:
        shown.pop()
    more = len(items) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def _wrap(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )
