"""Which pass of a training step each op belongs to.

PopART does not say, and the names inside a called graph are those of one call site, so this
follows the dataflow: the backward pass is what depends on a gradient.
"""

from __future__ import annotations

import re

from harness.ir.model import Op, Program, Tensor

PASSES = ("forward", "backward", "recomputed", "update")

_GRADIENT_TYPE = re.compile(r"Grad(Direct)?(Inplace)?$|^ConvFlipWeights$")
_GRADIENT = re.compile(r"(^|/)Gradient___")
_OPTIMIZER_STATE = re.compile(r"(^|/)Accl\d?___")
# These gather unrelated values, so that depending on one says nothing.
_MIXING_FAMILIES = ("control", "exchange")


def passes(program: Program) -> list[tuple[str, ...]]:
    """By op index. An op that PopART runs twice is both "forward" and "recomputed"."""
    if program.compiler == "torch":
        return [
            ("recomputed" if op.recomputed else "backward" if op.backward else "forward",)
            for op in program.ops
        ]
    accumulates = any(op.cadence == "update" for op in program.ops)
    found: list[tuple[str, ...]] = []
    for op in program.ops:
        found.append(_from_inputs(op, found, accumulates))
    for op in reversed(program.ops):
        if found[op.index] == ("forward",) and op.family in ("view", "slice", "exchange"):
            # A weight is transposed, sliced or loaded for the pass that needs it.
            served = {found[reader.index] for tensor in op.outputs for reader in tensor.consumers}
            if served and served <= {("backward",), ("update",)}:
                found[op.index] = min(served)
    return found


def _from_inputs(op: Op, earlier: list[tuple[str, ...]], accumulates: bool) -> tuple[str, ...]:
    if op.cadence == "update" or op.family == "optimizer":
        return ("update",)
    if op.recomputed:
        is_clone = op.attributes.get("recomputetype") == "Recomputed" or _in_explicit_stage(op)
        return ("recomputed",) if is_clone else ("forward", "recomputed")
    sources = {_pass_of(tensor, earlier) for tensor in op.inputs}
    if op.family == "control":
        sources.clear()
    if not accumulates and ("update" in sources or _reads_optimizer_state(op)):
        return ("update",)
    if "backward" in sources or op.family == "restore" or _GRADIENT_TYPE.search(op.type):
        return ("backward",)
    return ("forward",)


def _pass_of(tensor: Tensor, earlier: list[tuple[str, ...]]) -> str:
    op = tensor.producer
    if op is None or op.family in _MIXING_FAMILIES:
        return "backward" if _GRADIENT.search(tensor.name) else "forward"
    return earlier[op.index][0]


def _reads_optimizer_state(op: Op) -> bool:
    return any(t.producer is None and _OPTIMIZER_STATE.search(t.name) for t in op.inputs)


def _in_explicit_stage(op: Op) -> bool:
    return any(graph.startswith("PipelineStage_") for graph in op.calls)
