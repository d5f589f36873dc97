"""A run in a screenful of Markdown, for a CI page or a chat."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import Sequence

from harness.report.causes import Cause, label
from harness.report.matrix import STATES
from harness.report.outcome import REPLAYED, RunOutcome
from harness.report.signoff import SignOff
from harness.store.records import Outcome
from harness.text import printable

MAX_ITEMS = 10
MAX_CASES = 4
MAX_LINE = 240
_OUTCOMES = (Outcome.FAILED, Outcome.BROKEN, Outcome.PASSED, Outcome.SKIPPED)


def summary(outcome: RunOutcome, sign_offs: Sequence[SignOff] = ()) -> str:
    manifest = outcome.manifest
    since = f" Compared with {_code(manifest.previous_id)}." if manifest.previous_id else ""
    at = f" of commit {outcome.commit}" if manifest.commit else ""
    tally = f": {outcome.tally}" if outcome.tally else ""
    blocks = [
        f"## {STATES[outcome.state][0]} {outcome.headline}",
        f"Run {_code(manifest.id)}{at}{tally}.{since}",
    ]
    if compared := manifest.compared:
        blocks.insert(1, f"Compared with {_code(compared.title or compared.commit)}.")
    if outcome.replayed_targets:
        blocks.append(
            f"Results on {', '.join(map(_code, outcome.replayed_targets))} are {REPLAYED}."
        )
    blocks += _list("Errors", [_code(error) for error in outcome.errors])
    blocks += _list("Warnings about the run", list(map(_code, manifest.warnings)))
    blocks += _list(f"Sign-offs ({outcome.sign_off_purpose})", list(map(_sign_off, sign_offs)))
    for _, heading, causes, shown in outcome.sections(MAX_ITEMS):
        blocks += _list(heading, [_cause(cause) for cause in causes], shown)
    blocks += _list("Did not finish", [_code(test) for test in outcome.unfinished])
    blocks += _list("Warnings", [_cause(cause) for cause in outcome.warnings])
    blocks += _list("Not checked", [_cause(cause) for cause in outcome.skips])
    blocks += [_whole_list(*each) for each in outcome.commit_lists.items()]
    blocks += _list("Notes", list(map(_code, outcome.remarks[-MAX_ITEMS:])))
    if manifest.targets:
        blocks.append(_targets(outcome))
    text = "\n\n".join(blocks) + "\n"
    # It may be posted where this machine's folders mean nothing.
    project = rf"(?<=[ `]){re.escape(os.getcwd())}(?![\w-]|\.\w)"
    return re.sub(project, ".", text) if compared else text


def _list(heading: str, items: Sequence[str], shown: int = MAX_ITEMS) -> list[str]:
    lines = [f"- {item}" for item in items[:shown]]
    if len(items) > shown:
        lines.append(f"- and {len(items) - shown:,} more, in `index.html`")
    return [f"### {heading}", "\n".join(lines)] if items else []


def _whole_list(heading: str, names: Sequence[str]) -> str:
    """A long one is folded, as a pull request's reader may have no page to turn to."""
    lines = "\n".join(f"- {_code(name)}" for name in names)
    if len(names) <= MAX_ITEMS:
        return f"### {heading}\n\n{lines}"
    return f"<details><summary>{heading}: {len(names):,}</summary>\n\n{lines}\n\n</details>"


def _cause(cause: Cause) -> str:
    cases = [_code(subject.case) for subject, _ in cause.by_case]
    if len(cases) > MAX_CASES:
        cases[MAX_CASES:] = [f"and {len(cases) - MAX_CASES:,} more"]
    remark = cause.remark
    rating = remark.severity + f", risk: {remark.risk}" * bool(remark.risk)
    severity = f"**{rating}** " if rating else ""
    where = f"{', '.join(cases)} on {', '.join(map(_code, cause.targets))}"
    lines = [severity + _code(cause.summary), where]
    if cause.bisect:
        lines.append(_code(cause.bisect, whole=True))
    return "\n  - ".join(lines)


def _sign_off(signed: SignOff) -> str:
    lines = [f"{_code(signed.before.label)} to {_code(signed.after.label)}: **{signed.headline}**"]
    lines += [f"{why}: {_code(summary)}" for why, summary in signed.holding_causes]
    return "\n  - ".join(lines)


def _targets(outcome: RunOutcome) -> str:
    counts = Counter((result.target, result.outcome) for result in outcome.results)
    rows = [["Target", "Baselines", *map(str.capitalize, _OUTCOMES)], [":--"] * 2 + ["--:"] * 4]
    for target in outcome.manifest.targets:
        against = target.origin.version and target.against
        names = [label(target.name, target.replayed), against or "none"]
        rows.append(
            [_code(name).replace("|", r"\|") for name in names]
            + [str(counts[target.name, name]) for name in _OUTCOMES]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _code(text: str, *, whole: bool = False) -> str:
    """A code span, in which no markup, link or @mention takes effect."""
    text = printable(text if whole or len(text) <= MAX_LINE else text[:MAX_LINE] + "…")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"
