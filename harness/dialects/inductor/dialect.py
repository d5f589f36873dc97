"""What kernels mean. A type is KIND.OPERATION, as in `fused.reduction` or `library.aten.mm`."""

from __future__ import annotations

from functools import cached_property, lru_cache

from harness.dialects.fx import records
from harness.dialects.fx.dialect import Fx
from harness.dialects.fx.reader import KERNELS
from harness.dialects.inductor.health import RULES
from harness.ir.dialect import AttributeRole, Dialect, Vocabulary
from harness.ir.model import Op, OpGraph
from harness.ir.traits import Traits

_FX = Fx()
#: The kinds whose operation is one of PyTorch's ops.
_CALLS = ("library", "fallback")
_OTHER_TYPES = (
    *("fused.pointwise", "fused.reduction", "fused.template", "fused.foreach"),
    *("control.cond", "control.while_loop", "control.invoke_subgraph"),
    *("memory.concat", "memory.empty", "output"),
)
#: Some releases of Inductor name these by their classes.
_CLASS_NAMES = {
    "control.Conditional": "control.cond",
    "control.WhileLoop": "control.while_loop",
    "control.InvokeSubgraph": "control.invoke_subgraph",
}
#: For any other family, most of the work is inside fused kernels, where no type shows it.
_NEVER_FUSED = ("matmul", "convolution", "attention", "collective", "control")
_ATTRIBUTES = frozenset({"ops", "bytes", "device", "in_place", "vectorised", "scalar_loops"})


@lru_cache(maxsize=None)
def _traits(op_type: str) -> Traits:
    kind, _, operation = op_type.partition(".")
    family = _FX.traits(operation).family if kind in _CALLS else kind
    return Traits(
        op_type,
        family if family in _NEVER_FUSED else "other",
        kind=kind,
        idle=kind in ("memory", "output"),
        commutative=True,  # The buffers that it reads are in no order.
        changes_dtype=True,
        always_printed=("bytes", "vectorised", "ops"),
    )


class Inductor(Dialect):
    name = KERNELS
    compiler = "torch"
    decomposes = True
    runs_in_order = True
    noun = "kernel"
    incidental_attributes = frozenset({"bytes", "in_place", "vectorised", "scalar_loops"})
    rules = RULES

    traits = staticmethod(_traits)

    def read(self, text: bytes) -> OpGraph:
        graphs = records.decode(text, records.Level).graphs
        ops = [op for graph in graphs for op in graph.ops]
        for op in ops:
            ops += (inner for body in op.bodies for inner in body.ops)
            op.type = _CLASS_NAMES.get(op.type, op.type)
            if _traits(op.type).idle:
                op.scope, op.origins = "", ()  # It is none of a module's kernels.
        for source in (each for graph in graphs if graph.backward for each in graph.sources):
            source.role = source.role or "gradient"
        return OpGraph(records.ops_of(graphs), scheduled=True)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        types = _FX.vocabulary.types - {"output"}
        ops = {_FX.traits(name).base_type.replace("higher_order.", "") for name in types}
        calls = (f"{kind}.{name}" for kind in _CALLS for name in ops)
        return Vocabulary(frozenset({*_OTHER_TYPES, *calls}), _ATTRIBUTES)

    def flops(self, op: Op) -> int:
        """A loop that only lays out a convolution's operand has that origin too, and has none."""
        is_loop = op.traits.kind == "fused" and op.type != "fused.template"
        return 0 if is_loop else sum(map(_FX.flops, op.computes))

    def has_unknown_cost(self, op: Op) -> bool:
        """A call in a branch or a loop has no origins to tell its cost."""
        unknown = not op.computes or any(map(_FX.has_unknown_cost, op.computes))
        return op.traits.kind in _CALLS and unknown

    def moved_bytes(self, op: Op) -> int:
        moved = op.attributes.get("bytes")
        return moved if isinstance(moved, int) else 0

    def normalise(self, name: str, text: str) -> tuple[str | None, tuple[()]]:
        """Its origins, `moved_bytes` and its outputs say these better."""
        return None if name in ("ops", "bytes", "in_place") else text, ()

    def attribute_role(self, name: str) -> AttributeRole | None:
        return AttributeRole.SHAPE if name == "bytes" else None
