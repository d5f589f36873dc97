"""Pair the compute ops of two programs that differ.

1. Seed: pair the ops whose wide surroundings are the same in both programs, and unique in each.
2. Grow: each pair votes for its operands and readers. The candidate with the most alike
   surroundings and the most votes goes first, so the pairing closes in on an edit from all sides
   before anything next to it is decided.
3. When growth stops, reach across unpaired ops; then break one tie between symmetric ops; then
   take a weaker seed. Growth goes on after each.
4. Refine: move or exchange partners wherever that makes more edges agree, and grow once more.
5. Prune the pairs that only look alike, such as an op and one of the parts it was split into.

Names only break ties, and keep the ops of two modules apart where ops are decomposed.
Each step costs a bounded amount for each edge.
"""

from __future__ import annotations

from collections import deque
from heapq import heappop, heappush
from typing import Iterator, List, Sequence, Tuple

from harness.diff.colouring import (
    COLUMNS,
    RADII,
    STRICTNESSES,
    ComputeGraph,
    shared_colours,
    unique_in_both,
)
from harness.diff.graph import UNPAIRED, Edge, Pairing
from harness.diff.module_map import ModuleMap
from harness.diff.prune_matches import prune_matches
from harness.diff.refine import Apart, refine

Rivals = Tuple[List[int], List[int]]

_SEED_COLUMNS = (RADII.index(4) + 1) * STRICTNESSES
_VOTE, _SEED = 2, -6
# The copy that recomputes an op takes over its readers, but is not that op.
_OTHER_PASS = 100
# How far to reach across unpaired ops: in edges, and in ops.
_REACH, _WINDOW = 6, 48


def pair_compute_ops(pairing: Pairing) -> None:
    before, after = ComputeGraph(pairing.before), ComputeGraph(pairing.after)
    _Matcher(pairing, before, after).run()
    # Composite ops are all made of the same few ops, so those of two modules can get crossed.
    if pairing.after.program.dialect.decomposes and (modules := ModuleMap(pairing)).are_crossed:
        pairing.clear()
        _Matcher(pairing, before, after, modules.differ).run()
    prune_matches(pairing, before, after)


