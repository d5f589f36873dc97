"""Which pass of a training step each op belongs to.

PopART does not say, and the names inside a called graph are those of one call site, so this
follows the dataflow: the backward pass is what depends on a gradient.
"""

from __future__ import annotations

import re

from harness.ir.model import Cadence, Op, OpGraph, Pass, Tensor

_GRADIENT_TYPE = re.compile(r"Grad(Direct)?(Inplace)?$|^ConvFlipWeights$")
_GRADIENT = re.compile(r"(^|/)Gradient___")
_OPTIMIZER_STATE = re.compile(r"(^|/)Accl\d?___")
# These gather unrelated values, so that depending on one says nothing.
_MIXING_FAMILIES = ("control", "exchange")


def passes(graph: OpGraph) -> list[tuple[Pass, ...]]:
    """By op index. An op that PopART runs twice is both forward and recomputed."""
    accumulates = any(op.cadence == Cadence.UPDATE for op in graph.ops)
    found: list[tuple[Pass, ...]] = []
    for op in graph.ops:
        found.append(_from_inputs(op, found, accumulates))
    for op in reversed(graph.ops):
        if found[op.index] == (Pass.FORWARD,) and op.family in ("view", "slice", "exchange"):
            # A weight is transposed, sliced or loaded for the pass that needs it.
            served = {found[reader.index] for tensor in op.outputs for reader in tensor.consumers}
            if served and served <= {(Pass.BACKWARD,), (Pass.UPDATE,)}:
                found[op.index] = min(served)
    return found


def _from_inputs(op: Op, earlier: list[tuple[Pass, ...]], accumulates: bool) -> tuple[Pass, ...]:
    if op.cadence == Cadence.UPDATE or op.family == "optimizer":
        return (Pass.UPDATE,)
    if op.recomputed:
        is_clone = op.attributes.get("recomputetype") == "Recomputed" or _in_explicit_stage(op)
        return (Pass.RECOMPUTED,) if is_clone else (Pass.FORWARD, Pass.RECOMPUTED)
    sources = {_pass_of(tensor, earlier) for tensor in op.inputs}
    if op.family == "control":
        sources.clear()
    if not accumulates and (Pass.UPDATE in sources or _reads_optimizer_state(op)):
        return (Pass.UPDATE,)
    if Pass.BACKWARD in sources or op.family == "restore" or _GRADIENT_TYPE.search(op.type):
        return (Pass.BACKWARD,)
    return (Pass.FORWARD,)


def _pass_of(tensor: Tensor, earlier: list[tuple[Pass, ...]]) -> Pass:
    op = tensor.producer
    if op is None or op.family in _MIXING_FAMILIES:
        return Pass.BACKWARD if _GRADIENT.search(tensor.name) else Pass.FORWARD
    return earlier[op.index][0]


def _reads_optimizer_state(op: Op) -> bool:
    return any(t.producer is None and _OPTIMIZER_STATE.search(t.name) for t in op.inputs)


def _in_explicit_stage(op: Op) -> bool:
    return any(graph.startswith("PipelineStage_") for graph in op.calls)
