"""What a comparison gives."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterable

import msgspec

from harness.diff.findings import Finding, Severity
from harness.diff.listing import as_text
from harness.ir import Op, Program

FORMAT = 1


class Diff(msgspec.Struct, frozen=True, eq=False):
    """What `compare` gives. `str()` of it is what `harness diff` prints."""

    before: Program
    after: Program
    #: Major before minor, and then the largest share of a cost first.
    findings: tuple[Finding, ...]
    #: The index of an op in `before` and of the same op in `after`, in the order of `before`.
    pairs: tuple[tuple[int, int], ...]
    #: The pairs whose op differs itself: in attributes, placement, shapes or what it reads.
    changed: tuple[tuple[int, int], ...] = ()
    #: What differs and is no finding: a compiler's new options and changed defaults.
    notes: tuple[str, ...] = ()

    @property
    def not_compared(self) -> dict[str, str]:
        """What either capture lacks, such as "settings" or "kernels", each with why, if known."""
        missing = [*self.before.missing.items(), *self.after.missing.items()]
        return {str(name): why for name, why in sorted(missing, key=lambda item: bool(item[1]))}

    @property
    def equal(self) -> bool:
        return not self.findings

    @property
    def major(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == Severity.MAJOR)

    @property
    def minor(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == Severity.MINOR)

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
            "notes": list(self.notes),
            "not_compared": self.not_compared,
        }
        if pairs:
            document["pairs"] = [list(pair) for pair in self.pairs]
        return document

    def __str__(self) -> str:
        return as_text({"": self})

    def __repr__(self) -> str:
        counts = f"{len(self.major)} major and {len(self.minor)} minor findings"
        return f"<Diff: {'equal' if self.equal else counts}>"


def _by_type(ops: Iterable[Op]) -> dict[str, int]:
    return dict(sorted(Counter(op.type for op in ops).items()))
