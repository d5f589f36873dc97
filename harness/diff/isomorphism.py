"""Are two programs the same, but for names and order?

Colour refinement splits the nodes of both graphs into cells that no neighbourhood tells apart,
always working from the smaller half (Hopcroft), in O(E log V). Where symmetry leaves a choice, one
pair is fixed and refinement goes on from it alone; a wrong choice is undone. Hashes only guide the
search: the answer is yes only when `is_isomorphism` has checked every node and edge of the pairing.
"""

from __future__ import annotations

from collections import Counter
from typing import Hashable, Iterator

from harness.diff.graph import UNPAIRED, Graph, Pairing

# Steps that may be spent on wrong choices, for each node and in all. Only highly regular graphs
# make any. Past this they go to the approximate matcher, which can at worst report a difference.
_WASTE_PER_NODE, _WASTE = 20, 500_000


def find_isomorphism(before: Graph, after: Graph) -> Pairing | None:
    if len(before) != len(after) or Counter(before.signatures) != Counter(after.signatures):
        return None
    pairing = Pairing(before, after)
    pairing.forward, pairing.backward = list(range(len(before))), list(range(len(before)))
    # Symmetric ops that changed places should keep their names, for the schedule's sake.
    is_permuted = before.names != after.names and Counter(before.names) == Counter(after.names)
    if before.signatures == after.signatures and not is_permuted and is_isomorphism(pairing):
        return pairing
    partners = _Search(before, after).run()
    if partners is None:
        return None
    for old, new in enumerate(partners):
        pairing.add(old, new)
    return pairing if is_isomorphism(pairing) else None


def is_isomorphism(pairing: Pairing) -> bool:
    """Whether every node is paired with its equal, and every edge and group with its image."""
    before, after, forward = pairing.before, pairing.after, pairing.forward
    if UNPAIRED in forward or sorted(forward) != list(range(len(after))) or pairing.rewired():
        return False
    for old, new in enumerate(forward):
        if before.signatures[old] is not after.signatures[new]:
            return False
        if before.hidden(old) != after.hidden(new):
            return False
    return _groups(before, forward) == _groups(after, list(range(len(after))))


def _groups(graph: Graph, numbers: list[int]) -> Counter[Hashable]:
    members: dict[tuple[Hashable, Hashable], list[Hashable]] = {}
    for relation, entries in graph.groups.items():
        for node, part, group in entries:
            members.setdefault((relation, group), []).append((numbers[node], part))
    return Counter((relation, frozenset(group)) for (relation, _), group in members.items())


