"""What a comparison gives: findings, each with every place where it occurs."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterable

import msgspec

from harness.ir.model import Op, Program

FORMAT = 1
MAJOR, MINOR = "major", "minor"

KINDS = (
    "inserted",
    "removed",
    "replaced",
    "fused",
    "split",
    "moved",
    "rewired",
    "attribute changed",
    "shape changed",
    "dtype changed",
    "now stashed",
    "no longer stashed",
    "now copied",
    "no longer copied",
    "now recomputed",
    "no longer recomputed",
    "in-place",
    "views",
    "rank",
    "outlining",
    "schedule",
)


class Cost(msgspec.Struct, frozen=True):
    #: "stash_bytes", "copied_bytes", "all_reduced_bytes", "remote_bytes" or "flops".
    measure: str
    change: int
    #: The size of the change over the program's total before, or after where it had none.
    share: float


class Place(msgspec.Struct, frozen=True):
    """One occurrence of a finding, as indices into the two programs' `ops`."""

    before: tuple[int, ...]
    after: tuple[int, ...]
    where: str


class Finding(msgspec.Struct, frozen=True):
    """One difference that a person would name."""

    #: Free of names and of how often it occurs, so one rewrite has one id in every case.
    id: str
    kind: str
    severity: str
    summary: str
    places: tuple[Place, ...]
    consequences: tuple[str, ...] = ()
    #: The largest share first.
    costs: tuple[Cost, ...] = ()

    @property
    def count(self) -> int:
        return len(self.places)

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "kind": self.kind,
            "severity": self.severity,
            "count": self.count,
            "summary": self.summary,
            "consequences": list(self.consequences),
            "costs": [msgspec.structs.asdict(cost) for cost in self.costs],
            "places": [
                {"before": list(place.before), "after": list(place.after), "where": place.where}
                for place in self.places
            ],
        }

    def __repr__(self) -> str:
        return f"<{self.severity} {self.kind} x{self.count}: {self.summary}>"


class Diff(msgspec.Struct, frozen=True, eq=False):
    before: Program
    after: Program
    #: Major before minor, and then the largest share of a cost first.
    findings: tuple[Finding, ...]
    #: The index of an op in `before` and of the same op in `after`, in the order of `before`.
    pairs: tuple[tuple[int, int], ...]
    #: The pairs whose op differs itself: in attributes, placement, shapes or what it reads.
    changed: tuple[tuple[int, int], ...] = ()

    @property
    def equal(self) -> bool:
        return not self.findings

    @property
    def major(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == MAJOR)

    @property
    def minor(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == MINOR)

    def op_counts(self) -> dict[str, dict[str, int]]:
        """Op type to count, for "added", "removed" and "changed".

        An op whose type is spelt differently counts as one removed and one added, so that the two
        always account for the change in `Program.types()`.
        """
        before, after = self.before.ops, self.after.ops
        kept = {old: new for old, new in self.pairs if before[old].type == after[new].type}
        kept_after = set(kept.values())
        return {
            "added": _by_type(op for op in after if op.index not in kept_after),
            "removed": _by_type(op for op in before if op.index not in kept),
            "changed": _by_type(before[old] for old, _ in self.changed if old in kept),
        }

    def to_json(self, *, pairs: bool = False) -> dict[str, Any]:
        document = {
            "format": FORMAT,
            "equal": self.equal,
            "findings": [finding.to_json() for finding in self.findings],
            "ops": self.op_counts(),
        }
        if pairs:
            document["pairs"] = [list(pair) for pair in self.pairs]
        return document

    def __str__(self) -> str:
        from harness.diff.listing import as_text

        return as_text({"": self})

    def __repr__(self) -> str:
        counts = f"{len(self.major)} major and {len(self.minor)} minor findings"
        return f"<Diff: {'equal' if self.equal else counts}>"


def _by_type(ops: Iterable[Op]) -> dict[str, int]:
    return dict(sorted(Counter(op.type for op in ops).items()))
