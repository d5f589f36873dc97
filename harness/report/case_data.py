"""All that a page holds about its cases: each one's programs on each side, and their diffs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence

from msgspec import to_builtins
from msgspec.structs import asdict

from harness.diff.findings import EVENTS, Finding, Kind, Severity
from harness.diff.listing import Listing, cost_text, notes
from harness.ir import Program
from harness.ir.dialect import Risk
from harness.ir.model import Part
from harness.ir.stats import PEAK, statistics
from harness.report.causes import label, rating
from harness.report.document import PackedData, render
from harness.report.encoding import encode_pairs, encode_program, encode_settings
from harness.report.memory import memory_of
from harness.report.pipeline import pipeline_of
from harness.store.details import IrDetails
from harness.store.records import Origin, TestResult

if TYPE_CHECKING:
    from harness.diff import Diff

TOTALS = {
    "ops": "Ops",
    "flops": "FLOPs",
    "recomputed_flops": "Recomputed FLOPs",
    "stash_bytes": "Stashed",
    "copied_bytes": "Copied",
    "all_reduced_bytes": "All-reduced",
    "remote_bytes": "To remote buffers",
    "kernels": "Kernels",
    "moved_bytes": "Moved",
    PEAK: "Peak live (estimate)",
}


@dataclass(frozen=True)
class Source:
    """Somewhere that programs come from: a target, a set of baselines, a file or a folder."""

    name: str
    origin: Origin | None = None
    replayed: bool = False
    #: The set of baselines that it stands for or, for a target, that its version owns.
    baseline_set: str = ""
    #: It is a target at another commit, so nothing can be accepted into it.
    is_commit: bool = False

    @property
    def label(self) -> str:
        return label(self.name, self.replayed)


class CaseFinding(Finding, frozen=True):
    """A finding, with what its case adds to it."""

    #: The reason of the waiver that covers it.
    waived: str = ""
    #: If it can account for graph breaks, recompiles or the like: how many more the program has.
    new_events: int = 0

    @property
    def title(self) -> str:
        """The summary, with how often it occurs."""
        return Listing(self).title


@dataclass
class CaseData:
    """One case. Its bulk is packed at once, so that only one case's programs are ever in memory."""

    name: str
    packed: PackedData
    call: str = ""
    #: The commit that the run was compared with lacks it.
    is_new: bool = False
    #: Why a program could not be shown.
    problems: list[str] = field(default_factory=list)
    #: These three are by target, and empty outside a run.
    tests: dict[str, list[TestResult]] = field(default_factory=dict)
    states: dict[str, dict[str, str]] = field(default_factory=dict)
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    sides: dict[str, dict[str, Any]] = field(default_factory=dict)
    findings: dict[tuple[str, str], list[CaseFinding]] = field(default_factory=dict)
    #: By pair of sides, a diff's `notes` and `not_compared`.
    notes: dict[tuple[str, str], Any] = field(default_factory=dict)
    diffs: list[dict[str, Any]] = field(default_factory=list)

    def add_program(self, side: str, program: Program) -> dict[str, Any]:
        self.sides[side] = {
            "program": self.packed.add(encode_program(program)),
            "compiler": program.compiler,
            "totals": statistics(program).totals,
            "pipeline": pipeline_of(program),
            "memory": memory_of(program),
            "settings": encode_settings(program),
        }
        return self.sides[side]

    def add_diff(
        self,
        before: str,
        after: str,
        diff: Diff,
        *,
        waivers: Mapping[str, str] | None = None,
        accept: Callable[[str], str] | None = None,
        rerun: str = "",
    ) -> None:
        """`waivers` and `accept` take a finding's id. `rerun` repeats this very comparison."""
        # An event that a setting explains is listed under that setting.
        eventful = EVENTS.intersection(f.kind for f in diff.findings) or {Kind.SETTING_CHANGED}
        findings = self.findings[before, after] = [
            CaseFinding(
                **asdict(f),
                waived=(waivers or {}).get(f.id, ""),
                new_events=_new_events(diff) if f.kind in eventful else 0,
            )
            for f in sorted(diff.findings, key=risk_order)
        ]
        self.notes[before, after] = IrDetails(
            notes=list(diff.notes), not_compared=diff.not_compared
        )
        encoded = [
            {
                **to_builtins(f),
                "costs": list(map(cost_text, f.costs)),
                "rating": rating(f),
                "accept": accept and accept(f.id),
            }
            for f in findings
        ]
        pairs = encode_pairs(diff.pairs) if findings else []
        settings = (
            encode_settings(diff.before, diff.after),
            encode_settings(diff.after, diff.before),
        )
        self.diffs.append(
            {
                "before": before,
                "after": after,
                "findings": encoded,
                "pairs": pairs,
                "rerun": rerun,
                "notes": notes({"": diff}),
                "settings": None if Part.SETTINGS in diff.not_compared else settings,
            }
        )

    def pack(self, tabs: Sequence[str], first: str) -> str:
        """`tabs` are the sides that can be opened, and `first` the one that opens unasked."""
        shown = ("call", "problems", "sides", "diffs", "results")
        return self.packed.add(
            {"tabs": tabs, "first": first, **{name: getattr(self, name) for name in shown}}
        )


def risk_order(finding: Finding) -> tuple[bool, int]:
    """Sorts by risk, with the minor findings that cannot change results last."""
    return rating(finding) == Severity.MINOR, list(Risk).index(finding.risk)


def _new_events(diff: Diff) -> int:
    before, after = diff.before, diff.after
    if Part.EVENTS in diff.not_compared:
        return max(after.graph_breaks - before.graph_breaks, 0)
    was, now = (sum(event.count for event in side.events) for side in (before, after))
    return max(now - was, 0)


def page(
    template: str,
    *,
    title: str,
    sides: Sequence[Source],
    cases: Sequence[tuple[CaseData, str]],
    packed: PackedData,
    home: str = "",
    start: str = "",
    **values: Any,
) -> str:
    """`cases` come with the keys of their packed data.

    A page with a `home` has only that case to open on. `start` is the address that it opens at.
    """
    places: dict[str, list[tuple[str, str, str, bool]]] = {}
    groups: dict[str, dict[str, None]] = {}
    released: dict[str, list[tuple[str, str]]] = {}
    for case, _ in cases:
        for (before, after), findings in case.findings.items():
            for finding in findings:
                alone = len(findings) == 1
                places.setdefault(finding.id, []).append((case.name, before, after, alone))
                groups.setdefault(finding.group, {})[finding.id] = None
                for old in finding.released:
                    released.setdefault(old.id, []).append((case.name, finding.id))
    index = {
        "title": title,
        "home": home,
        "start": start,
        "sides": [{**to_builtins(side), "label": side.label} for side in sides],
        "cases": [(case.name, key) for case, key in cases],
        "findings": places,
        "groups": {group: list(ids) for group, ids in groups.items()},
        "released": released,
        "totals": list(TOTALS.items()),
    }
    return render(template, packed=packed, index=index, title=title, home=home, **values)
