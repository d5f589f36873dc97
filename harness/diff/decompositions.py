"""Joins the rewrites that are one change of a decomposed op, such as another norm.

Two composites have some small ops in common by chance, and those cut one change into several
rewrites. So a rewrite of several ops is joined with the rewrites near it in the same module. Where
a dialect's ops are whole, two edits near each other stay two.
"""

from __future__ import annotations

from collections import deque
from typing import Hashable, Iterator, Tuple

from harness.diff.graph import COMPUTE, HUB_READERS, UNPAIRED, VIEW, Graph, Pairing
from harness.diff.rewrites import NEW, OLD, Rewrite
from harness.diff.union_find import UnionFind

#: OLD or NEW, and a node of that graph.
_Node = Tuple[int, int]

# One op in place of another is no composite.
_SEVERAL = 3
# How many unchanged ops may lie between two edits of one composite.
_GAP = 3
# A composite ends at these.
_LARGE = frozenset({"matmul", "convolution", "attention", "collective", "control"})
# A norm with its gradient and its recomputation has about 30 ops.
_SMALL_MODULE = 64


def join_decompositions(pairing: Pairing, rewrites: list[Rewrite]) -> list[Rewrite]:
    if not rewrites or not all(graph.program.dialect.decomposes for graph in pairing.graphs):
        return rewrites
    return _Joiner(pairing, rewrites).join()