class _Search:
    """Vertices are the nodes and then the groups of `before`, followed by those of `after`."""

    def __init__(self, before: Graph, after: Graph) -> None:
        self.nodes = len(before)
        self.links: list[list[tuple[int, int]]] = []
        self.labels: list[int] = []
        self._words: dict[Hashable, int] = {}
        self._add(before)
        self.half = len(self.labels)
        self._add(after)
        namesakes = {after.names[node]: self.half + node for node in range(len(after))}
        self.namesakes = [namesakes.get(before.names[node], -1) for node in range(len(before))]
        # Each cell has a list for either side. Vertices know their position, for removal in O(1).
        self.cells: list[tuple[list[int], list[int]]] = []
        self.parents: list[int] = []
        self.cell_of = [0] * len(self.labels)
        self.position = [0] * len(self.labels)
        self.steps = 0

    def _add(self, graph: Graph) -> None:
        start, links, labels = len(self.labels), self.links, self.labels
        for node, (signature, edges) in enumerate(zip(graph.signatures, graph.inputs)):
            vertex, own = len(labels), []
            label = self._weight((signature.exact, graph.hidden(node)))
            for port, producer, output in edges:
                weight = hash((port, output))
                own.append((start + producer, weight))
                links[start + producer].append((vertex, ~weight))
                label = hash((label, weight, labels[start + producer]))
            links.append(own)
            labels.append(label)
        for relation, entries in graph.groups.items():
            vertices: dict[Hashable, int] = {}
            for node, part, group in entries:
                if group not in vertices:
                    vertices[group] = len(labels)
                    links.append([])
                    labels.append(self._weight(relation))
                weight = self._weight((relation, part))
                links[vertices[group]].append((start + node, weight))
                links[start + node].append((vertices[group], ~weight))

    def _weight(self, word: Hashable) -> int:
        return self._words.setdefault(word, hash((len(self._words),)))

    def run(self) -> list[int] | None:
        by_label: dict[int, int] = {}
        for vertex, label in enumerate(self.labels):
            if label not in by_label:
                by_label[label] = self._new_cell(-1)
            self._put(vertex, by_label[label])
        if any(len(old) != len(new) for old, new in self.cells):
            return None
        if not self._refine(dict.fromkeys(range(len(self.cells)))) or not self._choose():
            return None
        return [self.cells[self.cell_of[node]][1][0] - self.half for node in range(self.nodes)]

    def _choose(self) -> bool:
        choices: list[tuple[int, int, Iterator[int]]] = []
        allowance = _WASTE + _WASTE_PER_NODE * self.nodes
        node = 0
        while node < self.nodes:
            if len(self.cells[self.cell_of[node]][0]) > 1:
                choices.append((node, len(self.cells), self._candidates(node)))
                while True:
                    if not choices or allowance < 0:
                        return False
                    node, cells, candidates = choices[-1]
                    allowance -= len(self.cells) - cells
                    self._undo(cells)
                    partner = next(candidates, None)
                    if partner is None:
                        choices.pop()
                        continue
                    self.steps = 0
                    if self._refine({self._split(self.cell_of[node], [node, partner]): None}):
                        break
                    allowance -= self.steps
            node += 1
        return True

    def _candidates(self, node: int) -> Iterator[int]:
        cell = self.cell_of[node]
        likely = (self.namesakes[node], self.half + node, self.cells[cell][1][-1])
        first = next(v for v in likely if v >= 0 and self.cell_of[v] == cell)
        yield first
        yield from (vertex for vertex in self.cells[cell][1][:] if vertex != first)

    def _refine(self, waiting: dict[int, None]) -> bool:
        """False when some cell comes to hold more of one side than of the other."""
        cells, cell_of, links = self.cells, self.cell_of, self.links
        while waiting:
            sums: dict[int, int] = {}
            for side in cells[waiting.popitem()[0]]:
                for vertex in side:
                    for neighbour, weight in links[vertex]:
                        sums[neighbour] = sums.get(neighbour, 0) + weight
            self.steps += len(sums) + 1
            touched: dict[int, dict[int, list[int]]] = {}
            for vertex, total in sums.items():
                touched.setdefault(cell_of[vertex], {}).setdefault(total, []).append(vertex)
            for cell, by_sum in touched.items():
                parts = sorted(by_sum.values(), key=len)
                if sum(map(len, parts)) == 2 * len(cells[cell][0]):
                    parts.pop()
                if not parts:
                    continue
                fresh = [self._split(cell, part) for part in parts]
                if any(len(cells[part][0]) != len(cells[part][1]) for part in fresh):
                    return False
                if cell not in waiting:
                    fresh.append(cell)
                    fresh.remove(max(fresh, key=lambda part: len(cells[part][0])))
                waiting.update(dict.fromkeys(fresh))
        return True

    def _new_cell(self, parent: int) -> int:
        self.cells.append(([], []))
        self.parents.append(parent)
        return len(self.cells) - 1

    def _put(self, vertex: int, cell: int) -> None:
        side = self.cells[cell][vertex >= self.half]
        self.cell_of[vertex], self.position[vertex] = cell, len(side)
        side.append(vertex)

    def _split(self, cell: int, vertices: list[int]) -> int:
        fresh = self._new_cell(cell)
        for vertex in vertices:
            side = self.cells[cell][vertex >= self.half]
            last = side.pop()
            if last != vertex:
                side[self.position[vertex]] = last
                self.position[last] = self.position[vertex]
            self._put(vertex, fresh)
        return fresh

    def _undo(self, cells: int) -> None:
        while len(self.cells) > cells:
            old, new = self.cells.pop()
            parent = self.parents.pop()
            for vertex in old + new:
                self._put(vertex, parent)
