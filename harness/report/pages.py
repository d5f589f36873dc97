"""The report's views, for programs that belong to no run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterable, Mapping

from harness.ir import Program
from harness.report.case_data import TOTALS, CaseData, Source, page
from harness.report.document import PackedData
from harness.report.encoding import spell_total
from harness.report.signoff import sign_off

if TYPE_CHECKING:
    from harness.diff import Diff

__all__ = ["diff_page", "program_page"]


def diff_page(
    diffs: Mapping[str, Diff],
    *,
    before: str,
    after: str,
    only_before: Iterable[str] = (),
    only_after: Iterable[str] = (),
    waived: Mapping[tuple[str, str], str] | None = None,
    thresholds: Mapping[str, object] | None = None,
) -> str:
    """One case opens on its drawings; several open on a sign-off table.

    `waived` has the reason of each finding's waiver, by case and finding id.
    """
    before, after = names = _told_apart(before, after)
    sides = [Source(name) for name in names]
    packed = PackedData()
    cases = []
    for name, diff in diffs.items():
        data = CaseData(name or f"{before} → {after}", packed)
        for side, program in zip(names, (diff.before, diff.after)):
            data.add_program(side, program)
        waivers = {
            finding: reason for (case, finding), reason in (waived or {}).items() if case == name
        }
        data.add_diff(before, after, diff, waivers=waivers)
        cases.append((data, data.pack(names, after)))
    for side, lone in zip(names, (only_before, only_after)):
        for name in lone:
            data = CaseData(name, packed, problems=[f"Only {side} has this case."])
            data.sides[side] = {}
            cases.append((data, data.pack([side], side)))
    signed = sign_off(sides[0], sides[1], [data for data, _ in cases], thresholds=thresholds)
    return page(
        "diff.html",
        title=f"{before} → {after}",
        sides=sides,
        cases=cases,
        packed=packed,
        home=cases[0][0].name if len(cases) == 1 or not signed.rows else "",
        comparisons=[signed] if signed.rows else [],
    )


def _told_apart(before: str, after: str) -> tuple[str, str]:
    """Two paths without the folders that they share."""
    old, new = (path.rstrip("/").split("/") for path in (before, after))
    while len(old) > 1 and len(new) > 1 and old[0] == new[0]:
        old, new = old[1:], new[1:]
    return "/".join(old), "/".join(new) + " (after)" * (old == new)


def program_page(program: Program, *, title: str) -> str:
    title = title or "program"
    packed = PackedData()
    data = CaseData(title, packed)
    data.add_program(title, program)
    totals = data.sides[title]["totals"]
    return page(
        "program.html",
        title=title,
        sides=[Source(title)],
        cases=[(data, data.pack([title], title))],
        packed=packed,
        home=title,
        totals={
            name: spell_total(key, totals[key]) for key, name in TOTALS.items() if totals.get(key)
        },
        types=program.types(),
    )
