"""The edges of a step's places in the order in which values cross them, and the gap at each."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Iterator, NamedTuple, Sequence

from harness.child.watching import MODEL, WatchedPart, WatchPoint
from harness.divergence import gaps
from harness.divergence.gaps import Gap
from harness.divergence.record import Direction, WatchedLayer
from harness.divergence.sides import Key

#: Where rounding cannot be measured: a place may multiply the largest error so far by this much.
GROWTH = 8.0


class Edge(NamedTuple):
    place: str
    direction: Direction
    #: What the place gives, and not what it takes.
    leaving: bool

    @property
    def entry(self) -> Edge:
        return self._replace(leaving=False)


_PARTS = {
    WatchedPart.INPUTS: (Direction.FORWARD, False),
    WatchedPart.OUTPUTS: (Direction.FORWARD, True),
    WatchedPart.CHANGED_INPUTS: (Direction.FORWARD, True),
    WatchedPart.OUTPUT_GRADIENTS: (Direction.BACKWARD, False),
    WatchedPart.INPUT_GRADIENTS: (Direction.BACKWARD, True),
}


class Timeline:
    def __init__(self, places: Sequence[WatchPoint], carried: float | None) -> None:
        """`carried` is the error that the step begins with, or None if rounding is measured."""
        self.places = {place.name: place for place in places}
        self.children: dict[str, list[str]] = defaultdict(list)
        self.users: dict[str, list[str]] = defaultdict(list)
        for place in places:
            if place.parent is not None:
                self.children[place.parent].append(place.name)
            for weight in place.weights:
                self.users[weight].append(place.name)
        forward = list(self._edges_within(MODEL))
        backward = [Edge(x.place, Direction.BACKWARD, not x.leaving) for x in reversed(forward)]
        self.position = {edge: index for index, edge in enumerate([*forward, *backward])}
        #: The tensors that have been read at each edge.
        self.keys: dict[Edge, dict[Key, Gap]] = defaultdict(dict)
        self._carried = carried

    def add(self, found: dict[Key, Gap]) -> None:
        read = {MODEL, *(key.place for key in found)}
        for key, gap in found.items():
            if key.part in _PARTS and key.place in self.places:
                self.keys[Edge(key.place, *_PARTS[key.part])][key] = gap
            elif key.part == WatchedPart.GRADIENTS:
                # A shared weight's gradient is whole only when its first user has added to it.
                for name in read.intersection(self.lineage(self.first_user(key.slot))):
                    self.keys[Edge(name, Direction.BACKWARD, True)][key] = gap

    def first_user(self, weight: str) -> str:
        return next(iter(self.users[weight]), MODEL)

    def lineage(self, name: str | None) -> Iterator[str]:
        """The place, and those that enclose it."""
        while name is not None:
            yield name
            name = self.places[name].parent

    def gaps(self) -> dict[Edge, Gap]:
        """For each edge that was read, in order, that of its tensor furthest past rounding."""
        found, so_far = {}, self._carried
        for edge in filter(self.keys.get, self.position):
            tensors = self.keys[edge].values()
            if so_far is None:
                found[edge] = max(tensors, key=lambda gap: gap.excess)
            else:
                found[edge] = gaps.pooled(tensors, GROWTH * so_far)
                so_far = max(so_far, found[edge].error)
        return found

    def layers(self) -> list[WatchedLayer]:
        found = self.gaps()
        return [
            self.layer(edge.place, edge.direction, gap, found.get(edge.entry))
            for edge, gap in found.items()
            if edge.leaving
        ]

    def layer(self, name: str, direction: Direction, gives: Gap, takes: Gap | None) -> WatchedLayer:
        place = self.places[name]
        return WatchedLayer(
            module=place.module,
            call=place.call,
            kind=place.kind,
            source=place.source,
            depth=len(list(self.lineage(place.parent))),
            direction=direction,
            error=_finite(gives.error),
            input_error=_finite(takes.error) if takes else None,
            limit=_finite(gives.limit),
            nonfinite=gives.unmatched,
        )

    def _edges_within(self, name: str) -> Iterator[Edge]:
        yield Edge(name, Direction.FORWARD, False)
        for child in self.children[name]:
            yield from self._edges_within(child)
        yield Edge(name, Direction.FORWARD, True)


def _finite(number: float) -> float | None:
    return float(f"{number:.3g}") if math.isfinite(number) else None
