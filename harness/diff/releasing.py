"""Undo the pairs that would tell a worse story than no pair."""

from __future__ import annotations

from collections import Counter
from typing import Hashable, Sequence

from harness.diff.colours import Core
from harness.diff.facts import Facts, overload, significant
from harness.diff.graph import COMPUTE, SOURCE, UNPAIRED, Edge, Graph, Pairing
from harness.ir.families import family

# The small change that any formula is made of.
_COMMON = frozenset({"other", "cast"})
# How many inserted or removed ops an edge may pass and still be the same edge.
_BRIDGE = 3
_WIDEST = 32


def release_false_pairs(pairing: Pairing, before: Core, after: Core) -> None:
    _release_shards(pairing, before, after)
    _release_shards(pairing.reversed(), after, before)
    _slide_to_ends(pairing, before, after)
    _slide_to_ends(pairing.reversed(), after, before)
    _Islands(pairing, before, after).release()
    _release_strangers(pairing, before, after)


def _release_shards(pairing: Pairing, whole: Core, split: Core) -> None:
    """A MatMul that became three, each a third of its size, is none of the three."""
    spare = Counter(
        (split.kinds[node], _sizes(split.graph, node))
        for node in split.nodes
        if pairing.backward[node] == UNPAIRED
    )
    kinds = {kind for kind, _ in spare}
    shrunk: dict[tuple[int, tuple[int, ...]], list[tuple[int, int]]] = {}
    for old, new in pairing.pairs():
        if split.kinds[new] in kinds and whole.graph.roles[old] == COMPUTE:
            was, now = _sizes(whole.graph, old), _sizes(split.graph, new)
            if was != now:
                shrunk.setdefault((split.kinds[new], now), []).append((old, new))
    for key, pairs in shrunk.items():
        parts, left_over = divmod(len(pairs) + spare[key], len(pairs))
        for old, new in pairs if parts > 1 and not left_over else ():
            sizes = zip(_sizes(whole.graph, old), _sizes(split.graph, new))
            if all(was in (now, now * parts) for was, now in sizes):
                pairing.remove(old, new)


def _slide_to_ends(pairing: Pairing, before: Core, after: Core) -> None:
    """With a Sum put before a last Sum, the old is the second, though the first has its edge."""
    for old, new in pairing.pairs():
        facts = before.graph.facts[old]
        if facts is not after.graph.facts[new] and before.inputs[old] and not before.readers[old]:
            for _, reader, _ in after.readers[new]:
                if after.graph.facts[reader] is facts and pairing.backward[reader] == UNPAIRED:
                    pairing.remove(old, new)
                    pairing.add(old, reader)
                    break


class _Islands:
    """Two formulas both multiply and add, yet the Mul of one is not the Mul of the other.

    An island has none of its old readers, and two more signs of being another op: it differs
    itself, no plain edit accounts for its operands, or none accounts for its readers.
    """

    def __init__(self, pairing: Pairing, before: Core, after: Core) -> None:
        self.pairing, self.before, self.after = pairing, before, after

    def release(self) -> None:
        before, forward = self.before, self.pairing.forward
        waiting = list(before.nodes)
        while waiting:
            old = waiting.pop()
            if forward[old] != UNPAIRED and self._is_island(old, forward[old]):
                self.pairing.remove(old, forward[old])
                waiting += [node for _, node, _ in (*before.inputs[old], *before.readers[old])]

    def _is_island(self, old: int, new: int) -> bool:
        before, after = self.before, self.after
        was, now = before.graph.facts[old], after.graph.facts[new]
        if not before.inputs[old] or family(was.type) not in _COMMON:
            return False
        readers = {self.pairing.forward[node] for _, node, _ in before.readers[old]}
        new_readers = {node for _, node, _ in after.readers[new]}
        if not (readers and new_readers and readers.isdisjoint(new_readers)):
            return False
        olds, news = before.inputs[old], after.inputs[new]
        signs = (
            len(olds) != len(news) or _formula(was) != _formula(now),
            not all(self._is_bridged(one[1], other[1]) for one, other in zip(olds, news)),
            not self._is_read_alike(old, new),
        )
        return sum(signs) >= 2

    def _is_read_alike(self, old: int, new: int) -> bool:
        forward, backward = self.pairing.forward, self.pairing.backward
        olds = _paired_near(old, self.before.readers, forward)
        news = _paired_near(new, self.after.readers, backward)
        return _meet({forward[node]: gap for node, gap in olds.items()}, news)

    def _is_bridged(self, old: int, new: int) -> bool:
        forward, backward = self.pairing.forward, self.pairing.backward
        if forward[old] == new:
            return True
        olds, news = (
            {node: 0}
            if partners[node] != UNPAIRED
            else _paired_near(node, core.inputs, partners, 1)
            for node, core, partners in ((old, self.before, forward), (new, self.after, backward))
        )
        return _meet({forward[node]: gap for node, gap in olds.items()}, news)


def _formula(facts: Facts) -> Hashable:
    return overload(facts.type), facts.backward, significant(facts.attributes)


def _paired_near(
    start: int, edges: Sequence[Sequence[Edge]], partners: list[int], gap: int = 0
) -> dict[int, int]:
    """The paired nodes beyond `start`, and how many unpaired ones lie on the way to each."""
    found: dict[int, int] = {}
    level = [start]
    while level and gap <= _BRIDGE:
        beyond = [node for near in level[:_WIDEST] for _, node, _ in edges[near][:_WIDEST]]
        for node in beyond:
            if partners[node] != UNPAIRED:
                found.setdefault(node, gap)
        level, gap = [node for node in beyond if partners[node] == UNPAIRED], gap + 1
    return found


def _meet(olds: dict[int, int], news: dict[int, int]) -> bool:
    """Whether a plain edit accounts for the gaps: ops came, or ops went, or one replaced one."""
    gaps = ((gap, news[node]) for node, gap in olds.items() if node in news)
    return any(0 in pair or pair == (1, 1) for pair in gaps)


def _release_strangers(pairing: Pairing, before: Core, after: Core) -> None:
    """Weights and inputs are known by their readers. Unlike ones with none in common are two."""
    forward = pairing.forward
    for old, new in pairing.pairs():
        if before.graph.roles[old] != SOURCE or before.graph.facts[old] is after.graph.facts[new]:
            continue
        readers = {forward[reader] for _, reader, _ in before.readers[old]}
        if readers and readers.isdisjoint(reader for _, reader, _ in after.readers[new]):
            pairing.remove(old, new)


def _sizes(graph: Graph, node: int) -> tuple[int, ...]:
    op = graph.ops[node]
    return tuple([tensor.elements for tensor in op.inputs]) if op else ()
