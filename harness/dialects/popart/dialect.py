"""What PopART's IR means."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Iterator, Sequence

from harness.dialects.popart import attributes, capture, costs, evident, operations, settings
from harness.dialects.popart.health import RULES
from harness.dialects.popart.passes import passes
from harness.dialects.popart.patterns import PATTERNS
from harness.dialects.popart.stashes import stashes
from harness.dialects.popart.traits import traits
from harness.dialects.words import read_words
from harness.ir.dialect import Dialect, Vocabulary
from harness.ir.model import Op, OpGraph, Tensor
from harness.ir.traits import Updates

_CHECKPOINT_NAME = re.compile(r"(^|/)Checkpoint(:[^/]*)?$")
_CONSTANT_NAME = re.compile(r"(^|/)Constant(:\d+|/|$)")
_GENERATED_NAME = re.compile(r":\d|(^|/)Constant(/|$)")
# A temporary's number, and the names of patterns.
_NAME_NOISE = re.compile(r"__t\d+|_onnxtoonnxd_\d+|:InPlace")
_CARRYING = ("view", "slice", "copy", "collective")
#: The number that changes nothing, and the operands that it may be.
_NEUTRAL = {"Add": (0, (0, 1)), "Mul": (1, (0, 1)), "Sub": (0, (1,)), "Div": (1, (1,))}
_LITERALS = {"Scale": ("scale",), "BinaryConstScalar": ("value",)}
# The transpose that PopART makes for a product's gradient swaps the last two axes.
_GRADIENTS_TRANSPOSE = re.compile(r"MatMul[LR]hsGradOp_TransposeIn(:InPlace)?$")
_NOT_TYPES = {
    "Call": "Calls are inlined, so no op has the type 'Call'. Use calls().",
    "Checkpoint": "No op has the type 'Checkpoint'. Use checkpoints().",
}
_CONDITION_FOR = {
    "__ipu_number": "ipu=",
    "__pipeline_stage": "stage=",
    "__execution_phase": "phase=",
    "__execution_context": "cadence=",
    "recompute": "during='recomputed'",
    "recomputetype": "during='recomputed'",
    "scope": "scope=",
}


class Popart(Dialect):
    name = "popart"
    compiler = "poplar"
    reruns_marked_ops = True
    incidental_attributes = frozenset({"recomputetype", "schedulePriority"})
    patterns = PATTERNS
    rules = RULES

    read = staticmethod(capture.read)
    setting = staticmethod(settings.setting)
    evident_settings = staticmethod(evident.evident_settings)
    operation = staticmethod(operations.operation)
    traits = staticmethod(traits)
    flops = staticmethod(costs.flops)
    remote_transfers = staticmethod(costs.remote_transfers)
    stashes = staticmethod(stashes)
    passes = staticmethod(passes)
    normalise = staticmethod(attributes.normalise)
    attribute_role = staticmethod(attributes.role)
    harmless = staticmethod(attributes.harmless)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(
            read_words(__file__, "types"),
            read_words(__file__, "attributes"),
            not_types=_NOT_TYPES,
            not_attributes={
                name: f"The attribute {name!r} is wrong or unset inside a called graph."
                f" Select with {condition}, which is right everywhere."
                for name, condition in _CONDITION_FOR.items()
            },
        )

    def recognises(self, text: bytes) -> bool:
        """Its text has no mark, so it takes whatever is left."""
        return True

    def trained(self, graph: OpGraph) -> Sequence[Tensor]:
        """Accumulators and optimiser state are updated too, and are no weights."""
        found: dict[Tensor, None] = {}
        updates = [op for op in graph.ops if op.traits.updates and op.inputs]
        waiting = [op.inputs[0] for op in updates if op.traits.updates == Updates.WEIGHT]
        while waiting:
            tensor = waiting.pop()
            op = tensor.producer
            if op is None:
                found[tensor] = None
            elif op.inputs and (op.family in _CARRYING or op.traits.aliases is not None):
                waiting += op.inputs if op.base_type == "Concat" else op.inputs[:1]
        return [tensor for tensor in reversed(list(found)) if not self.is_derived(tensor)]

    def permutation(self, op: Op) -> Sequence[int] | None:
        permutation = op.attributes.get("perm")
        if permutation is None and _GRADIENTS_TRANSPOSE.search(op.name):
            rank = len(op.inputs[0].shape or ())
            permutation = (*range(rank - 2), rank - 1, rank - 2)
        return permutation if op.traits.permutes and isinstance(permutation, tuple) else None

    def literals(self, op: Op) -> Sequence[float]:
        """Only the model's own: the factors that the compiler adds are rounded to six decimals."""
        names = op.exact.intersection(_LITERALS.get(op.base_type, ()))
        return [float(op.attributes[name]) for name in names]

    def unchanged_operand(self, op: Op) -> int | None:
        if op.base_type == "Scale":  # Six decimals would hide a small change.
            return 0 if "scale" in op.exact and op.attributes["scale"] == 1 else None
        neutral, positions = _NEUTRAL.get(op.base_type, (None, ()))
        for position in positions if (len(op.inputs), len(op.outputs)) == (2, 1) else ():
            constant, other = op.inputs[position], op.inputs[1 - position]
            fits = op.outputs[0].shape == other.shape or constant.shape == ()
            if fits and constant.value and constant.value.uniform == neutral:
                return 1 - position
        return None

    def calls(self, graph: OpGraph) -> Iterator[tuple[str, str]]:
        for name, ops in graph.graphs.items():
            yield from ((name, str(op.attributes["callee"])) for op in ops if op.type == "Call")

    def is_checkpoint(self, op: Op) -> bool:
        """PopTorch's checkpoint is an identity with that name, which patterns make any view."""
        return op.family == "view" and bool(_CHECKPOINT_NAME.search(op.name))

    def is_second_run(self, op: Op) -> bool:
        """`Recompute` marks an op that itself runs twice, and `Recomputed` its clone."""
        return op.attributes.get("recomputetype") != "Recompute"

    def is_constant(self, tensor: Tensor) -> bool:
        """PopART does not mark constants, but the builder names them after their op."""
        return tensor.value is not None or bool(_CONSTANT_NAME.search(tensor.name))

    def has_generated_name(self, tensor: Tensor) -> bool:
        """The builder's names end in an output's number, and a buffer's is its author's."""
        return self.is_constant(tensor) and bool(_GENERATED_NAME.search(tensor.name))

    def is_derived(self, tensor: Tensor) -> bool:
        return "___" in tensor.name

    def plain_name(self, name: str) -> str:
        return _NAME_NOISE.sub("", name)
