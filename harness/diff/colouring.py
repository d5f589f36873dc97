"""The compute ops of a program, and how alike the surroundings of any two of them are."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from harness.diff.graph import HUB_READERS, VIEW, Graph, Wiring

#: A colour is a hash of all that lies within so many edges of a node (Weisfeiler and Leman).
RADII = (32, 16, 8, 4, 2, 1, 0)
#: Each radius is coloured three times: by every fact and route, by likeness, and by kind alone.
STRICTNESSES = 3
COLUMNS = len(RADII) * STRICTNESSES


class ComputeGraph(Wiring):
    """A graph without its pass-through ops: each op reads from the op that made the value."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.signatures, self.kinds = graph, graph.signatures, graph.kinds
        self.nodes = [node for node, role in enumerate(graph.roles) if role < VIEW]
        origins = graph.origins
        exact = [each.exact for each in graph.signatures]
        routes = [0] * len(graph)
        for node in graph.passthroughs:
            route = routes[node] = hash((routes[graph.inputs[node][0][1]], exact[node])) >> 24
            exact[origins[node][0]] += route  # type: ignore[index]
        self.inputs = [()] * len(graph)
        edges: list[int] = []
        for node in self.nodes:
            if graph.inputs[node]:
                own = []
                for port, passthrough, carried in graph.inputs[node]:
                    producer, output = origins[passthrough] or (passthrough, carried)
                    own.append((port, producer, output))
                    edges += (producer, node, hash((port, output)), routes[passthrough])
                self.inputs[node] = tuple(own)
        likeness = [each.likeness for each in graph.signatures]
        labels = np.array([exact, likeness, self.kinds], np.int64)[:, self.nodes]
        rows = np.zeros(len(graph), np.intp)
        rows[self.nodes] = np.arange(len(self.nodes))
        table = np.array(edges, np.int64).reshape(-1, 4)
        table[:, :2] = rows[table[:, :2]]
        #: One row for each node, and one column for each colour, the most telling first.
        self.colours = np.zeros((len(graph), COLUMNS), np.uint64)
        self.colours[self.nodes] = _colour(labels, table)


def shared_colours(before: ComputeGraph, after: ComputeGraph, old: int, new: int) -> int:
    return int(np.count_nonzero(before.colours[old] == after.colours[new]))


def unique_in_both(
    before: ComputeGraph, after: ComputeGraph, columns: slice
) -> Iterator[tuple[int, int]]:
    """The pairs of nodes that have a colour which no other node of either program has.

    They come column by column, and within a column in the order of `before`.
    """
    nodes, half = np.array(before.nodes + after.nodes, np.intp), len(before.nodes)
    table = np.concatenate(
        [before.colours[nodes[:half], columns], after.colours[nodes[half:], columns]]
    )
    for colours in np.ascontiguousarray(table.T):
        order = np.argsort(colours)
        # In that order, find the runs of exactly two, and keep those with one from each program.
        starts = np.flatnonzero(np.concatenate([[1], np.diff(colours[order]), [1]]))
        twice = starts[:-1][np.diff(starts) == 2]
        olds = np.minimum(order[twice], order[twice + 1])
        news = np.maximum(order[twice], order[twice + 1])
        across = (olds < half) & (news >= half)
        yield from sorted(zip(nodes[olds[across]].tolist(), nodes[news[across]].tolist()))


def _colour(labels: np.ndarray, edges: np.ndarray) -> np.ndarray:
    count = labels.shape[1]
    producers, readers = edges[:, 0], edges[:, 1]
    weights = np.tile(edges[:, 2].astype(np.uint64), (STRICTNESSES, 1))
    weights[0] += edges[:, 3].astype(np.uint64)
    upward = np.bincount(producers, minlength=count)[producers] <= HUB_READERS
    # Every node also sends to itself, so that no sum is empty.
    own = np.arange(count)
    senders = np.concatenate([producers, readers[upward], own])
    receivers = np.concatenate([readers, producers[upward], own])
    ones = np.ones((STRICTNESSES, count), np.uint64)
    weights = _mix(np.concatenate([weights, ~weights[:, upward], ones], axis=1)) | np.uint64(1)
    order = np.argsort(receivers, kind="stable")
    senders, weights = senders[order], np.ascontiguousarray(weights[:, order])
    lasts = np.searchsorted(receivers[order], own, side="right") - 1

    colours = _mix(labels.astype(np.uint64, order="C") + np.uint64(1))
    kept = [colours]
    for radius in range(1, RADII[0] + 1):
        messages = colours.take(senders, axis=1)
        messages *= weights
        # Each receiver's sum, as a difference of running totals: twice as fast as `reduceat`.
        sums = messages.cumsum(axis=1, out=messages).take(lasts, axis=1)
        sums[:, 1:] -= sums[:, :-1]
        colours = _mix(sums)
        if radius in RADII:
            kept.append(colours)
    return np.concatenate(kept[::-1]).T


def _mix(values: np.ndarray) -> np.ndarray:
    values = (values ^ (values >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return values ^ (values >> np.uint64(29))
