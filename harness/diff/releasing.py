"""Undo the pairs that would tell a worse story than no pair."""

from __future__ import annotations

from collections import Counter
from typing import Hashable

from harness.diff.colours import Core
from harness.diff.graph import COMPUTE, SOURCE, UNPAIRED, Graph, Pairing


def release_false_pairs(pairing: Pairing, before: Core, after: Core) -> None:
    _release_shards(pairing, before, after)
    _release_shards(pairing.reversed(), after, before)
    _release_strangers(pairing, before, after)


def _release_shards(pairing: Pairing, whole: Core, split: Core) -> None:
    """A MatMul that became three, each a third of its size, is none of the three."""
    shrunk: dict[Hashable, list[tuple[int, int]]] = {}
    for old, new in pairing.pairs():
        was, now = _sizes(whole.graph, old), _sizes(split.graph, new)
        if was != now and whole.graph.roles[old] == COMPUTE:
            shrunk.setdefault((split.kinds[new], now), []).append((old, new))
    if not shrunk:
        return
    spare = Counter(
        (split.kinds[node], _sizes(split.graph, node))
        for node in split.nodes
        if pairing.backward[node] == UNPAIRED
    )
    for key, pairs in shrunk.items():
        parts, left_over = divmod(len(pairs) + spare[key], len(pairs))
        for old, new in pairs if parts > 1 and not left_over else ():
            sizes = zip(_sizes(whole.graph, old), _sizes(split.graph, new))
            if all(was in (now, now * parts) for was, now in sizes):
                pairing.remove(old, new)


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
