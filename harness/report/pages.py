"""The report's views, for programs that belong to no run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterable, Mapping

from harness.ir.model import Program
from harness.report.document import Parcels
from harness.report.dossier import TOTALS, Dossier, Side, page
from harness.report.encoding import spell_total
from harness.report.signoff import comparison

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
    remarks: Mapping[tuple[str, str], str] | None = None,
) -> str:
    """One case opens on its drawings; several open on a sign-off table.

    `remarks` say why a finding fails nothing, by case and finding id.
    """
    before, after = names = _told_apart(before, after)
    sides = [Side(name) for name in names]
    parcels = Parcels()
    cases = []
    for name, diff in diffs.items():
        dossier = Dossier(name or f"{before} → {after}", parcels)
        for side, program in zip(names, (diff.before, diff.after)):
            dossier.add_program(side, program)
        waivers = {
            finding: remark.replace("waived: ", "", 1)
            for (case, finding), remark in (remarks or {}).items()
            if case == name
        }
        dossier.add_diff(before, after, diff, waivers=waivers)
        cases.append((dossier, dossier.pack(names, after)))
    for side, lone in zip(names, (only_before, only_after)):
        for name in lone:
            dossier = Dossier(name, parcels, problems=[f"Only {side} has this case."])
            dossier.sides[side] = {}
            cases.append((dossier, dossier.pack([side], side)))
    return page(
        "diff.html",
        title=f"{before} → {after}",
        sides=sides,
        cases=cases,
        parcels=parcels,
        home=cases[0][0].name if len(cases) == 1 else "",
        comparisons=[comparison(sides[0], sides[1], [dossier for dossier, _ in cases])],
    )


def _told_apart(before: str, after: str) -> tuple[str, str]:
    """Two paths without the folders that they share."""
    old, new = (path.rstrip("/").split("/") for path in (before, after))
    while len(old) > 1 and len(new) > 1 and old[0] == new[0]:
        old, new = old[1:], new[1:]
    return "/".join(old), "/".join(new) + " (after)" * (old == new)


def program_page(program: Program, *, title: str) -> str:
    title = title or "program"
    parcels = Parcels()
    dossier = Dossier(title, parcels)
    dossier.add_program(title, program)
    totals = dossier.sides[title]["totals"]
    return page(
        "program.html",
        title=title,
        sides=[Side(title)],
        cases=[(dossier, dossier.pack([title], title))],
        parcels=parcels,
        home=title,
        totals={name: spell_total(key, totals[key]) for key, name in TOTALS.items() if totals[key]},
        types=program.types(),
    )
