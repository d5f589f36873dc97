"""Pair views, copies, stashes and restores, once the compute ops around them are paired."""

from __future__ import annotations

from difflib import SequenceMatcher
from functools import lru_cache, partial
from typing import Callable, Hashable, Iterable

from harness.diff.graph import TRANSPORT, UNPAIRED, VIEW, Graph, Pairing
from harness.diff.refine import refine

Key = Callable[[Graph, int], Hashable]

_KEYS: tuple[Key, ...] = (
    lambda graph, node: (graph.signatures[node].exact, graph.names[node]),
    lambda graph, node: graph.signatures[node].exact,
    lambda graph, node: graph.signatures[node].likeness,
    lambda graph, node: graph.kinds[node],
)


def pair_passthrough_ops(pairing: Pairing) -> None:
    """The surest evidence first: both ends of a route, then one end, then the value alone."""
    _pair_unchanged_routes(pairing)
    _pair_downwards(pairing, _KEYS[1:3], only_unique=True)
    _align_routes(pairing, same_value=True)
    _pair_downwards(pairing, _KEYS[:3])
    _pair_transports_of_a_value(pairing)
    _align_routes(pairing, same_value=False)
    _pair_downwards(pairing, _KEYS)
    _align_routes(pairing, same_value=False)
    _pair_dead_ends(pairing)
    _pair_results(pairing)
    refine(pairing, *pairing.graphs, pairing.before.passthroughs)


def _pair_unchanged_routes(pairing: Pairing) -> None:
    before, after = pairing.before, pairing.after
    forward, backward = pairing.forward, pairing.backward
    # A walk that fails marks its nodes, so that no long chain is walked twice.
    failed: set[tuple[int, int]] = set()
    readers = {r for node in before.passthroughs for _, r, _ in before.readers[node]}
    for reader in [node for node in sorted(readers) if forward[node] != UNPAIRED]:
        for (_, old, _), (_, new, _) in zip(before.inputs[reader], after.inputs[forward[reader]]):
            walked = []
            while (
                forward[old] == UNPAIRED == backward[new]
                and before.roles[old] >= VIEW <= after.roles[new]
                and before.signatures[old].likeness == after.signatures[new].likeness
                and (old, new) not in failed
            ):
                walked.append((old, new))
                old, new = before.inputs[old][0][1], after.inputs[new][0][1]
            if forward[old] != new:
                failed.update(walked)
                continue
            for old, new in walked:
                forward[old], backward[new] = new, old


def _pair_downwards(pairing: Pairing, keys: Iterable[Key], only_unique: bool = False) -> None:
    """Pair the pass-through ops that read from paired nodes."""
    before, after = pairing.before, pairing.after
    loose = _loose(pairing, before)
    waiting = sorted({edge[1] for node in loose for edge in before.inputs[node]})
    for old in waiting:
        new = pairing.forward[old]
        if new == UNPAIRED:
            continue
        olds, news = before.readers_of(old), after.readers_of(new)
        for key in keys:
            if not _may_pair(pairing, olds, news):
                break
            olds, news = _loose(pairing, before, olds), _loose(pairing, after, news)
            placed = partial(_placed, key, {before: old, after: new})
            _pair_alike(pairing, olds, news, placed, only_unique)


def _placed(key: Key, parents: dict[Graph, int], graph: Graph, node: int) -> Hashable:
    for port, at, output in graph.inputs[node]:
        if at == parents[graph]:
            return key(graph, node), port, output
    return None


def _pair_transports_of_a_value(pairing: Pairing) -> None:
    before, after = pairing.before, pairing.after
    olds = [n for n in _loose(pairing, before) if before.roles[n] == TRANSPORT]
    news = [n for n in _loose(pairing, after) if after.roles[n] == TRANSPORT]
    for key in _KEYS[2:]:

        def valued(graph: Graph, node: int, key: Key = key) -> Hashable:
            origin, output = graph.origin(node, 0)
            return key(graph, node), pairing.forward[origin] if graph is before else origin, output

        _pair_alike(pairing, olds, news, valued)


def _align_routes(pairing: Pairing, *, same_value: bool) -> None:
    """Pair the pass-through ops on the way to one operand of a paired op."""
    before, after = pairing.before, pairing.after
    readers = {r for node in _loose(pairing, before) for _, r, _ in before.readers[node]}
    for reader in sorted(readers, reverse=True):
        if pairing.forward[reader] == UNPAIRED:
            continue
        operands = {edge[0]: edge[1:] for edge in after.inputs[pairing.forward[reader]]}
        for port, old, output in before.inputs[reader]:
            if port not in operands or pairing.forward[old] != UNPAIRED:
                continue
            origin, output = before.origin(old, output)
            if same_value and (pairing.forward[origin], output) != after.origin(*operands[port]):
                continue
            routes = before.route(old), after.route(operands[port][0])
            for key in _KEYS[1:]:
                if not _may_pair(pairing, *routes):
                    break
                _align(pairing, *routes, key)


