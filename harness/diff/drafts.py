"""Findings in the making: what the steps of a diff hand to each other."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Collection, Iterable, Iterator, Sequence, Tuple

from harness.diff.findings import Kind, Measure, Released, Severity
from harness.diff.graph import COMPUTE, UNPAIRED, Graph, Pairing, PlacementField
from harness.diff.ids import finding_id
from harness.diff.union_find import UnionFind
from harness.ir.dialect import Effect, Risk
from harness.ir.events import EventKind

#: A node before, and its partner after.
Pair = Tuple[int, int]


@dataclass
class Occurrence:
    """One place where a finding occurs, as nodes of the two graphs."""

    olds: Sequence[int]
    news: Sequence[int]
    #: Left empty, the place is named after its first node.
    where: str = ""
    #: For a composite, the nodes in `after` that lie among its edits.
    around: Collection[int] = ()

    def nodes(self, pairing: Pairing) -> list[tuple[Graph, int]]:
        return [(pairing.before, n) for n in self.olds] + [(pairing.after, n) for n in self.news]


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
    aspect: PlacementField | None = None
    #: For a change of attributes, their names, and the values that its summary leaves out.
    attributes: frozenset[str] = frozenset()
    other_values: str = ""
    #: The finding that this one follows from, and is listed under.
    cause: Draft | None = None
    risk: Risk = Risk.RESULTS
    reason: str = "other ops are computed"
    #: Its risk holds for all that is listed under it, whatever those would have alone.
    overrides_risk: bool = False
    #: No finding of its kind and key can have another risk, so it keeps its released id.
    keeps_id: bool = False
    #: In place of its kind, for its id, where the kind only tells what the change leads to.
    id_kind: Kind | None = None
    #: The findings of the first release that it is, or is a part of.
    released: tuple[Released, ...] = ()
    #: The first release did not see it.
    is_new: bool = False
    #: For an event, its kind.
    event: EventKind | None = None
    #: Costs that lie on none of its nodes, such as a lower level's.
    other_costs: Counter[Measure] = field(default_factory=Counter)

    @property
    def root(self) -> Draft:
        """The finding that it is shown under, or itself."""
        return self.cause.root if self.cause else self

    @property
    def news(self) -> list[int]:
        """Its nodes in `after`, site by site."""
        return [node for site in self.sites for node in site.news]

    def rate(self, risk: Risk, reason: str, *, keeps_id: bool = False) -> Draft:
        self.risk, self.reason, self.keeps_id = risk, reason, keeps_id
        return self

    def as_released(self) -> tuple[Released, ...]:
        return (Released(finding_id(self.kind, self.key), self.kind, self.summary, self.severity),)

    def nodes(self, pairing: Pairing) -> Iterator[tuple[Graph, int]]:
        return (each for site in self.sites for each in site.nodes(pairing))

    def edited(self, pairing: Pairing) -> list[tuple[Graph, int]]:
        """Its nodes, without the paired ops that only read from those that came or went."""
        nodes = list(self.nodes(pairing))
        unpaired = [(graph, n) for graph, n in nodes if pairing.partners(graph)[n] == UNPAIRED]
        return unpaired if any(graph.roles[n] == COMPUTE for graph, n in unpaired) else nodes

    def effect(self, pairing: Pairing) -> Effect:
        nodes = self.edited(pairing)
        sides = zip(pairing.graphs, self.priced)
        given = [*nodes, *((graph, node) for graph, priced in sides for node in sorted(priced))]
        return Effect(
            [op for graph, node in nodes if (op := graph.ops[node])],
            self.attributes,
            list(dict.fromkeys(graph.outputs[n][0] for graph, n in given if not graph.ops[n])),
            self.risk != Risk.RESULTS,
        )

    def charge(self, olds: Iterable[int], news: Iterable[int]) -> None:
        """Add these nodes to those whose costs the finding answers for."""
        self.priced[0].update(olds)
        self.priced[1].update(news)


def roots(drafts: Iterable[Draft]) -> list[Draft]:
    """Those that have no cause yet."""
    return [draft for draft in drafts if draft.cause is None]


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
