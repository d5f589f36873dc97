"""The last lines of a run, in pytest's own output."""

from __future__ import annotations

import os
from typing import Iterator, Sequence

from harness.report.causes import Cause
from harness.report.outcome import REPLAYED, RunOutcome
from harness.report.signoff import SignOff
from harness.report.timing_text import timing_lines
from harness.store import Run
from harness.store.records import CheckKind
from harness.text import listed, plural, printable

_CAUSES_SHOWN = 8


def run_lines(run: Run, sign_offs: Sequence[SignOff] = ()) -> list[str]:
    outcome = RunOutcome(run)
    lines = [
        f"{target.name}: {target.origin.compiler} {target.origin.version}, "
        + (REPLAYED if target.replayed else f"live, {target.origin.device}")
        for target in outcome.manifest.targets
    ]
    if compared := outcome.manifest.compared:
        lines.append(f"Compared with {compared.title or compared.commit}")
    for heading, names in outcome.commit_lists.items():
        lines += [f"{heading}:", f"  {listed(names, _CAUSES_SHOWN)}"]
    lines += timing_lines(run.results())
    lines += outcome.remarks
    warnings = [c for c in outcome.warnings if c.remark.kind != CheckKind.TIMING]  # Listed above.
    lines += [*_section("Not checked", outcome.skips), *_section("Warnings", warnings)]
    for _, title, causes, shown in outcome.sections(_CAUSES_SHOWN):
        lines += _section(title, causes, shown)
    lines += _sign_offs(outcome, sign_offs)
    lines += [f"Warning: {warning}" for warning in outcome.manifest.warnings]
    lines += [f"Error: {error}" for error in outcome.errors]
    report = min(os.path.relpath(run.folder), os.path.abspath(run.folder), key=len)
    verdict = f"{outcome.headline}. {outcome.tally}" if outcome.tally else outcome.headline
    lines += ["", verdict, f"Report: {report}/index.html"]
    return list(map(printable, lines))


def _sign_offs(outcome: RunOutcome, sign_offs: Sequence[SignOff]) -> Iterator[str]:
    if sign_offs:
        yield f"Sign-offs ({outcome.sign_off_purpose}):"
    for signed in sign_offs:
        yield f"  {signed.before.name} -> {signed.after.name}: {signed.headline}"
        yield from (f"      {why}: {summary}" for why, summary in signed.holding_causes)


def _section(title: str, causes: Sequence[Cause], shown: int = _CAUSES_SHOWN) -> Iterator[str]:
    if causes:
        yield f"{title}:"
    for cause in causes[:shown]:
        cases = sorted({subject.case for subject in cause.subjects})
        targets = ", ".join(sorted({subject.target for subject in cause.subjects}))
        yield f"  {cause.summary}"
        which = cases[0] if len(cases) == 1 else plural(len(cases), "case")
        yield f"      {which} on {targets}" if targets else f"      {which}"
        if cause.bisect:
            yield f"      {cause.bisect}"
    if len(causes) > shown:
        yield f"  and {len(causes) - shown} more in the report"