def _may_pair(pairing: Pairing, olds: list[int], news: list[int]) -> bool:
    """Whether both sides have an unpaired node of one kind, which every key asks for."""
    forward, backward = pairing.forward, pairing.backward
    was, now = pairing.before.kinds, pairing.after.kinds
    kinds = {was[node] for node in olds if forward[node] == UNPAIRED}
    return not kinds.isdisjoint([now[node] for node in news if backward[node] == UNPAIRED])


def _align(pairing: Pairing, olds: list[int], news: list[int], key: Key) -> None:
    """In order, and without crossing the pairs that the two routes have already."""
    forward, backward = pairing.forward, pairing.backward
    # A pair goes by its place in the new route, so that like routes have like keys.
    places = {node: ~place for place, node in enumerate(news)}
    old_keys = [
        key(pairing.before, node) if forward[node] == UNPAIRED else places.get(forward[node])
        for node in olds
    ]
    new_keys = [
        key(pairing.after, node) if backward[node] == UNPAIRED else places[node] for node in news
    ]
    for old_step, new_step in _common_steps(tuple(old_keys), tuple(new_keys)):
        pairing.add(olds[old_step], news[new_step])


@lru_cache(maxsize=256)
def _common_steps(olds: tuple[Hashable, ...], news: tuple[Hashable, ...]) -> list[tuple[int, int]]:
    """Cached, as every layer has the same few routes."""
    if set(olds).isdisjoint(news):
        return []
    blocks = SequenceMatcher(None, olds, news).get_matching_blocks()
    return [(old + step, new + step) for old, new, length in blocks for step in range(length)]


def _pair_dead_ends(pairing: Pairing) -> None:
    """Those that lead to no compute op are known only by the nearest paired node above them."""
    keys: dict[Graph, dict[int, Hashable]] = {}
    for graph in pairing.graphs:
        partners = pairing.partners(graph)
        unpaired = [node for node, partner in enumerate(partners) if partner == UNPAIRED]
        anchors: dict[int, int] = {}
        for node in unpaired:
            for _, above, _ in graph.inputs[node][:1]:
                image = above if graph is pairing.after else partners[above]
                anchors[node] = anchors.get(above, UNPAIRED) if partners[above] < 0 else image
        dead = keys[graph] = {}
        for node in reversed(unpaired):
            if graph.roles[node] >= VIEW and all(map(dead.__contains__, graph.readers_of(node))):
                dead[node] = (graph.signatures[node].exact, anchors[node])
    olds, news = list(keys[pairing.before]), list(keys[pairing.after])
    _pair_alike(pairing, olds, news, lambda graph, node: keys[graph][node])


def _pair_results(pairing: Pairing) -> None:
    """A view that nothing reads is a result. If it shows another value, that is no small change."""
    olds, news = (
        [n for n in _loose(pairing, graph) if graph.roles[n] == VIEW and not graph.readers[n]]
        for graph in pairing.graphs
    )
    _pair_alike(pairing, olds, news, _KEYS[0])
    _pair_alike(pairing, olds, news, _KEYS[1], only_unique=len(olds) != len(news))


def _loose(pairing: Pairing, graph: Graph, nodes: Iterable[int] | None = None) -> list[int]:
    """The unpaired pass-through ops, of all or among `nodes`."""
    roles, partners = graph.roles, pairing.partners(graph)
    nodes = graph.passthroughs if nodes is None else dict.fromkeys(nodes)
    return [node for node in nodes if partners[node] == UNPAIRED and roles[node] >= VIEW]


def _pair_alike(
    pairing: Pairing, olds: list[int], news: list[int], key: Key, only_unique: bool = False
) -> None:
    alike: dict[Hashable, tuple[list[int], list[int]]] = {}
    for node in olds:
        if pairing.forward[node] == UNPAIRED:
            alike.setdefault(key(pairing.before, node), ([], []))[0].append(node)
    for node in news if alike else ():
        if pairing.backward[node] == UNPAIRED:
            alike.setdefault(key(pairing.after, node), ([], []))[1].append(node)
    for old_nodes, new_nodes in alike.values():
        if not only_unique or len(old_nodes) == 1 == len(new_nodes):
            for old, new in zip(old_nodes, new_nodes):
                pairing.add(old, new)