class _Matcher:
    def __init__(
        self,
        pairing: Pairing,
        before: ComputeGraph,
        after: ComputeGraph,
        apart: Apart | None = None,
    ) -> None:
        self.pairing, self.before, self.after, self.apart = pairing, before, after, apart
        self.candidates: list[tuple[int, bool, int, int]] = []
        self.scores: dict[tuple[int, int], int] = {}
        #: Pairs that had unpaired neighbours on both sides.
        self.frontier: list[tuple[int, int]] = []
        self.ties: deque[Iterator[tuple[int, int]]] = deque()

    def run(self) -> None:
        pairing = self.pairing
        for old, new in unique_in_both(self.before, self.after, slice(1)):
            pairing.add(old, new)
        # An edit shifts the distances to it, so a narrower colour can be unique by accident.
        for old, new in unique_in_both(self.before, self.after, slice(1, _SEED_COLUMNS)):
            if pairing.is_free(old, new) and (old, new) not in self.scores:
                self._vote(old, new, _SEED)
        for old, new in pairing.pairs():
            self._spread(old, new)
        self._grow()
        olds = [node for node in self.before.nodes if pairing.forward[node] == UNPAIRED]
        news = [node for node in self.after.nodes if pairing.backward[node] == UNPAIRED]
        for old, new in self._weak_seeds(olds, news):
            self._add(old, new)
            self._grow()
        greedy = list(pairing.forward)
        refine(pairing, self.before, self.after, self.before.nodes, self.apart)
        # An op with a new partner has other neighbours to pair.
        for old, new in pairing.pairs():
            if new != greedy[old]:
                self._spread(old, new)
        self._grow()

    def _grow(self) -> None:
        pairing = self.pairing
        while self.candidates or self.frontier or self.ties:
            if self.candidates:
                old, new = heappop(self.candidates)[2:]
            elif self.frontier:
                frontier, self.frontier = self.frontier, []
                for old, new in frontier:
                    if not self._is_enclosed(old):
                        self._reach(old, new)
                continue
            else:
                old, new = next(self.ties[0], (UNPAIRED, UNPAIRED))
                if old == UNPAIRED:
                    self.ties.popleft()
                    continue
            if pairing.is_free(old, new):
                self._add(old, new)

    def _add(self, old: int, new: int) -> None:
        if not (self.apart and self.apart(old, new)) or self._is_unchanged(old, new):
            self.pairing.add(old, new)
            self._spread(old, new)

    def _is_unchanged(self, old: int, new: int) -> bool:
        """An op that only went to another module is the same op."""
        is_alike = self.before.signatures[old] is self.after.signatures[new]
        return is_alike and self.pairing.image(self.before.inputs[old]) == self.after.inputs[new]

    def _spread(self, old: int, new: int) -> None:
        forward, backward = self.pairing.forward, self.pairing.backward
        before, after = self.before, self.after
        stalled = False
        for old_edges, new_edges in (
            (before.inputs[old], after.inputs[new]),
            (before.readers[old], after.readers[new]),
        ):
            rivals: dict[tuple[int, int, int], Rivals] = {}
            for port, node, output in old_edges:
                if forward[node] == UNPAIRED:
                    rivals.setdefault((port, output, before.kinds[node]), ([], []))[0].append(node)
            if not rivals:
                continue
            for port, node, output in new_edges:
                if backward[node] == UNPAIRED:
                    stalled = True
                    if alike := rivals.get((port, output, after.kinds[node])):
                        alike[1].append(node)
            for olds, news in rivals.values():
                if len(olds) == 1 == len(news):
                    self._vote(olds[0], news[0], _VOTE)
                else:
                    self._offer(olds, news, _VOTE)
        if stalled:
            self.frontier.append((old, new))

    def _is_enclosed(self, old: int) -> bool:
        """Whether all its neighbours are paired, as most are by the time that growth stops."""
        forward = self.pairing.forward
        for _, node, _ in (*self.before.inputs[old], *self.before.readers[old]):
            if forward[node] == UNPAIRED:
                return False
        return True

    def _reach(self, old: int, new: int) -> None:
        for old_edges, new_edges in (
            (self.before.inputs, self.after.inputs),
            (self.before.readers, self.after.readers),
        ):
            olds = _unpaired_near(old, old_edges, self.pairing.forward)
            if olds:
                self._offer(olds, _unpaired_near(new, new_edges, self.pairing.backward), 0)

    def _offer(self, olds: list[int], news: list[int], vote: int) -> None:
        """Vote for the pairs that stand out among these rivals, and keep the rest for later."""
        if not olds or not news:
            return
        if len(olds) == 1 == len(news):
            if self.before.kinds[olds[0]] == self.after.kinds[news[0]]:
                self._vote(olds[0], news[0], vote)
            return
        self.ties.append(self._in_turn(olds, news))
        for column in range(COLUMNS):
            alike = self._alike(olds, news, column)
            for old_nodes, new_nodes in alike:
                if len(old_nodes) == 1 == len(new_nodes):
                    self._vote(old_nodes[0], new_nodes[0], vote)
            if alike:
                taken = [{node for rivals in alike for node in rivals[side]} for side in (0, 1)]
                olds = [node for node in olds if node not in taken[0]]
                news = [node for node in news if node not in taken[1]]
                if not olds or not news:
                    return

    def _vote(self, old: int, new: int, vote: int) -> None:
        score = self.scores.get((old, new))
        if score is None:
            score = shared_colours(self.before, self.after, old, new)
            was, now = self.before.signatures[old], self.after.signatures[new]
            score -= _OTHER_PASS * (
                was.backward != now.backward or was.recomputed != now.recomputed
            )
        score = self.scores[old, new] = score + vote
        renamed = self.before.graph.names[old] != self.after.graph.names[new]
        heappush(self.candidates, (-score, renamed, old, new))

    def _alike(self, olds: list[int], news: list[int], column: int) -> list[Rivals]:
        by_colour: dict[int, Rivals] = {}
        for node in olds:
            by_colour.setdefault(self.before.colours.item(node, column), ([], []))[0].append(node)
        for node in news:
            rivals = by_colour.get(self.after.colours.item(node, column))
            if rivals:
                rivals[1].append(node)
        return [rivals for rivals in by_colour.values() if rivals[1]]

    def _in_turn(
        self, olds: list[int], news: list[int], columns: int = COLUMNS
    ) -> Iterator[tuple[int, int]]:
        """Free pairs, the most alike first. Each is chosen only when it is asked for."""
        forward, backward = self.pairing.forward, self.pairing.backward
        for column in range(columns):
            olds = [node for node in olds if forward[node] == UNPAIRED]
            news = [node for node in news if backward[node] == UNPAIRED]
            if not olds or not news:
                return
            for old_nodes, new_nodes in sorted(
                self._alike(olds, news, column), key=lambda rivals: max(map(len, rivals))
            ):
                yield from self._namesakes(old_nodes, new_nodes)
                free = (node for node in new_nodes if backward[node] == UNPAIRED)
                for old in old_nodes:
                    if forward[old] == UNPAIRED and (new := next(free, None)) is not None:
                        yield old, new

    def _namesakes(self, olds: list[int], news: list[int]) -> Iterator[tuple[int, int]]:
        named = {
            (self.after.graph.names[node], self.after.kinds[node]): node for node in news[::-1]
        }
        for old in olds:
            new = named.get((self.before.graph.names[old], self.before.kinds[old]))
            if new is not None and self.pairing.is_free(old, new):
                yield old, new

    def _weak_seeds(self, olds: list[int], news: list[int]) -> Iterator[tuple[int, int]]:
        """Where nothing paired is near. A like op in a wholly other place is another op."""
        yield from self._in_turn(olds, news, COLUMNS - STRICTNESSES)
        pairing = self.pairing
        yield from self._in_turn(_ends(olds, self.before), _ends(news, self.after), COLUMNS - 1)
        given = _given(olds, self.before), _given(news, self.after)
        yield from self._in_turn(_unread(given[0], self.before), given[1], COLUMNS - 1)
        yield from self._in_turn(given[0], _unread(given[1], self.after), COLUMNS - 1)
        olds = [node for node in olds if _is_isolated(node, self.before, pairing.forward)]
        news = [node for node in news if _is_isolated(node, self.after, pairing.backward)]
        yield from self._namesakes(olds, news)
        yield from self._in_turn(olds, news)