class _Neighbours:
    """Which compute ops of one graph are near each other, within a module."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.modules: dict[str, int] = {}
        #: Each value's readers, past any views.
        self.readers: dict[int, list[int]] = {}
        self._namesakes: dict[Hashable, list[int]] = {}
        for node, op in enumerate(graph.ops):
            if op and graph.roles[node] < VIEW:
                self.modules[op.scope] = self.modules.get(op.scope, 0) + 1
                self._namesakes.setdefault(self._name(node), []).append(node)
                for origin in self.operands(node):
                    self.readers.setdefault(origin, []).append(node)
        self.parents = {
            scope[:end] for scope in self.modules for end, c in enumerate(scope) if c == "/"
        }

    def scope(self, node: int) -> str | None:
        op = self.graph.ops[node]
        return op.scope if op else None

    def is_leaf(self, scope: str) -> bool:
        """Whether the module is small and holds no other, so that all its edits are one change."""
        size = self.modules.get(scope, 0)
        return bool(scope) and scope not in self.parents and 0 < size <= _SMALL_MODULE

    def operands(self, node: int) -> list[int]:
        return [self.graph.origin(*edge[1:])[0] for edge in self.graph.inputs[node]]

    def twins(self, node: int) -> list[int]:
        """An op and its recomputation have one name."""
        alike = self._namesakes[self._name(node)]
        signatures = self.graph.signatures
        is_pair = (
            len(alike) == 2 and signatures[alike[0]].recomputed != signatures[alike[1]].recomputed
        )
        return alike if is_pair else []

    def neighbours(self, node: int) -> Iterator[int]:
        """A gradient may share nothing with its forward op but an operand."""
        operands = self.operands(node)
        near = [*operands, *self.twins(node)]
        for value in (node, *operands):
            readers = self.readers.get(value, ())
            near += readers if len(readers) <= HUB_READERS else ()
        for other in near:
            op = self.graph.ops[other]
            if op and op.scope == self.scope(node) and op.family not in _LARGE:
                yield other

    def _name(self, node: int) -> Hashable:
        op = self.graph.ops[node]
        return op and (op.scope, op.name.rpartition("/")[2])


class _Joiner:
    def __init__(self, pairing: Pairing, rewrites: list[Rewrite]) -> None:
        self.rewrites = rewrites
        self.sides = _Neighbours(pairing.before), _Neighbours(pairing.after)
        self.partners = pairing.forward, pairing.backward
        self.clusters: UnionFind[int] = UnionFind()
        #: For each rewrite, its compute ops, or else the ops that it rewires.
        self.edits = [self._edits(rewrite) for rewrite in rewrites]
        self.owners = {node: n for n, nodes in enumerate(self.edits) for node in nodes}
        self.small = [self._keeps_large_ops(rewrite) for rewrite in rewrites]

    def join(self) -> list[Rewrite]:
        for number in range(len(self.rewrites)):
            self.clusters.find(number)
        self._join_by_name()
        reached = self._spread()
        around: dict[int, set[int]] = {}
        for (side, node), number in reached.items():
            if side == NEW:
                around.setdefault(self.clusters.find(number), set()).add(node)
        joined = []
        for numbers in self.clusters.groups():
            parts = [self.rewrites[number] for number in numbers]
            rewrite = Rewrite(
                sorted(node for part in parts for node in part.removed),
                sorted(node for part in parts for node in part.added),
                [slot for part in parts for slot in part.slots],
                around=around.get(self.clusters.find(numbers[0]), set()),
            )
            is_several = len(parts) > 1 or bool(rewrite.around)
            rewrite.is_composite = is_several and self._keeps_large_ops(rewrite)
            joined.append(rewrite)
        return joined

    def _keeps_large_ops(self, rewrite: Rewrite) -> bool:
        """A product that is split, or a layer that is now recomputed, has a name of its own."""
        old, new = (
            sum(side.graph.signatures[node].traits.family in _LARGE for node in nodes)
            for side, nodes in zip(self.sides, (rewrite.removed, rewrite.added))
        )
        return old == new

    def _edits(self, rewrite: Rewrite) -> list[_Node]:
        nodes = [(OLD, node) for node in rewrite.removed] + [(NEW, node) for node in rewrite.added]
        nodes = nodes if any(map(self._computes, nodes)) else []
        nodes = nodes or [(NEW, slot.new_reader) for slot in rewrite.slots]
        return list(filter(self._computes, nodes))

    def _computes(self, node: _Node) -> bool:
        return self.sides[node[0]].graph.roles[node[1]] == COMPUTE

    def _is_unpaired(self, node: _Node) -> bool:
        return self.partners[node[0]][node[1]] == UNPAIRED

    def _join_by_name(self) -> None:
        leaves: dict[str, int] = {}
        for (side, node), number in self.owners.items():
            if not self._is_unpaired((side, node)):
                continue
            for twin in self.sides[side].twins(node):
                if self._is_unpaired((side, twin)):
                    self.clusters.join(number, self.owners[side, twin])
            scope = self.sides[side].scope(node) or ""
            if all(each.is_leaf(scope) for each in self.sides):
                self.clusters.join(leaves.setdefault(scope, number), number)

    def _spread(self) -> dict[_Node, int]:
        """Breadth first from all edits at once, so that each op is visited once or twice."""
        reached: dict[_Node, int] = {}
        waiting: deque[tuple[_Node, int]] = deque()

        def start(number: int) -> None:
            reached.update(dict.fromkeys(self.edits[number], number))
            waiting.extend((node, 0) for node in self.edits[number])

        for number, nodes in enumerate(self.edits):
            fresh = [self.sides[s].graph.signatures[n] for s, n in filter(self._is_unpaired, nodes)]
            if self.small[number] and sum(not each.recomputed for each in fresh) >= _SEVERAL:
                start(number)
        gaps: dict[_Node, int] = {}
        while waiting:
            here, gap = waiting.popleft()
            for node in self._near(here):
                if node in self.owners:
                    if not self.small[self.owners[node]]:
                        continue
                    self.clusters.join(reached[here], self.owners[node])
                    if node not in reached:
                        start(self.owners[node])
                elif gap < gaps.get(node, _GAP):
                    self.clusters.join(reached.setdefault(node, reached[here]), reached[here])
                    gaps[node] = gap
                    waiting.append((node, gap + 1))
        return reached

    def _near(self, here: _Node) -> Iterator[_Node]:
        """In either program. A paired op goes by its node in the second."""
        side, node = here
        partner = self.partners[side][node]
        for tag, start in (here, (1 - side, partner))[: 1 + (partner != UNPAIRED)]:
            for other in self.sides[tag].neighbours(start):
                new = self.partners[OLD][other] if tag == OLD else UNPAIRED
                yield (tag, other) if new == UNPAIRED else (NEW, new)
