"""One side of a rewrite, and the words for the copies and stashes in it."""

from __future__ import annotations

from collections import Counter

from harness.diff.abridging import abridged
from harness.diff.findings import STASHING, Kind
from harness.diff.graph import COMPUTE, SOURCE, TRANSPORT, VIEW, Graph
from harness.diff.phrases import compute_readers, node_type, tally, type_counts, value_name
from harness.ir.printing import form


class Subgraph:
    """The unpaired nodes on one side of a rewrite."""

    def __init__(self, graph: Graph, nodes: list[int]) -> None:
        self.graph, self.nodes = graph, nodes
        self.sources, self.compute, self.views, self.transports = (
            [node for node in nodes if graph.roles[node] == role]
            for role in (SOURCE, COMPUTE, VIEW, TRANSPORT)
        )
        #: The compute ops lead, since a place is named after its first.
        self.ops = [*self.compute, *self.transports, *self.views]
        self.types = type_counts(graph, self.compute)
        self.compute_ops = [op for node in self.compute if (op := graph.ops[node])]

    def of_family(self, name: str) -> list[int]:
        return [
            node for node in self.transports if self.graph.signatures[node].traits.family == name
        ]

    def carried(self) -> set[str]:
        """The types of the ops whose values are copied or stashed."""
        return {node_type(self.graph, self.graph.origin(node, 0)[0]) for node in self.transports}

    def recomputes(self) -> bool:
        return 2 * sum(op.recomputed for op in self.compute_ops) > len(self.compute)

    def first_runs(self) -> Counter[str]:
        signatures = self.graph.signatures
        return type_counts(self.graph, [n for n in self.compute if not signatures[n].recomputed])

    def work(self) -> Counter[str]:
        """Its op types, without the slices and sums that a split brings and a fusion drops."""
        traits = (op.traits for op in self.compute_ops)
        return Counter(its.base_type for its in traits if not its.sums and its.family != "slice")


def transport_summary(kind: Kind, part: Subgraph, places: int) -> str:
    graph = part.graph
    nodes = part.of_family("stash" if kind in STASHING else "copy")
    operands = [graph.inputs[node][0][1:] for node in nodes]
    values = {graph.origin(*operand): graph.tensor(*operand) for operand in operands}
    names = list(dict.fromkeys(value_name(graph, *value) for value in values))
    forms = set(map(form, values.values()))
    subject = abridged(names, 2) + (f" ({forms.pop()})" if len(forms) == 1 else "")
    summary = f"{subject} {'is' if len(names) == 1 else 'are'} {kind}"
    if kind in STASHING:
        ipus = sorted({ipu for node in nodes if (ipu := graph.signatures[node].ipu) is not None})
        if all(any(_is_checkpoint(graph, n) for n in graph.route(node)) for node in nodes):
            summary += " at a checkpoint" if len(nodes) == 1 else " at checkpoints"
        return summary + (f" on IPU {abridged(list(map(str, ipus)), 4)}" if ipus else "")
    senders, receivers = zip(*(graph.signatures[node].route for node in nodes))
    if places == 1 and senders[1:] == receivers[:-1]:
        readers = tally(type_counts(graph, compute_readers(graph, nodes[-1])), limit=2)
        summary += f" from IPU {senders[0]} to {receivers[-1]}" + (readers and f", for {readers}")
        return summary
    return summary + " between IPUs"


def passthrough_counts(old: Subgraph, new: Subgraph, *, views: bool) -> list[str]:
    change = type_counts(new.graph, new.transports)
    change.subtract(type_counts(old.graph, old.transports))
    counts = []
    stashes = {
        node_type(part.graph, node) for part in (old, new) for node in part.of_family("stash")
    }
    for name in sorted(change, key=lambda name: (name not in stashes, name)):
        if change[name]:
            totals = [part.graph.base_types[name] for part in (old, new)]
            alone = totals[1] - totals[0] == change[name]
            counts.append(f"{name} {change[name]:+}" + f" ({totals[0]} to {totals[1]})" * alone)
    lines = [", ".join(counts)] if counts else []
    if views and new.views:
        passed = Counter(placed(new.graph, node) for node in new.views)
        lines.append(f"new on the way: {tally(passed, limit=3)}")
    return lines


def placed(graph: Graph, node: int) -> str:
    ipu = graph.signatures[node].ipu
    return node_type(graph, node) + ("" if ipu is None else f" on IPU {ipu}")


def _is_checkpoint(graph: Graph, node: int) -> bool:
    op = graph.ops[node]
    return op is not None and graph.program.dialect.is_checkpoint(op)
