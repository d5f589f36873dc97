"""One difference between two programs, with every place where it occurs."""

from __future__ import annotations

from typing import Any, Collection, Tuple

import msgspec

from harness.enums import StrEnum
from harness.ir.dialect import Risk


class Severity(StrEnum):
    MAJOR = "major"
    MINOR = "minor"


class Kind(StrEnum):
    """In the order in which findings of equal cost are listed."""

    INSERTED = "inserted"
    REMOVED = "removed"
    REPLACED = "replaced"
    FUSED = "fused"
    SPLIT = "split"
    MOVED = "moved"
    REWIRED = "rewired"
    ATTRIBUTE_CHANGED = "attribute changed"
    SHAPE_CHANGED = "shape changed"
    DTYPE_CHANGED = "dtype changed"
    NOW_STASHED = "now stashed"
    NO_LONGER_STASHED = "no longer stashed"
    NOW_COPIED = "now copied"
    NO_LONGER_COPIED = "no longer copied"
    NOW_RECOMPUTED = "now recomputed"
    NO_LONGER_RECOMPUTED = "no longer recomputed"
    SETTING_CHANGED = "setting changed"
    VALUE_CHANGED = "value changed"
    LAYOUT_CHANGED = "layout changed"
    PEAK_MEMORY = "peak memory"
    GRAPH_BREAK = "graph break"
    EAGER = "eager"
    RECOMPILE = "recompile"
    CACHE_BYPASS = "cache bypass"
    IN_PLACE = "in-place"
    VIEWS = "views"
    RANK = "rank"
    OUTLINING = "outlining"
    SCHEDULE = "schedule"


#: These are listed first.
EVENTS = frozenset({Kind.GRAPH_BREAK, Kind.EAGER, Kind.RECOMPILE, Kind.CACHE_BYPASS})
STASHING = frozenset({Kind.NOW_STASHED, Kind.NO_LONGER_STASHED})
COPYING = frozenset({Kind.NOW_COPIED, Kind.NO_LONGER_COPIED})
RECOMPUTING = frozenset({Kind.NOW_RECOMPUTED, Kind.NO_LONGER_RECOMPUTED})
NO_LONGER = frozenset({Kind.NO_LONGER_STASHED, Kind.NO_LONGER_COPIED, Kind.NO_LONGER_RECOMPUTED})


class Measure(StrEnum):
    """What a finding can cost."""

    STASH_BYTES = "stash_bytes"
    COPIED_BYTES = "copied_bytes"
    ALL_REDUCED_BYTES = "all_reduced_bytes"
    REMOTE_BYTES = "remote_bytes"
    FLOPS = "flops"
    MOVED_BYTES = "moved_bytes"
    PEAK_BYTES = "peak_bytes"


class Cost(msgspec.Struct, frozen=True):
    measure: Measure
    change: int
    #: The size of the change over the program's total before, or after where it had none.
    share: float


class Place(msgspec.Struct, frozen=True):
    """One occurrence of a finding, as indices into the two programs' `ops`."""

    before: Tuple[int, ...]
    after: Tuple[int, ...]
    where: str


class Released(msgspec.Struct, frozen=True):
    """A finding as the first release gave it, which waivers may still name."""

    id: str
    kind: Kind
    summary: str
    severity: Severity = Severity.MAJOR


class Finding(msgspec.Struct, frozen=True):
    """One difference that a person would name."""

    #: For a risk to results, it stands for these places alone. Otherwise it is `group`.
    id: str
    kind: Kind
    severity: Severity
    summary: str
    places: Tuple[Place, ...]
    consequences: Tuple[str, ...] = ()
    #: The largest share first.
    costs: Tuple[Cost, ...] = ()
    risk: Risk = Risk.RESULTS
    #: Why it has that risk.
    reason: str = ""
    #: Free of names and places, so one change has one in every case.
    group: str = ""
    #: What the first release reported for it. Empty where that release did not see all of it.
    released: Tuple[Released, ...] = ()
    #: Each list that its words cut short, such as "a and 2 more", with the items left out.
    omitted: Tuple[Tuple[str, Tuple[str, ...]], ...] = ()

    @property
    def count(self) -> int:
        return len(self.places)

    def is_named_by(self, ids: Collection[str]) -> bool:
        """By its own id, or by all that the first release gave it."""
        parts = self.failing_parts
        return self.id in ids or (bool(parts) and all(part.id in ids for part in parts))

    @property
    def failing_parts(self) -> tuple[Released, ...]:
        """Of `released`, those that a waiver had to name. Minor ones beside them passed."""
        return tuple(r for r in self.released if r.severity == Severity.MAJOR) or self.released

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "kind": self.kind.value,
            "severity": self.severity.value,
            "risk": self.risk.value,
            "reason": self.reason,
            "group": self.group,
            "released_ids": [each.id for each in self.released],
            "count": self.count,
            "summary": self.summary,
            "consequences": list(self.consequences),
            "costs": msgspec.to_builtins(list(self.costs)),
            "places": [
                {"before": list(place.before), "after": list(place.after), "where": place.where}
                for place in self.places
            ],
        }

    def __repr__(self) -> str:
        return f"<{self.severity} {self.kind} x{self.count}: {self.summary}>"