def _ends(nodes: list[int], core: ComputeGraph) -> list[int]:
    """Nothing reads these, so with their one operand rewired they have no edge left."""
    return [node for node in _unread(nodes, core) if len(core.inputs[node]) == 1]


def _given(nodes: list[int], core: ComputeGraph) -> list[int]:
    """Weights and the like. One whose only reader was rewired has no edge left either."""
    return [node for node in nodes if not core.inputs[node]]


def _unread(nodes: list[int], core: ComputeGraph) -> list[int]:
    return [node for node in nodes if not core.readers[node]]


def _is_isolated(node: int, core: ComputeGraph, partners: list[int]) -> bool:
    edges = (*core.inputs[node], *core.readers[node])
    return all(partners[neighbour] == UNPAIRED for _, neighbour, _ in edges)


def _unpaired_near(start: int, edges: Sequence[Sequence[Edge]], partners: list[int]) -> list[int]:
    """The nearest first, and never through a paired node."""
    found: dict[int, None] = {}
    level = [start]
    for _ in range(_REACH):
        beyond = []
        for node in level:
            for _, neighbour, _ in edges[node]:
                if partners[neighbour] == UNPAIRED and neighbour not in found:
                    found[neighbour] = None
                    beyond.append(neighbour)
                    if len(found) >= _WINDOW:
                        return list(found)
        if not beyond:
            break
        level = beyond
    return list(found)
