"""The compute ops of a program, and how alike the surroundings of any two of them are."""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np

from harness.diff.graph import VIEW, Edge, Graph

#: A colour is a hash of all that lies within so many edges of a node (Weisfeiler and Leman).
RADII = (32, 16, 8, 4, 2, 1, 0)
#: Each radius is coloured three times: by every fact and route, by likeness, and by kind alone.
STRICTNESSES = 3
COLUMNS = len(RADII) * STRICTNESSES

# A mask or a learning rate is read all over a model, and would tell each reader of every change.
_HUB_READERS = 12


class ComputeGraph:
    """A graph without its pass-through ops: each op reads from the op that made the value."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.kinds = [each.kind for each in graph.signatures]
        self.passes = [(each.backward, each.recomputed) for each in graph.signatures]
        self.nodes: list[int] = []
        self.inputs: list[Sequence[Edge]] = [()] * len(graph)
        #: The operand number at the reader, the reader, and which output it reads.
        self.readers: list[list[Edge]] = [[] for _ in graph.ops]
        origins, roles = graph.origins, graph.roles
        exact = [each.exact for each in graph.signatures]
        routes = [0] * len(graph)
        edges: list[int] = []
        for node, inputs in enumerate(graph.inputs):
            if roles[node] >= VIEW:
                route = routes[node] = hash((routes[inputs[0][1]], exact[node])) >> 24
                exact[origins[node][0]] += route  # type: ignore[index]
                continue
            self.nodes.append(node)
            own = self.inputs[node] = []
            for port, passthrough, carried in inputs:
                producer, output = origins[passthrough] or (passthrough, carried)
                own.append((port, producer, output))
                self.readers[producer].append((port, node, output))
                edges += (producer, node, hash((port, output)), routes[passthrough])
        labels = [(exact[n], graph.signatures[n].likeness, self.kinds[n]) for n in self.nodes]
        rows = np.zeros(len(graph), np.intp)
        rows[self.nodes] = np.arange(len(self.nodes))
        table = np.array(edges, np.int64).reshape(-1, 4)
        table[:, :2] = rows[table[:, :2]]
        #: One row for each of `nodes`, and one column for each colour, the most telling first.
        self.table = _colour(np.array(labels, np.int64).reshape(-1, STRICTNESSES), table)
        self._rows = rows.tolist()
        self._colours: dict[int, list[int]] = {}

    def colours(self, node: int) -> list[int]:
        if node not in self._colours:
            self._colours[node] = self.table[self._rows[node]].tolist()
        return self._colours[node]


def unique_in_both(
    before: ComputeGraph, after: ComputeGraph, column: int
) -> Iterator[tuple[int, int]]:
    """The pairs of nodes that have a colour which no other node of either program has."""
    rows, colours = [], []
    for core in (before, after):
        values, first, counts = np.unique(
            core.table[:, column], return_index=True, return_counts=True
        )
        rows.append(first[counts == 1])
        colours.append(values[counts == 1])
    _, old, new = np.intersect1d(colours[0], colours[1], assume_unique=True, return_indices=True)
    for old_row, new_row in sorted(zip(rows[0][old].tolist(), rows[1][new].tolist())):
        yield before.nodes[old_row], after.nodes[new_row]


def _colour(labels: np.ndarray, edges: np.ndarray) -> np.ndarray:
    count = len(labels)
    producers, readers = edges[:, 0], edges[:, 1]
    weights = np.tile(edges[:, 2].astype(np.uint64), (STRICTNESSES, 1))
    weights[0] += edges[:, 3].astype(np.uint64)
    upward = np.bincount(producers, minlength=count)[producers] <= _HUB_READERS
    # Every node also sends to itself, so that no sum is empty.
    own = np.arange(count)
    senders = np.concatenate([producers, readers[upward], own])
    receivers = np.concatenate([readers, producers[upward], own])
    ones = np.ones((STRICTNESSES, count), np.uint64)
    weights = _mix(np.concatenate([weights, ~weights[:, upward], ones], axis=1)) | np.uint64(1)
    order = np.argsort(receivers, kind="stable")
    senders, weights = senders[order], np.ascontiguousarray(weights[:, order])
    starts = np.searchsorted(receivers[order], own)

    colours = _mix(labels.T.astype(np.uint64) + np.uint64(1))
    kept = [colours]
    for radius in range(1, RADII[0] + 1):
        if count:
            messages = colours.take(senders, axis=1)
            messages *= weights
            colours = _mix(np.add.reduceat(messages, starts, axis=1))
        if radius in RADII:
            kept.append(colours)
    return np.ascontiguousarray(np.concatenate(kept[::-1]).T)


def _mix(values: np.ndarray) -> np.ndarray:
    values = (values ^ (values >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return values ^ (values >> np.uint64(29))
