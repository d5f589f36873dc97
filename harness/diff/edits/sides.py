"""One program of a pairing, as ops and tensors, with what the causes ask about it."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Collection, Iterable, Iterator, Sequence, Union

from harness.diff.graph import TRANSPORTS, UNPAIRED, Graph
from harness.diff.module_map import is_within
from harness.ir import Op, Tensor
from harness.ir.flow import (
    VIEWS_AND_CASTS,
    origin,
    producers,
    readers,
    users,
    views_and_casts,
)
from harness.ir.model import Pass

#: What a node is: an op, or a tensor that no op produces.
Item = Union[Op, Tensor]


class Side:
    other: Side

    def __init__(self, graph: Graph, partners: list[int], *, is_after: bool) -> None:
        self.graph, self.partners, self.is_after = graph, partners, is_after
        self.program, self.dialect = graph.program, graph.program.dialect
        #: The words for what this program has, and the other lacks. Keys take `is_after`.
        self.when, self.state = ("now", "new") if is_after else ("no longer", "gone")

    @cached_property
    def items(self) -> list[Item]:
        """By node."""
        return [op or outputs[0] for op, outputs in zip(self.graph.ops, self.graph.outputs)]

    @cached_property
    def partner(self) -> dict[Item, Item]:
        others = self.other.items
        return {own: others[its] for own, its in zip(self.items, self.partners) if its != UNPAIRED}

    @cached_property
    def trained(self) -> Sequence[Tensor] | None:
        return self.dialect.trained(self.program)

    def partner_op(self, op: Op) -> Op | None:
        partner = self.partner.get(op)
        return partner if isinstance(partner, Op) else None

    @cached_property
    def unpaired(self) -> list[Op]:
        """Without views."""
        ops = [op for op, partner in zip(self.graph.ops, self.partners) if partner == UNPAIRED]
        return [op for op in dict.fromkeys(ops) if op and op.traits.family != "view"]

    @cached_property
    def sources(self) -> dict[str, Tensor]:
        """The tensors that no op produces, by name."""
        return {tensor.name: tensor for tensor in self.graph.sources.values()}

    @cached_property
    def scopes(self) -> dict[str, list[Op]]:
        """Each module's own ops."""
        found: dict[str, list[Op]] = {}
        for op in self.program.ops:
            found.setdefault(op.scope, []).append(op)
        return found

    def rewired(self, op: Op) -> list[Item]:
        """Where it reads one value in place of another, and both programs have both: those."""
        partner = self.partner_op(op)
        pairs = zip(op.inputs, partner.inputs if partner else ())
        items = ([t.producer or t for t in map(origin, pair)] for pair in pairs)
        return [
            item
            for own, other in items
            if own in self.partner
            and other in self.other.partner
            and self.partner[own] is not other
            for item in (own, other)
        ]

    def same_source(self, source: Tensor) -> Tensor | None:
        """The same weight in the other program: by its name or, if renamed, by its place."""
        if source.name in self.other.sources:
            return self.other.sources[source.name]
        partner = self.other.graph.sources.get(self.partners[self.graph.made[source][0]])
        return partner if partner and partner.name not in self.sources else None

    def forward_readers(self, source: Tensor) -> list[Op]:
        return list(filter(self.is_forward, users(source, VIEWS_AND_CASTS)))

    def same_module(self, scope: str) -> str:
        """The same module in the other program: by its name, or by where its ops went."""
        if scope in self.other.scopes:
            return scope
        ops = self.scopes.get(scope, [])
        partners = [*filter(None, map(self.partner_op, ops))]
        scopes = Counter(op.scope for op in partners if op.scope not in self.scopes)
        if not partners:  # Then by what reads its results.
            forward = (each for op in ops for each in readers(op) if self.is_forward(each))
            kept = filter(None, map(self.partner_op, forward))
            feeding = (each for op in kept for each in producers(op))
            scopes = Counter(op.scope for op in feeding if op not in self.other.partner)
        return max(scopes, key=scopes.__getitem__, default=scope)

    def within(self, scope: str) -> Iterator[Op]:
        """A module's ops, and those of the modules in it."""
        return (op for own, ops in self.scopes.items() if is_within(own, scope) for op in ops)

    def runs_in(self, op: Op, which: Pass) -> bool:
        return which in self.program.passes[op.index]

    def is_forward(self, op: Op) -> bool:
        return self.runs_in(op, Pass.FORWARD)

    def serves_gradients(self, op: Op) -> bool:
        """A compiler can move such an op to the forward pass, and save its result."""
        if not self.is_forward(op):
            return not self.runs_in(op, Pass.UPDATE)
        its = readers(op)
        return bool(its) and all(reader.backward for reader in its)

    @cached_property
    def weightless(self) -> set[Item]:
        """What no weight goes into, such as masks, positions and random numbers."""
        found: set[Item] = {
            tensor
            for tensor in self.sources.values()
            if tensor.value
            or tensor.role in ("input", "constant")
            or self.dialect.is_constant(tensor)
        }
        for op in self.program.ops:
            if all((tensor.producer or tensor) in found for tensor in op.inputs):
                found.add(op)
        return found

    def with_gradients(self, ops: Collection[Op]) -> set[Item]:
        """These forward ops, and those that differentiate or repeat them, by module and call."""
        calls = {(op.scope, op.source) for op in ops}
        found: set[Item] = set(ops)
        for scope in {scope for scope, _ in calls}:
            found.update(
                op
                for op in self.scopes[scope]
                if ((scope, op.source) in calls or not op.source) and self.serves_gradients(op)
            )
        return found

    def with_helpers(self, items: Iterable[Item]) -> set[Item]:
        """With the unpaired ops and sources that only feed these, or sum their gradients."""
        found = set(items)
        found.update([op for item in found if isinstance(item, Op) for op in self._displaced(item)])
        waiting = list(found)
        for item in waiting:
            for other in self.near(item):
                if other not in found and other not in self.partner and self._helps(other, found):
                    found.add(other)
                    waiting.append(other)
            if isinstance(item, Op):
                ops = views_and_casts(item)
                found.update(op for op in ops if op.family == "cast" and op not in self.partner)
        return found

    def _displaced(self, op: Op) -> list[Op]:
        """If its partner is in another module: that module's like ops that were left unpaired."""
        partner = self.partner_op(op)
        if not partner or partner.scope == op.scope or not self.is_forward(op):
            return []
        alike = (each for each in self.scopes.get(partner.scope, ()) if each.type == op.type)
        return [each for each in alike if each not in self.partner and self.is_forward(each)]

    def _helps(self, item: Item, found: set[Item]) -> bool:
        served = self.near(item) if isinstance(item, Tensor) else readers(item)
        is_own = bool(served) and found.issuperset(served)
        if isinstance(item, Tensor):
            return is_own
        if item in self.weightless:  # One mask serves all layers.
            return not found.isdisjoint(served)
        if self.is_forward(item):
            return is_own and item.family == "slice"
        return self.serves_gradients(item) and (is_own or item.traits.sums)

    def near(self, item: Item) -> list[Item]:
        """What it reads and what reads it, through views and casts."""
        if isinstance(item, Tensor):
            return list(users(item, VIEWS_AND_CASTS))
        origins = map(origin, item.inputs)
        return [*(tensor.producer or tensor for tensor in origins), *readers(item)]


def edited_modules(before: Side, after: Side) -> list[tuple[str, str]]:
    """Those with forward work that came or went, each by its scope before and after."""
    olds, news = (
        {op.scope: None for op in s.unpaired if op.family not in TRANSPORTS and s.is_forward(op)}
        for s in (before, after)
    )
    pairs = {scope: before.same_module(scope) for scope in olds}
    known = set(pairs.values())
    return [*pairs.items(), *((after.same_module(s), s) for s in news if s not in known)]
