"""What FX graphs mean."""

from __future__ import annotations

import re
from functools import cached_property

from harness.dialects.fx import checkpoints, costs, operands, operations, reader, settings
from harness.dialects.fx.patterns import PATTERNS
from harness.dialects.fx.traits import traits
from harness.dialects.words import read_words
from harness.ir.dialect import AttributeRole, Dialect, Vocabulary
from harness.ir.events import Event, EventKind
from harness.ir.model import OpGraph, Part, Tensor

_MARK = re.compile(rb'"ir_harness_torch"\s*:')
_SHAPES = re.compile(r"starts?|ends?|stop|N|C|HxW|(?!group_size$)(\w*_)?(shape|sizes?)")
_ROLES = {
    **dict.fromkeys(("axes", "axis", "dim", "dims"), AttributeRole.AXES),
    **dict.fromkeys(("dtype", "input_dtype"), AttributeRole.DTYPE),
    "constants": AttributeRole.VALUE,
}


class Fx(Dialect):
    name = "fx"
    compiler = "torch"
    decomposes = True
    runs_in_order = True
    exact_floats = True
    patterns = PATTERNS

    read = staticmethod(reader.read)
    traits = staticmethod(traits)
    flops = staticmethod(costs.flops)
    has_unknown_cost = staticmethod(costs.has_unknown_cost)
    is_checkpoint = staticmethod(checkpoints.is_checkpoint)
    literals = staticmethod(operands.literals)
    harmless = staticmethod(operands.harmless)
    permutation = staticmethod(operands.permutation)
    unchanged_operand = staticmethod(operands.unchanged_operand)
    operation = staticmethod(operations.operation)
    call = staticmethod(checkpoints.call)
    setting = staticmethod(settings.setting)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(
            read_words(__file__, "types"),
            read_words(__file__, "attributes"),
            read_words(__file__, "decomposed"),
            families=frozenset({"copy"}),
            settings=read_words(__file__, "settings"),
            defaults=settings.DEFAULTS,
        )

    def recognises(self, text: bytes) -> bool:
        return _MARK.search(text) is not None

    def trained(self, graph: OpGraph) -> list[Tensor] | None:
        if Part.SETTINGS in graph.missing:  # The optimiser is in no graph.
            return None
        return [tensor for tensor in graph.tensors if tensor.trained]

    def is_of_precision(self, event: Event) -> bool:
        return event.kind == EventKind.CACHE_BYPASS and "autocast" in event.reason

    def attribute_role(self, name: str) -> AttributeRole | None:
        return AttributeRole.SHAPE if _SHAPES.fullmatch(name) else _ROLES.get(name)
