"""Improve a pairing by local search: a greedy choice next to an edit is sometimes wrong."""

from __future__ import annotations

from collections import deque

from harness.diff.colours import Core
from harness.diff.graph import UNPAIRED, Pairing

# An op with more edges than this is well anchored, and dear to reconsider.
_DEGREE = 24
_EDGE, _LIKENESS, _PAIRED = 4, 3, 1


def mend(pairing: Pairing, before: Core, after: Core) -> None:
    """Every move raises the score, which is bounded by the number of nodes and edges."""
    mender = _Mender(pairing, before, after)
    waiting = deque(mender.troubled())
    while waiting:
        waiting.extend(mender.improve(waiting.popleft()))


class _Mender:
    def __init__(self, pairing: Pairing, before: Core, after: Core) -> None:
        self.pairing, self.before, self.after = pairing, before, after

    def troubled(self) -> list[int]:
        forward = self.pairing.forward
        found: dict[int, None] = {}
        for old in self.before.nodes:
            edges, new = self.before.inputs[old], forward[old]
            image = [(port, forward[node], output) for port, node, output in edges]
            if new == UNPAIRED or image != self.after.inputs[new]:
                found.update(dict.fromkeys([old, *(node for _, node, _ in edges)]))
        return list(found)

    def improve(self, old: int) -> list[int]:
        """Give `old` a better partner if there is one. Returns the nodes to look at again."""
        before, forward, backward = self.before, self.pairing.forward, self.pairing.backward
        if _degree(before, old) > _DEGREE:
            return []
        current = forward[old]
        best, best_gain = UNPAIRED, 0
        for new in self._alternatives(old):
            rival = backward[new]
            if rival != UNPAIRED and _degree(before, rival) > _DEGREE:
                continue
            score = self._score(old, rival)
            self._exchange(old, new, rival, current)
            gain = self._score(old, rival) - score
            self._exchange(old, current, rival, new)
            if gain > best_gain:
                best, best_gain = new, gain
        if best == UNPAIRED:
            return []
        rival = backward[best]
        self._exchange(old, best, rival, current)
        moved = [node for node in (old, rival) if node != UNPAIRED]
        return moved + [e[1] for n in moved for e in (*before.inputs[n], *before.readers[n])]

    def _alternatives(self, old: int) -> list[int]:
        before, after, forward = self.before, self.after, self.pairing.forward
        found: dict[int, None] = {}
        for edges, opposite in (
            (before.inputs[old], after.readers),
            (before.readers[old], after.inputs),
        ):
            for port, neighbour, _ in edges:
                image = forward[neighbour]
                if image != UNPAIRED and len(opposite[image]) <= _DEGREE:
                    found.update((node, None) for at, node, _ in opposite[image] if at == port)
        return [
            new
            for new in found
            if new != forward[old]
            and after.kinds[new] == before.kinds[old]
            and after.passes[new] == before.passes[old]
            and _degree(after, new) <= _DEGREE
        ]

    def _exchange(self, old: int, new: int, other_old: int, other_new: int) -> None:
        for one, other in ((old, new), (other_old, other_new)):
            if one != UNPAIRED:
                self.pairing.forward[one] = other
            if other != UNPAIRED:
                self.pairing.backward[other] = one

    def _score(self, *olds: int) -> int:
        """What these nodes and their edges add to the pairing's score."""
        before, after, forward = self.before, self.after, self.pairing.forward
        score = 0
        for old in olds:
            if old == UNPAIRED or (new := forward[old]) == UNPAIRED:
                continue
            alike = before.graph.facts[old].likeness == after.graph.facts[new].likeness
            score += _PAIRED + _LIKENESS * alike
            for port, node, output in before.inputs[old]:
                score += _EDGE * ((port, forward[node], output) in after.inputs[new])
            for port, node, output in before.readers[old]:
                if node not in olds and forward[node] != UNPAIRED:
                    score += _EDGE * ((port, new, output) in after.inputs[forward[node]])
        return score


def _degree(core: Core, node: int) -> int:
    return len(core.inputs[node]) + len(core.readers[node])
