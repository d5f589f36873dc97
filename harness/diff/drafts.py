"""Findings in the making, and the words that they share."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Collection, Generic, Hashable, Iterable, Sequence, Tuple, TypeVar

from harness.diff.graph import VIEW, Graph, Pairing
from harness.diff.results import MAJOR
from harness.text import plural

T = TypeVar("T", bound=Hashable)
#: A node before, and its partner after.
Pair = Tuple[int, int]

# What a compiler adds to a name: a call's number, a temporary's, a pattern's own name.
_NAME_NOISE = re.compile(r"#\d+|__t\d+|_onnxtoonnxd_\d+|:InPlace")
_LONGEST_NAME = 80


@dataclass
class Site:
    """A place, as nodes."""

    olds: Sequence[int]
    news: Sequence[int]
    #: Left empty, the place is named after its first node.
    where: str = ""
    #: For a formula, the nodes in `after` that lie among its edits.
    around: Collection[int] = ()


@dataclass(eq=False)
class Draft:
    kind: str
    #: What the rewrite is, free of names and places. The finding's id is its digest.
    signature: object
    summary: str
    sites: list[Site]
    severity: str = MAJOR
    consequences: list[str] = field(default_factory=list)
    #: The nodes, before and after, whose costs this finding answers for.
    priced: tuple[set[int], set[int]] = field(default_factory=lambda: (set(), set()))
    #: For a move, what it changes first, such as "IPU". For an attribute change, their names.
    subjects: frozenset[str] = frozenset()
    #: The finding that this one follows from, and is listed under.
    cause: Draft | None = None

    def price(self, olds: Iterable[int], news: Iterable[int]) -> None:
        self.priced[0].update(olds)
        self.priced[1].update(news)


class Clusters(Generic[T]):
    """Union-find."""

    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def __contains__(self, item: T) -> bool:
        return item in self._parents

    def find(self, item: T) -> T:
        parents = self._parents
        parents.setdefault(item, item)
        while parents[item] != item:
            parents[item] = item = parents[parents[item]]
        return item

    def join(self, one: T, other: T) -> None:
        self._parents[self.find(other)] = self.find(one)

    def groups(self) -> list[list[T]]:
        groups: dict[T, list[T]] = {}
        for item in list(self._parents):
            groups.setdefault(self.find(item), []).append(item)
        return list(groups.values())


def each_alone(pairs: Iterable[Pair]) -> list[Site]:
    return [Site((old,), (new,)) for old, new in pairs]


def connected(pairing: Pairing, pairs: Sequence[Pair]) -> list[Site]:
    """One site for each run of these ops that dataflow joins."""
    clusters: Clusters[int] = Clusters()
    after = pairing.after
    for _, new in pairs:
        clusters.find(new)
    for _, new in pairs:
        for _, producer, output in after.inputs[new]:
            for node in (producer, after.origin(producer, output)[0]):
                if node in clusters:
                    clusters.join(node, new)
    return [Site([pairing.backward[new] for new in news], news) for news in clusters.groups()]


def type_counts(graph: Graph, nodes: Iterable[int], *, exact: bool = False) -> Counter[str]:
    ops = dict.fromkeys(filter(None, (graph.ops[node] for node in nodes)))
    return Counter(op.type if exact else op.base_type for op in ops)


def tally(counts: Counter[str], *, limit: int = 4, ones: bool = False) -> str:
    """Such as "24 MatMul, 16 Add and Mul"."""
    ranked = _ranked(counts)
    if len(ranked) > limit + 1:
        ranked[limit:] = [("other ops", sum(count for _, count in ranked[limit:]))]
    return listed([f"{count:,} {name}" if count > 1 or ones else name for name, count in ranked])


def some_ops(graph: Graph, nodes: Sequence[int]) -> str:
    """Such as "2 Add and Mul", or "110 ops (20 MatMul, 16 Add, ...)"."""
    types = type_counts(graph, nodes)
    if len(types) <= 3:
        return tally(types)
    work = type_counts(graph, [node for node in nodes if graph.roles[node] != VIEW]) or types
    leading = ", ".join(f"{count:,} {name}" for name, count in _ranked(work)[:2])
    return f"{plural(sum(types.values()), 'op')} ({leading}, ...)"


def _ranked(counts: Counter[str]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def listed(words: Sequence[str], limit: int | None = None) -> str:
    if limit is not None and len(words) > limit:
        words = [*words[:limit], f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def node_type(graph: Graph, node: int) -> str:
    op = graph.ops[node]
    return op.base_type if op else "tensor"


def plain_name(name: str) -> str:
    return clipped(_NAME_NOISE.sub("", name) or name, _LONGEST_NAME)


def clipped(text: str, length: int) -> str:
    """Both ends of a name tell more than its middle."""
    return text if len(text) <= length else f"{text[: length // 2]}...{text[3 - length // 2 :]}"


def value_name(graph: Graph, node: int, output: int | None = None) -> str:
    """What to call the value on an output. Names in a called graph are of some other call."""
    if output is None:
        output = next(iter(graph.facts[node].output_indices), 0)
    origin, output = graph.origin(node, output)
    op = graph.ops[origin]
    if op is not None and (op.calls or not op.outputs or graph.program.compiler == "torch"):
        return op_name(graph, origin)
    return plain_name(graph.tensor(origin, output).name)


def op_name(graph: Graph, node: int) -> str:
    op = graph.ops[node]
    if op is None:
        return plain_name(graph.names[node])
    if op.family in ("optimizer", "stash", "restore", "copy") and op.inputs:
        _, producer, output = graph.inputs[node][0]
        origin = graph.origin(producer, output)[0]
        if graph.ops[origin] is None:
            return plain_name(graph.names[origin])
        if op.family != "optimizer":
            return value_name(graph, producer, output)
    if op.scope:
        return clipped(f"{op.scope}/{op.base_type.rpartition('.')[2]}", _LONGEST_NAME)
    return plain_name(graph.names[node]) or op.type
