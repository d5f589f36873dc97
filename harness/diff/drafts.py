"""Findings in the making: what the steps of a diff hand to each other."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Collection, Iterable, Sequence, Tuple

from harness.diff.findings import Kind, Severity
from harness.diff.graph import Aspect, Pairing
from harness.diff.union_find import UnionFind

#: A node before, and its partner after.
Pair = Tuple[int, int]


@dataclass
class Occurrence:
    """One place where a finding occurs, as nodes of the two graphs."""

    olds: Sequence[int]
    news: Sequence[int]
    #: Left empty, the place is named after its first node.
    where: str = ""
    #: For a formula, the nodes in `after` that lie among its edits.
    around: Collection[int] = ()


@dataclass(eq=False)
class Draft:
    kind: Kind
    #: What the rewrite is, free of names and places. The finding's id is its digest.
    key: object
    summary: str
    sites: list[Occurrence]
    severity: Severity = Severity.MAJOR
    consequences: list[str] = field(default_factory=list)
    #: The nodes, before and after, whose costs this finding answers for.
    priced: tuple[set[int], set[int]] = field(default_factory=lambda: (set(), set()))
    #: For a move, the first thing that it changes.
    aspect: Aspect | None = None
    #: For a change of attributes, their names, and the values that its summary leaves out.
    attributes: frozenset[str] = frozenset()
    other_values: str = ""
    #: The finding that this one follows from, and is listed under.
    cause: Draft | None = None

    def charge(self, olds: Iterable[int], news: Iterable[int]) -> None:
        """Add these nodes to those whose costs the finding answers for."""
        self.priced[0].update(olds)
        self.priced[1].update(news)


def each_alone(pairs: Iterable[Pair]) -> list[Occurrence]:
    return [Occurrence((old,), (new,)) for old, new in pairs]


def connected(pairing: Pairing, pairs: Sequence[Pair]) -> list[Occurrence]:
    """One site for each run of these ops that dataflow joins."""
    clusters: UnionFind[int] = UnionFind()
    after = pairing.after
    for _, new in pairs:
        clusters.find(new)
    for _, new in pairs:
        for _, producer, output in after.inputs[new]:
            for node in (producer, after.origin(producer, output)[0]):
                if node in clusters:
                    clusters.join(node, new)
    return [Occurrence([pairing.backward[new] for new in news], news) for news in clusters.groups()]
