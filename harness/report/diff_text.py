"""Diffs for a terminal, and as Markdown for a pull request."""

from __future__ import annotations

import re
from typing import Any, Mapping

import click

from harness.diff import Diff
from harness.diff.listing import IN_FULL, Remarks, as_text, fold, heading, left_out, notes
from harness.text import printable

_STYLES: dict[str, dict[str, Any]] = {
    "heading": {"bold": True},
    "detail": {"dim": True},
    "major": {"fg": "red"},
    "minor": {"fg": "yellow"},
    "excused": {"fg": "green"},
}
# Mentions, references and emoji are found after escapes are read, so only a code span stops them.
_MARKUP = re.compile(
    r"((?:[@#][\w/-]+|:[a-z0-9_+-]{2,}:)+)|[\\`*\[\]<|~&$#]|(?<!-)>|:(?=//)|(?<=www)\.|^[-+]"
    r"|(?<![^\W_])_|_(?![^\W_])",
    re.IGNORECASE,
)
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def terminal(
    diff: Diff | Mapping[str, Diff],
    *,
    colour: bool = False,
    everything: bool = False,
    remarks: Remarks | None = None,
) -> str:
    """One diff, or one for each case. `everything` lists every finding and place in full."""

    def style(text: str, part: str) -> str:
        return click.style(text, **_STYLES[part]) if colour else text

    diffs = diff if isinstance(diff, Mapping) else {"": diff}
    return as_text(diffs, everything=everything, remarks=remarks, style=style)


def markdown(diffs: Mapping[str, Diff], *, everything: bool, remarks: Remarks) -> str:
    listings = fold(diffs, remarks)
    lines = [f"**{escape(heading(diffs, listings))}**"]
    previous = ""
    for listing in listings if everything else listings[:IN_FULL]:
        finding = listing.finding
        if finding.severity != previous:
            lines += ["", f"#### {finding.severity.title()}", ""]
        previous = finding.severity
        lines.append(f"- **{finding.kind}**: {escape(listing.title)} `{finding.id}`")
        lines += (f"  - {escape(detail)}" for detail in listing.details(everything))
    if not everything and len(listings) > IN_FULL:
        lines += ["", left_out(listings)]
    return "\n".join(lines + [f"\n{escape(note)}" for note in notes(diffs)])


def escape(text: str) -> str:
    """Names stay text: no markup, link, mention or emoji can start in them."""
    return _MARKUP.sub(
        lambda match: f"`{match[1]}`" if match[1] else _ENTITIES.get(match[0], "\\" + match[0]),
        printable(text),
    )
