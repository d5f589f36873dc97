"""Removes from a pairing the pairs of ops that only look alike, as they would blur a finding."""

from __future__ import annotations

from collections import Counter
from typing import Hashable, Sequence

from harness.diff.colouring import ComputeGraph
from harness.diff.graph import COMPUTE, SOURCE, UNPAIRED, Edge, Graph, Pairing
from harness.diff.signatures import Signature

# The families of the small ops that composites are made of.
_COMMON = frozenset({"other", "cast"})
# How many inserted or removed ops an edge may pass and still be the same edge.
_BRIDGE = 3
_WIDEST = 32


def prune_matches(pairing: Pairing, before: ComputeGraph, after: ComputeGraph) -> None:
    _unpair_split_ops(pairing, before, after)
    _unpair_split_ops(pairing.reversed(), after, before)
    _prefer_same_op(pairing, before, after)
    _prefer_same_op(pairing.reversed(), after, before)
    _ChancePairs(pairing, before, after).unpair()
    _unpair_unrelated_sources(pairing, before, after)


def _unpair_split_ops(pairing: Pairing, whole: ComputeGraph, split: ComputeGraph) -> None:
    """Unpairs an op from one of the equal parts that it was split into."""
    spare = Counter(
        (split.kinds[node], _sizes(split.graph, node))
        for node in split.nodes
        if pairing.backward[node] == UNPAIRED
    )
    kinds = {kind for kind, _ in spare}
    shrunk: dict[tuple[int, tuple[int, ...]], list[tuple[int, int]]] = {}
    for old in whole.nodes if kinds else ():
        new = pairing.forward[old]
        if whole.kinds[old] in kinds and new != UNPAIRED and whole.graph.roles[old] == COMPUTE:
            was, now = _sizes(whole.graph, old), _sizes(split.graph, new)
            if was != now:
                shrunk.setdefault((split.kinds[new], now), []).append((old, new))
    for key, pairs in shrunk.items():
        parts, left_over = divmod(len(pairs) + spare[key], len(pairs))
        for old, new in pairs if parts > 1 and not left_over else ():
            sizes = zip(_sizes(whole.graph, old), _sizes(split.graph, new))
            if all(was in (now, now * parts) for was, now in sizes):
                pairing.remove(old, new)


def _prefer_same_op(pairing: Pairing, before: ComputeGraph, after: ComputeGraph) -> None:
    """Where an op is paired with a like one that was inserted next to it, pairs it with itself."""
    signatures = after.signatures
    for old in before.nodes:
        new, signature = pairing.forward[old], before.signatures[old]
        if new == UNPAIRED or signature is signatures[new] or not before.inputs[old]:
            continue
        image = pairing.image(before.inputs[old])
        near = [node for _, node, _ in after.inputs[new] if after.inputs[node] == image]
        near += [] if before.readers[old] else [node for _, node, _ in after.readers[new]]
        for other in near:
            if signatures[other] is signature and pairing.backward[other] == UNPAIRED:
                pairing.remove(old, new)
                pairing.add(old, other)
                break


class _ChancePairs:
    """Unpairs small ops that two different composites have in common by chance.

    Such an op has none of its old readers, and two more signs of being another op: it differs
    itself, no plain edit accounts for its operands, or none accounts for its readers.
    """

    def __init__(self, pairing: Pairing, before: ComputeGraph, after: ComputeGraph) -> None:
        self.pairing, self.before, self.after = pairing, before, after

    def unpair(self) -> None:
        before, forward = self.before, self.pairing.forward
        waiting = [node for node in before.nodes if before.inputs[node]]
        while waiting:
            old = waiting.pop()
            if forward[old] != UNPAIRED and self._is_chance(old, forward[old]):
                self.pairing.remove(old, forward[old])
                waiting += [node for _, node, _ in (*before.inputs[old], *before.readers[old])]

    def _is_chance(self, old: int, new: int) -> bool:
        before, after = self.before, self.after
        was, now = before.signatures[old], after.signatures[new]
        if not before.inputs[old] or was.traits.family not in _COMMON:
            return False
        readers = {self.pairing.forward[node] for _, node, _ in before.readers[old]}
        new_readers = {node for _, node, _ in after.readers[new]}
        if not (readers and new_readers and readers.isdisjoint(new_readers)):
            return False
        olds, news = before.inputs[old], after.inputs[new]
        signs = (
            len(olds) != len(news) or _composite(was) != _composite(now),
            not all(self._is_bridged(one[1], other[1]) for one, other in zip(olds, news)),
            not self._is_read_alike(old, new),
        )
        return sum(signs) >= 2

    def _is_read_alike(self, old: int, new: int) -> bool:
        forward, backward = self.pairing.forward, self.pairing.backward
        olds = _paired_near(old, self.before.readers, forward)
        news = _paired_near(new, self.after.readers, backward)
        return _is_plain_edit({forward[node]: gap for node, gap in olds.items()}, news)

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
        return _is_plain_edit({forward[node]: gap for node, gap in olds.items()}, news)


def _composite(signature: Signature) -> Hashable:
    return signature.traits.overload, signature.backward, signature.significant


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


def _is_plain_edit(olds: dict[int, int], news: dict[int, int]) -> bool:
    """Whether a plain edit accounts for the gaps: ops came, or ops went, or one replaced one."""
    gaps = ((gap, news[node]) for node, gap in olds.items() if node in news)
    return any(0 in pair or pair == (1, 1) for pair in gaps)


def _unpair_unrelated_sources(pairing: Pairing, before: ComputeGraph, after: ComputeGraph) -> None:
    """Unpairs weights and inputs that differ, and have no reader in common."""
    forward = pairing.forward
    for old in [node for node in before.nodes if before.graph.roles[node] == SOURCE]:
        new = forward[old]
        if new == UNPAIRED or before.signatures[old] is after.signatures[new]:
            continue
        readers = {forward[reader] for _, reader, _ in before.readers[old]}
        if readers and readers.isdisjoint(reader for _, reader, _ in after.readers[new]):
            pairing.remove(old, new)


def _sizes(graph: Graph, node: int) -> tuple[int, ...]:
    op = graph.ops[node]
    return tuple([tensor.elements for tensor in op.inputs]) if op else ()
