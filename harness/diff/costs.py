"""What a finding costs, and what share of the program that is."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Iterable, Sequence

from harness.diff.drafts import Draft
from harness.diff.findings import Cost, Measure
from harness.diff.graph import Graph, Pairing
from harness.ir import Op, costs


class _Prices:
    """What nodes of one graph cost. Only those that are asked for are priced."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._stashed: Counter[int] = Counter()
        for stash in graph.program.stash_buffers:
            for tensor in (stash.tensor,) if stash.tensor.saved else stash.writes[0].outputs[:1]:
                self._stashed[graph.made[tensor][0]] += stash.bytes

    @cached_property
    def totals(self) -> Counter[Measure]:
        return self.sum(range(len(self._graph)))

    def sum(self, nodes: Iterable[int]) -> Counter[Measure]:
        total: Counter[Measure] = Counter()
        for node in nodes:
            if (op := self._graph.ops[node]) and (cost := _own_cost(self._graph, node, op)):
                total[cost[0]] += costs.runs(op) * cost[1]
            if node in self._stashed:
                total[Measure.STASH_BYTES] += self._stashed[node]
        return total


def _own_cost(graph: Graph, node: int, op: Op) -> tuple[Measure, int] | None:
    dialect, traits = graph.program.dialect, op.traits
    if traits.route or traits.all_reduces:
        sent = sum(graph.tensor(*edge[1:]).bytes for edge in graph.inputs[node])
        return Measure.COPIED_BYTES if traits.route else Measure.ALL_REDUCED_BYTES, sent
    if traits.family == "exchange":
        stores = (each for each in dialect.remote_transfers(op) if each.is_store)
        return Measure.REMOTE_BYTES, sum(store.tensor.bytes for store in stores)
    flops = dialect.flops(op)
    return (Measure.FLOPS, flops) if flops else None


def price(
    pairing: Pairing, drafts: Sequence[Draft], totals: Counter[Measure]
) -> list[tuple[Cost, ...]]:
    """A change in what an op costs is counted once, by the first finding that answers for it.

    A cause's costs include those of the findings that follow from it. `totals` are what the
    drafts' `other_costs` are shares of.
    """
    if not any(any(draft.priced) or draft.other_costs for draft in drafts):
        return [()] * len(drafts)
    before, after = _Prices(pairing.before), _Prices(pairing.after)
    counted: set[int] = set()
    changes: dict[Draft, Counter[Measure]] = {draft: Counter() for draft in drafts}
    for draft in drafts:
        olds, news = draft.priced
        both = {old for old in olds if pairing.forward[old] in news}
        again = both & counted
        counted |= both
        change = after.sum(news - {pairing.forward[old] for old in again})
        change.subtract(before.sum(olds - again))
        change.update(draft.other_costs)
        payer: Draft | None = draft
        while payer:
            changes[payer].update(change)
            payer = payer.cause

    def cost(measure: Measure, amount: int) -> Cost:
        total = totals[measure] or before.totals[measure] or after.totals[measure]
        return Cost(measure, amount, abs(amount) / total)

    found = ([cost(*each) for each in change.items() if each[1]] for change in changes.values())
    return [tuple(sorted(own, key=lambda each: (-each.share, each.measure))) for own in found]
