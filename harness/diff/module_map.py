"""Which module holds which, and which module of one program corresponds to which of the other."""

from __future__ import annotations

from collections import Counter

from harness.diff.graph import COMPUTE, Pairing


def is_within(scope: str, outer: str) -> bool:
    return not outer or f"{scope}/".startswith(f"{outer}/")


def enclosing(scope: str) -> list[str]:
    """The model, each module on the way, and this one."""
    parts = scope.split("/") if scope else []
    return ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]


class ModuleMap:
    """Maps each module to the one that most of its ops are paired into, so names may differ."""

    def __init__(self, pairing: Pairing) -> None:
        self._before, self._after = (
            [op and op.scope for op in graph.ops] for graph in pairing.graphs
        )
        pairs = [pair for pair in pairing.pairs() if pairing.before.roles[pair[0]] == COMPUTE]
        votes = Counter((self._before[old], self._after[new]) for old, new in pairs)
        ranked = [scopes for scopes, _ in reversed(votes.most_common())]
        self._forward = dict(ranked)
        self._backward = {new: old for old, new in ranked}
        #: Whether any pair joins modules that do not correspond.
        self.are_crossed = any(self.differ(*pair) for pair in pairs)

    def differ(self, old: int, new: int) -> bool:
        """Whether two nodes are in modules that correspond in neither direction.

        Either direction will do, as one module may have become two.
        """
        was, now = self._before[old], self._after[new]
        if not (was and now):
            return False
        return self._forward.get(was, now) != now and self._backward.get(now, was) != was
