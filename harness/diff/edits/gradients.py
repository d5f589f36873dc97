"""The ops that train particular weights."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Collection, Hashable

from harness.diff.edits.sides import Item, Side
from harness.ir import Op, Tensor
from harness.ir.flow import VIEWS, VIEWS_AND_CASTS, earlier_forms, later_forms, origin, users
from harness.ir.model import Pass
from harness.ir.traits import Updates

_TO_UPDATES = frozenset({*VIEWS_AND_CASTS, "slice", "copy"})


class Gradients:
    """Of one program, among the ops that the other lacks."""

    def __init__(self, side: Side) -> None:
        self.side = side

    def ops_for(self, weights: Collection[Tensor]) -> set[Item]:
        """These weights' optimiser state, and the ops that serve nothing but their updates."""
        found: set[Item] = set()
        waiting: list[Item] = [each for weight in weights for each in self._state(weight)]
        while waiting:
            if (item := waiting.pop()) not in found:
                found.add(item)
                # A norm of all the gradients leads on to the other weights' updates.
                waiting += [
                    op
                    for op in self._readers(item)
                    if op not in self.side.partner and op.traits.updates != Updates.WEIGHT
                ]
        for weight in weights:
            found.update(self._ends.get(weight.name, ()), self._ends.get(weight.elements, ()))
        waiting = list(found)
        for op in (item for item in waiting if isinstance(item, Op)):
            for producer in (earlier_forms(tensor)[-1].producer for tensor in op.inputs):
                if producer is None or producer in found or producer in self.side.partner:
                    continue
                if found.issuperset(self._readers(producer)):
                    found.add(producer)
                    waiting.append(producer)
        return found

    def _readers(self, item: Item) -> list[Op]:
        tensors = item.outputs if isinstance(item, Op) else (item,)
        return [op for tensor in tensors for op in users(tensor, VIEWS)]

    def _state(self, weight: Tensor) -> list[Item]:
        state = (tensor for tensor in self._derived if tensor.name.endswith(f"_{weight.name}"))
        return [*state, *(op for op in users(weight, _TO_UPDATES) if op.family == "optimizer")]

    @cached_property
    def _derived(self) -> list[Tensor]:
        return list(filter(self.side.dialect.is_derived, self.side.sources.values()))

    @cached_property
    def _ends(self) -> dict[Hashable, list[Op]]:
        """The ops that finish a gradient: by its weight's name or, if none is given, its size."""
        found: dict[Hashable, list[Op]] = {}
        for op in self.side.unpaired:
            if self.side.runs_in(op, Pass.BACKWARD):
                forms = [
                    form for tensor in op.outputs for form in later_forms(tensor, VIEWS_AND_CASTS)
                ]
                keys: set[Hashable] = {name for form in forms for name in form.gradient_of}
                if not keys and (op.traits.sums or not self._readers(op)):
                    keys = {form.elements for form in forms}
                for key in keys:
                    found.setdefault(key, []).append(op)
        return found

    def lost(self) -> list[Tensor]:
        """The weights with a gradient here alone, where a capture does not say what is trained.

        A gradient is then a result of the backward pass that nothing reads, with its weight's
        shape and in its module.
        """
        side = self.side
        if not any(op.backward for op in side.unpaired):
            return []
        own, others = _unread(side), _unread(side.other)
        shapes = Counter(shape for _, shape in own.elements())
        shapes.subtract(shape for _, shape in others.elements())
        alike: dict[tuple[str, Hashable], list[Tensor]] = {}
        for weight in side.sources.values():
            counterpart = side.same_source(weight)
            if weight.role != "weight" or counterpart is None or shapes[weight.shape] <= 0:
                continue
            if not any(
                others[scope, counterpart.shape] for scope in _scopes(side.other, counterpart)
            ):
                for scope in _scopes(side, weight):
                    alike.setdefault((scope, weight.shape), []).append(weight)
        return [w for key, weights in alike.items() if own[key] == len(weights) for w in weights]


def _scopes(side: Side, weight: Tensor) -> set[str]:
    return {op.scope for op in side.forward_readers(weight)}


def _unread(side: Side) -> Counter[tuple[str, Hashable]]:
    return Counter(
        (producer.scope, tensor.shape)
        for op in side.program.ops
        for tensor in op.outputs
        if op.backward and not tensor.consumers and (producer := origin(tensor).producer)
    )
