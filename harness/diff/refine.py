"""Improve a pairing by local search: a greedy choice next to an edit is sometimes wrong.

A move exchanges the partners of two nodes. Two like branches can be crossed along their whole
length, where no single exchange gains, so a move runs on along both and keeps its best prefix
(Kernighan and Lin).
"""

from __future__ import annotations

from collections import deque
from typing import Callable, Iterable, Iterator, Sequence

from harness.diff.graph import UNPAIRED, Edge, Pairing, Wiring

#: Whether two nodes, before and after, are known not to be the same op.
Apart = Callable[[int, int], bool]

# An op with more edges than this is well anchored, and dear to reconsider.
_DEGREE = 24
_LONGEST_MOVE = 24
# Swapped operands keep their edges, on other ports, so they are one edit where rewiring is two.
_EDGE, _OTHER_PORT, _LIKENESS, _ARITY, _EXACT, _PAIRED = 8, 3, 7, 6, 1, 2


def refine(
    pairing: Pairing,
    before: Wiring,
    after: Wiring,
    movable: Iterable[int],
    apart: Apart | None = None,
) -> None:
    """Changes the partners of `movable` nodes, in place, while that raises the pairing's score.

    It ends, as the score is bounded by the number of nodes and edges.
    """
    refiner = _Refiner(pairing, before, after, set(movable), apart)
    waiting = deque(refiner.imperfect())
    first = list(pairing.forward)
    while waiting:
        waiting.extend(refiner.improve(waiting.popleft()))
    # The loser of an exchange is handed the winner's old partner, with which it may share no edge.
    for old, new in enumerate(pairing.forward):
        if first[old] != new != UNPAIRED and not refiner.edge_score(old):
            pairing.remove(old, new)


class _Refiner:
    def __init__(
        self,
        pairing: Pairing,
        before: Wiring,
        after: Wiring,
        movable: set[int],
        apart: Apart | None,
    ) -> None:
        self.forward, self.backward = pairing.forward, pairing.backward
        self.before, self.after, self.apart = before, after, apart
        self.movable = {node for node in movable if _degree(before, node) <= _DEGREE}

    def imperfect(self) -> list[int]:
        forward, found = self.forward, set()
        signatures, new_inputs = self.after.signatures, self.after.inputs
        nodes = zip(forward, self.before.signatures, self.before.inputs)
        for old, (new, signature, edges) in enumerate(nodes):
            if new == UNPAIRED or signature is not signatures[new]:
                found.add(old)
            images = iter(new_inputs[new] if new != UNPAIRED else ())
            for port, node, output in edges:
                if (port, forward[node], output) != next(images, None):
                    found.update((old, node))
        return sorted(found & self.movable)

    def improve(self, old: int) -> list[int]:
        """Give `old` a better partner if there is one. Returns the nodes to look at again."""
        if old not in self.movable:
            return []
        for new in self._alternatives(old):
            if moved := self._move(old, new):
                edges = (self.before.inputs, self.before.readers)
                return moved + [edge[1] for node in moved for of in edges for edge in of[node]]
        return []

    def _alternatives(self, old: int) -> dict[int, None]:
        """The nodes that would restore one of its edges, and those that would do as well."""
        before, after = self.before, self.after
        found: dict[int, None] = {}
        for edges, opposite in (
            (before.inputs[old], after.readers),
            (before.readers[old], after.inputs),
        ):
            for port, neighbour, _ in edges:
                image = self.forward[neighbour]
                if image != UNPAIRED and len(opposite[image]) <= _DEGREE:
                    for at, new, _ in opposite[image]:
                        if at == port and self._may_take(old, new):
                            found[new] = None
        return found

    def _may_take(self, old: int, new: int) -> bool:
        was, now = self.before.signatures[old], self.after.signatures[new]
        return (
            was.kind == now.kind
            and self.backward[new] != old
            and (was.backward, was.recomputed) == (now.backward, now.recomputed)
            and (self.backward[new] == UNPAIRED or self.backward[new] in self.movable)
            and _degree(self.after, new) <= _DEGREE
            and not (self.apart and self.apart(old, new))
        )

    def _move(self, start: int, partner: int) -> list[int]:
        """The nodes that it moved: none, unless the score rose."""
        done: list[tuple[int, int, int, int]] = []
        waiting, fixed = deque([(start, partner)]), {UNPAIRED}
        gain = best_gain = best_length = 0
        while waiting and len(done) < _LONGEST_MOVE:
            old, new = waiting.popleft()
            rival, current = self.backward[new], self.forward[old]
            if old in fixed or (rival != UNPAIRED and rival in fixed) or rival == old:
                continue
            gain -= self._score(old, rival)
            self._exchange(old, new, rival, current)
            gain += self._score(old, rival)
            done.append((old, current, rival, new))
            fixed.update((old, rival))
            if gain > best_gain:
                best_gain, best_length = gain, len(done)
            elif gain < best_gain - 4 * _EDGE:
                break
            waiting.extend(self._following(old, new))
        for step in reversed(done[best_length:]):
            self._exchange(*step)
        return [node for step in done[:best_length] for node in step[::2] if node != UNPAIRED]

    def _following(self, old: int, new: int) -> Iterator[tuple[int, int]]:
        """The neighbours that have to follow, for the edges of this pair to agree."""
        for olds, news in (
            (self.before.inputs[old], self.after.inputs[new]),
            (self.before.readers[old], self.after.readers[new]),
        ):
            images = {self.forward[node] for _, node, _ in olds}
            free = [edge for edge in news if edge[1] not in images]
            near = {node for _, node, _ in news}
            for port, node, _ in olds if free else ():
                if node in self.movable and self.forward[node] not in near:
                    for edge in free:
                        if edge[0] == port and self._may_take(node, edge[1]):
                            free.remove(edge)
                            yield node, edge[1]
                            break

    def _exchange(self, old: int, new: int, other_old: int, other_new: int) -> None:
        for one, other in ((old, new), (other_old, other_new)):
            if one != UNPAIRED:
                self.forward[one] = other
            if other != UNPAIRED:
                self.backward[other] = one

    def _score(self, *olds: int) -> int:
        """What these nodes and their edges add to the pairing's score."""
        before, after, forward = self.before, self.after, self.forward
        score = 0
        for old in olds:
            if old == UNPAIRED or (new := forward[old]) == UNPAIRED:
                continue
            was, now = before.signatures[old], after.signatures[new]
            score += _PAIRED + _LIKENESS * (was.likeness == now.likeness) + _EXACT * (was is now)
            score += _ARITY * (len(before.inputs[old]) == len(after.inputs[new]))
            score += self.edge_score(old, olds)
        return score

    def edge_score(self, old: int, counted: Sequence[int] = ()) -> int:
        """An edge to a `counted` reader is left to that reader."""
        forward, new, score = self.forward, self.forward[old], 0
        for port, node, output in self.before.inputs[old]:
            score += _agreement(port, forward[node], output, self.after.inputs[new])
        for port, node, output in self.before.readers[old]:
            if node not in counted:
                score += _agreement(port, forward[node], output, self.after.readers[new])
        return score


def _agreement(port: int, neighbour: int, output: int, edges: Sequence[Edge]) -> int:
    if (port, neighbour, output) in edges:
        return _EDGE
    return _OTHER_PORT * any(edge[1] == neighbour for edge in edges)


def _degree(wiring: Wiring, node: int) -> int:
    return len(wiring.inputs[node]) + len(wiring.readers[node])
