"""All that a page holds about its cases: each one's programs on each side, and their diffs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence

from msgspec import to_builtins

from harness.diff.listing import cost_text
from harness.ir.model import Program
from harness.ir.stats import PEAK, statistics
from harness.report.causes import label
from harness.report.document import Parcels, render
from harness.report.encoding import encode_finding, encode_pairs, encode_program
from harness.report.pipeline import pipeline_of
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
    PEAK: "Peak live (estimate)",
}


@dataclass(frozen=True)
class Side:
    """Somewhere that programs come from: a target, a set of baselines, a file or a folder."""

    name: str
    origin: Origin | None = None
    replayed: bool = False
    #: The set of baselines that it stands for or, for a target, that its version owns.
    baseline_set: str = ""

    @property
    def label(self) -> str:
        return label(self.name, self.replayed)


@dataclass(frozen=True)
class Sighting:
    """A finding in one case, without its places."""

    id: str
    severity: str
    summary: str
    count: int
    costs: tuple[str, ...]
    waived: str


@dataclass
class Dossier:
    """One case. Its bulk is packed at once, so that only one case's programs are ever in memory."""

    name: str
    parcels: Parcels
    call: str = ""
    #: Why a program could not be shown.
    problems: list[str] = field(default_factory=list)
    #: These three are by target, and empty outside a run.
    tests: dict[str, list[TestResult]] = field(default_factory=dict)
    states: dict[str, dict[str, str]] = field(default_factory=dict)
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    sides: dict[str, dict[str, Any]] = field(default_factory=dict)
    sightings: dict[tuple[str, str], list[Sighting]] = field(default_factory=dict)
    diffs: list[dict[str, Any]] = field(default_factory=list)

    def add_program(self, side: str, program: Program, origin: Origin | None = None) -> None:
        self.sides[side] = {
            "program": self.parcels.add(encode_program(program)),
            "totals": statistics(program).totals,
            "pipeline": pipeline_of(program),
            "origin": to_builtins(origin),
        }

    def add_diff(
        self,
        before: str,
        after: str,
        diff: Diff | None,
        *,
        waivers: Mapping[str, str] | None = None,
        accept: Callable[[str], str] | None = None,
    ) -> None:
        """No diff stands for identical files. `waivers` and `accept` take a finding's id."""
        findings, waivers = diff.findings if diff else (), waivers or {}
        self.sightings[before, after] = [
            Sighting(
                f.id,
                f.severity,
                f.summary,
                f.count,
                tuple(map(cost_text, f.costs)),
                waivers.get(f.id, ""),
            )
            for f in findings
        ]
        encoded = [
            {**encode_finding(f), "waived": waivers.get(f.id), "accept": accept and accept(f.id)}
            for f in findings
        ]
        pairs = encode_pairs(diff.pairs) if diff and findings else []
        self.diffs.append({"before": before, "after": after, "findings": encoded, "pairs": pairs})

    def pack(self, tabs: Sequence[str], first: str) -> str:
        """`tabs` are the sides that can be opened, and `first` the one that opens unasked."""
        shown = ("call", "problems", "sides", "diffs", "results")
        return self.parcels.add(
            {"tabs": tabs, "first": first, **{name: getattr(self, name) for name in shown}}
        )


def page(
    template: str,
    *,
    title: str,
    sides: Sequence[Side],
    cases: Sequence[tuple[Dossier, str]],
    parcels: Parcels,
    home: str = "",
    **values: Any,
) -> str:
    """`cases` are dossiers with their parcels' keys. A page with a `home` opens on that case."""
    findings: dict[str, list[tuple[str, str, str, bool]]] = {}
    for dossier, _ in cases:
        for (before, after), sightings in dossier.sightings.items():
            for sighting in sightings:
                alone = len(sightings) == 1
                findings.setdefault(sighting.id, []).append((dossier.name, before, after, alone))
    index = {
        "title": title,
        "home": home,
        "sides": [
            {
                "name": s.name,
                "label": s.label,
                "replayed": s.replayed,
                "origin": to_builtins(s.origin),
            }
            for s in sides
        ],
        "cases": [(dossier.name, key) for dossier, key in cases],
        "findings": findings,
        "totals": list(TOTALS.items()),
    }
    return render(template, parcels=parcels, index=index, title=title, home=home, **values)
