"""Where a pattern can end, judged by op types alone, so that the search is tried at few ops.

As a database joins from its smallest table, this starts at the rarest ops that a match must hold
and walks forwards. It may name too many ops, never too few.
"""

from __future__ import annotations

import math
from typing import Collection, Iterable

from harness.ir import patterns as p
from harness.ir.flow import later_forms
from harness.ir.model import Op
from harness.query.conditions import types_in
from harness.query.index import IndexedProgram


class Plan:
    def __init__(self, program: IndexedProgram, through: Collection[str]) -> None:
        self._program, self._through = program, through
        self._start_counts: dict[p.Pattern, float] = {}

    def start_count(self, node: p.Pattern) -> float:
        """How many ops a walk to the node's ends starts from. Infinite if it needs no op."""
        if node not in self._start_counts:
            self._start_counts[node] = self._start_count(node)
        return self._start_counts[node]

    def ends(self, node: p.Pattern) -> set[Op]:
        """For a node that needs an op."""
        if isinstance(node, p.Either):
            return set().union(*map(self.ends, node._parts))
        if isinstance(node, p.Wrapper):
            return self.ends(node.inner)
        if isinstance(node, p.Repeated):
            return self._chain_ends(node)
        assert isinstance(node, p.OpPattern)
        rarest = min(node._parts, key=self.start_count, default=None)
        if rarest is not None and self.start_count(rarest) < self._count(node):
            return self._readers(self.ends(rarest), node)
        return {op for name in self._types(node) for op in self._program._by_type[name]}

    def _start_count(self, node: p.Pattern) -> float:
        if isinstance(node, p.Either):
            return sum(map(self.start_count, node._parts))
        if isinstance(node, p.Wrapper):
            return self.start_count(node.inner)
        if isinstance(node, p.Repeated):
            return self.start_count(node.step if node.at_least else node.start)
        if isinstance(node, p.OpPattern):
            return min([self._count(node), *map(self.start_count, node._parts)])
        return math.inf

    def _chain_ends(self, node: p.Repeated) -> set[Op]:
        ends = newest = self.ends(node.step if node.at_least else node.start)
        while newest := self._readers(newest, node.step) - ends:
            ends |= newest
        return ends

    def _readers(self, ops: Iterable[Op], node: p.OpPattern) -> set[Op]:
        types = self._types(node)
        return {
            reader
            for op in (ops if types else ())
            for tensor in op.outputs
            for form in later_forms(tensor, self._through)
            for reader in form.consumers
            if reader.type in types
        }

    def _count(self, node: p.OpPattern) -> int:
        return sum(len(self._program._by_type[name]) for name in self._types(node))

    def _types(self, node: p.OpPattern) -> Collection[str]:
        return types_in(self._program, node.criteria)
