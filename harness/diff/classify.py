"""Gives a rewrite of the dataflow its kind and risk, and the key that folds it with its like."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from harness.diff.equivalence import Equivalence
from harness.diff.findings import RECOMPUTING, Kind
from harness.diff.phrases import node_type, type_counts
from harness.diff.rewrites import OperandChange, Rewrite, shared_source
from harness.diff.subgraphs import Subgraph
from harness.ir import Op
from harness.ir.dialect import Risk


class Classified:
    """One rewrite. `rewrite_text` puts it in words."""

    def __init__(self, equivalence: Equivalence, rewrite: Rewrite) -> None:
        self.equivalence, self.pairing = equivalence, equivalence.pairing
        self.before, self.after = self.pairing.graphs
        self.slots, self.around = rewrite.slots, rewrite.around
        self.is_neutral = equivalence.is_neutral(rewrite)
        self.old = Subgraph(self.before, rewrite.removed)
        self.new = Subgraph(self.after, rewrite.added)
        #: The compute ops that come or go.
        self.work: list[Op] = self.old.compute_ops + self.new.compute_ops
        #: For a composite, the ops that it loses and gains in all. Which of its small ops found a
        #: partner is chance, and which are recomputed is the compiler's choice for each place.
        self.net: list[Counter[str]] = []
        if rewrite.is_composite and (old := self.old.first_runs()) != (
            new := self.new.first_runs()
        ):
            self.net = [old - new, new - old]
        #: The weight or constant that is now shared, or no longer.
        self.shared = None
        if self.slots and not self.work:
            self.shared = shared_source(self.pairing, self.slots[0])

    @cached_property
    def kind(self) -> Kind:
        return self._kind_of_work() if self.work else self._kind_of_route()

    def _kind_of_work(self) -> Kind:
        old, new = self.old, self.new
        if len(old.ops) == 1 == len(new.ops):
            return Kind.REPLACED
        if not self.net and new.recomputes() != old.recomputes() and self._is_recomputation():
            return Kind.NOW_RECOMPUTED if new.recomputes() else Kind.NO_LONGER_RECOMPUTED
        gone, come = self.net or (old.types, new.types)
        if not (gone and come):
            return Kind.INSERTED if come else Kind.REMOVED
        was, now = len(old.compute), len(new.compute)
        is_regrouped = set(old.work()) == set(new.work()) != set()
        if is_regrouped:
            was, now = sum(old.work().values()), sum(new.work().values())
        if self.net or was == now or not (is_regrouped or 1 in (was, now)):
            return Kind.REPLACED
        return Kind.FUSED if was > now else Kind.SPLIT

    def _kind_of_route(self) -> Kind:
        old, new = self.old, self.new
        for name, more, fewer in (
            ("stash", Kind.NOW_STASHED, Kind.NO_LONGER_STASHED),
            ("copy", Kind.NOW_COPIED, Kind.NO_LONGER_COPIED),
        ):
            if change := len(new.of_family(name)) - len(old.of_family(name)):
                return more if change > 0 else fewer
        if old.transports and new.transports:
            return Kind.REPLACED
        if self.slots and not (old.transports or new.transports):
            return Kind.REWIRED
        return Kind.INSERTED if new.transports or not old.nodes else Kind.REMOVED

    def _is_recomputation(self) -> bool:
        """Whether the ops that come or go repeat others, or are new work in a recomputed part."""
        part = self.new if self.new.recomputes() else self.old
        return all(map(part.graph.program.dialect.is_second_run, part.compute_ops))

    @cached_property
    def risk(self) -> tuple[Risk, str]:
        parts = self.old, self.new
        if not self.is_neutral:
            if self.shared is not None:
                return Risk.RESULTS, "the tensors are not known to be equal"
            if self.work:
                return Risk.RESULTS, "other ops are computed"
            return Risk.RESULTS, "an op reads another value, or the same in another order"
        if self.shared is not None:
            return Risk.NONE, "the constants are equal"
        if self.kind == Kind.REWIRED and not all(map(self._is_from_same_buffer, self.slots)):
            return Risk.RESULTS, "in a pipeline, another buffer can hold another micro batch"
        if not any(part.transports for part in parts) and all(
            self.equivalence.are_no_ops(part.graph, part.compute) for part in parts
        ):
            return Risk.NONE, "every op reads the values that it did"
        return Risk.COST, "the same values are computed, kept or sent in another way"

    def _is_from_same_buffer(self, slot: OperandChange) -> bool:
        restored = {
            any(graph.signatures[node].traits.family == "restore" for node in graph.route(end[0]))
            for graph, end in ((self.before, slot.old), (self.after, slot.new))
            if end
        }
        return len(restored) == 1

    def key(self) -> object:
        """What the rewrite is, with its kind, free of names and places."""
        if self.kind in RECOMPUTING:
            return ()
        if self.work:
            return tuple(tuple(sorted(types.items())) for types in self.types())
        if self.shared is not None:
            return "shared", bool(self.old.sources)
        if self.kind != Kind.REWIRED:
            moved = (tuple(sorted(types)) for types in self.types())
            values = sorted({*self.old.carried(), *self.new.carried()})
            return *moved, tuple(values), bool(self.slots)
        return tuple(map(self._key_of_operand, self.slots))

    def meaning(self) -> object:
        """What sets it apart from others with the same key."""
        if self.kind in RECOMPUTING:
            return self.risk
        calls = frozenset(op.source for op in self.work)
        return self.risk, all(op.backward for op in self.work), calls

    def types(self) -> list[Counter[str]]:
        """What is to be named on each side. Views are, only when there is nothing else."""
        parts = self.old, self.new
        if self.net:
            return self.net
        if self.work and self.kind != Kind.REPLACED:
            return [part.types for part in parts]
        return [
            part.types or type_counts(part.graph, part.transports or part.ops) for part in parts
        ]

    def _key_of_operand(self, slot: OperandChange) -> tuple[object, ...]:
        ends = (
            operand and node_type(graph, graph.origin(*operand)[0])
            for graph, operand in ((self.before, slot.old), (self.after, slot.new))
        )
        return node_type(self.before, slot.reader), slot.port, *ends, self.keeps_value(slot)

    def keeps_value(self, slot: OperandChange) -> bool:
        return bool(slot.old and slot.new and self.image(slot.old) == self.after.origin(*slot.new))

    def image(self, operand: tuple[int, int]) -> tuple[int, int]:
        """Where the value of an operand in `before` is made in `after`."""
        origin, output = self.before.origin(*operand)
        return self.pairing.forward[origin], output
