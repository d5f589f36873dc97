"""PopART's stashes: ops under implicit pipelining, and slices of a buffer under explicit."""

from __future__ import annotations

from harness.ir.model import Cadence, Op, OpGraph, Stash, Tensor


def stashes(graph: OpGraph) -> list[Stash]:
    implicit = [_implicit(op) for op in graph.of_family("stash") if op.inputs]
    return implicit + _explicit(graph)


def _implicit(op: Op) -> Stash:
    readers = [reader for buffer in op.outputs for reader in buffer.consumers]
    restores = tuple(reader for reader in readers if reader.family == "restore")
    depth = op.attributes.get("stashSize")
    depth = depth if isinstance(depth, int) else 1
    return Stash(op.inputs[0], op.ipu, op.stage, depth, (op,), restores)


def _explicit(graph: OpGraph) -> list[Stash]:
    """A stage writes slices, at a counter that wraps, into a buffer that it is handed."""
    writes: dict[Tensor, list[Op]] = {}
    for op in graph.of_family("slice"):
        if op.base_type == "DynamicUpdate" and op.stage is not None and len(op.inputs) == 3:
            buffer, counter, _ = op.inputs
            if any(reader.base_type == "IncrementMod" for reader in counter.consumers):
                writes.setdefault(_allocation(buffer), []).append(op)
    slices: dict[Tensor, list[Op]] = {buffer: [] for buffer in writes}
    for op in graph.of_family("slice"):
        if op.base_type == "DynamicSlice" and op.inputs:
            slices.get(_allocation(op.inputs[0]), []).append(op)
    stashes = []
    for buffer, ops in writes.items():
        steady = next((op for op in ops if op.cadence != Cadence.RAMP), ops[0])
        depth = (buffer.shape or (1,))[0]
        stashes.append(
            Stash(
                steady.inputs[2], steady.ipu, steady.stage, depth, tuple(ops), tuple(slices[buffer])
            )
        )
    return stashes


def _allocation(buffer: Tensor) -> Tensor:
    """The tensor that the buffer began as, before any write or loop renamed it."""
    while (op := buffer.producer) is not None:
        if op.base_type == "DynamicUpdate":
            earlier = op.input(0)
        elif op.type == "Loop":
            # Output n is the last value of operand n + 2.
            earlier = op.input(op.output_indices[op.outputs.index(buffer)] + 2)
        else:
            earlier = None
        if earlier is None:
            break
        buffer = earlier
    return buffer
