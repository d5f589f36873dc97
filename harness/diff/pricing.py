"""What a finding costs, and what share of the program that is."""

from __future__ import annotations

from collections import Counter
from typing import Iterable, Sequence

from harness.diff.drafts import Draft
from harness.diff.graph import Graph, Pairing
from harness.diff.results import Cost
from harness.ir import costs
from harness.ir.stashes import find_stashes

_MEASURE_OF = {
    "matmul": ("flops", costs.flops),
    "convolution": ("flops", costs.flops),
    "attention": ("flops", costs.flops),
    "collective": ("all_reduced_bytes", costs.all_reduced_bytes),
    "exchange": ("remote_bytes", costs.remote_bytes),
}


class _Prices:
    """What each node of one graph costs."""

    def __init__(self, graph: Graph) -> None:
        self._of: dict[int, list[tuple[str, int]]] = {}
        for node, op in enumerate(graph.ops):
            family = op.family if op else ""
            if op and family in _MEASURE_OF:
                measure, cost = _MEASURE_OF[family]
                self._of[node] = [(measure, costs.runs(op) * cost(op))]
            elif op and family == "copy":
                copied = sum(graph.tensor(*edge[1:]).bytes for edge in graph.inputs[node])
                self._of[node] = [("copied_bytes", costs.runs(op) * copied)]
        saved = graph.program.compiler == "torch"
        for stash in find_stashes(graph.program):
            for tensor in (stash.tensor,) if saved else stash.writes[0].outputs[:1]:
                self._of.setdefault(graph.node_of(tensor), []).append(("stash_bytes", stash.bytes))
        self.totals = self.sum(self._of)

    def sum(self, nodes: Iterable[int]) -> Counter[str]:
        total: Counter[str] = Counter()
        for node in nodes:
            for measure, amount in self._of.get(node, ()):
                total[measure] += amount
        return total


def price(pairing: Pairing, drafts: Sequence[Draft]) -> list[tuple[Cost, ...]]:
    """A change in what an op costs is counted once, by the first finding that answers for it.

    A cause's costs include those of the findings that follow from it.
    """
    if not any(any(draft.priced) for draft in drafts):
        return [()] * len(drafts)
    before, after = _Prices(pairing.before), _Prices(pairing.after)
    counted: set[int] = set()
    changes: dict[Draft, Counter[str]] = {draft: Counter() for draft in drafts}
    for draft in drafts:
        olds, news = draft.priced
        both = {old for old in olds if pairing.forward[old] in news}
        again = both & counted
        counted |= both
        change = after.sum(news - {pairing.forward[old] for old in again})
        change.subtract(before.sum(olds - again))
        for payer in filter(None, (draft, draft.cause)):
            changes[payer].update(change)
    priced = []
    for change in changes.values():
        found = [
            Cost(measure, amount, abs(amount) / (before.totals[measure] or after.totals[measure]))
            for measure, amount in change.items()
            if amount
        ]
        priced.append(tuple(sorted(found, key=lambda cost: (-cost.share, cost.measure))))
    return priced
