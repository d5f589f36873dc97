"""All that a page holds about its cases: each one's programs on each side, and their diffs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence

from msgspec import to_builtins

from harness.diff.listing import cost_text
from harness.ir import Program
from harness.ir.stats import PEAK, statistics
from harness.report.causes import label
from harness.report.document import PackedData, render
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
class Source:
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
class FindingSummary:
    """A finding in one case, without its places."""

    id: str
    severity: str
    summary: str
    count: int
    costs: tuple[str, ...]
    waived: str


@dataclass
class CaseData:
    """One case. Its bulk is packed at once, so that only one case's programs are ever in memory."""

    name: str
    packed: PackedData
    call: str = ""
    #: Why a program could not be shown.
    problems: list[str] = field(default_factory=list)
    #: These three are by target, and empty outside a run.
    tests: dict[str, list[TestResult]] = field(default_factory=dict)
    states: dict[str, dict[str, str]] = field(default_factory=dict)
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    sides: dict[str, dict[str, Any]] = field(default_factory=dict)
    findings: dict[tuple[str, str], list[FindingSummary]] = field(default_factory=dict)
    diffs: list[dict[str, Any]] = field(default_factory=list)

    def add_program(self, side: str, program: Program, origin: Origin | None = None) -> None:
        self.sides[side] = {
            "program": self.packed.add(encode_program(program)),
            "totals": statistics(program).totals,
            "pipeline": pipeline_of(program),
            "origin": to_builtins(origin),
        }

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
        findings, waivers = diff.findings, waivers or {}
        self.findings[before, after] = [
            FindingSummary(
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
        pairs = encode_pairs(diff.pairs) if findings else []
        self.diffs.append(
            {"before": before, "after": after, "findings": encoded, "pairs": pairs, "rerun": rerun}
        )

    def pack(self, tabs: Sequence[str], first: str) -> str:
        """`tabs` are the sides that can be opened, and `first` the one that opens unasked."""
        shown = ("call", "problems", "sides", "diffs", "results")
        return self.packed.add(
            {"tabs": tabs, "first": first, **{name: getattr(self, name) for name in shown}}
        )


def page(
    template: str,
    *,
    title: str,
    sides: Sequence[Source],
    cases: Sequence[tuple[CaseData, str]],
    packed: PackedData,
    home: str = "",
    **values: Any,
) -> str:
    """`cases` come with the keys of their packed data. A page with a `home` opens on that case."""
    places: dict[str, list[tuple[str, str, str, bool]]] = {}
    for case, _ in cases:
        for (before, after), findings in case.findings.items():
            for finding in findings:
                alone = len(findings) == 1
                places.setdefault(finding.id, []).append((case.name, before, after, alone))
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
        "cases": [(case.name, key) for case, key in cases],
        "findings": places,
        "totals": list(TOTALS.items()),
    }
    return render(template, packed=packed, index=index, title=title, home=home, **values)
