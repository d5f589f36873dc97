"""One difference between two programs, with every place where it occurs."""

from __future__ import annotations

from typing import Any

import msgspec

from harness.enums import StrEnum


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
    IN_PLACE = "in-place"
    VIEWS = "views"
    RANK = "rank"
    OUTLINING = "outlining"
    SCHEDULE = "schedule"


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


class Cost(msgspec.Struct, frozen=True):
    measure: Measure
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
    kind: Kind
    severity: Severity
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
            "kind": self.kind.value,
            "severity": self.severity.value,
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
