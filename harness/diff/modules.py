"""Which of PyTorch's modules in one program is which in the other."""

from __future__ import annotations

from collections import Counter

from harness.diff.graph import COMPUTE, Pairing


class Modules:
    """Learnt from a pairing, and not from the names, so a module may be renamed or renumbered."""

    def __init__(self, pairing: Pairing) -> None:
        self._before, self._after = (
            [op and op.scope for op in graph.ops] for graph in pairing.graphs
        )
        pairs = [pair for pair in pairing.pairs() if pairing.before.roles[pair[0]] == COMPUTE]
        votes = Counter((self._before[old], self._after[new]) for old, new in pairs)
        ranked = [scopes for scopes, _ in reversed(votes.most_common())]
        self._forward = dict(ranked)
        self._backward = {new: old for old, new in ranked}
        self.are_crossed = any(self.differ(*pair) for pair in pairs)

    def differ(self, old: int, new: int) -> bool:
        """One module may have become two, so only the word of both sides counts."""
        was, now = self._before[old], self._after[new]
        if not (was and now):
            return False
        return self._forward.get(was, now) != now and self._backward.get(now, was) != was
