"""An estimate of the memory that tensors need along the schedule.

A tensor is live from its producer to its last reader. One that no op produces and a stash are
always live, and a result of the step stays live. An in-place op's first output shares the memory
of the operand that it overwrites. Code, exchange buffers, padding, recomputation and other stages'
micro batches are not counted, so this ranks programs but does not predict what fits on an IPU.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Iterator, NamedTuple

from harness.ir.costs import copy_sources, home_ipu
from harness.ir.levels import lowest_level
from harness.ir.model import Op, OpGraph, Tensor
from harness.ir.program import Program


class Peak(NamedTuple):
    bytes: int
    #: The first op during which that much is live, on its IPU.
    op: Op
    #: What is live then, the largest first.
    tensors: tuple[Tensor, ...]


class _Lifetime(NamedTuple):
    tensor: Tensor
    ipu: int | None
    first: int
    last: int


def live_bytes(program: OpGraph) -> tuple[int, ...]:
    """For each op, the bytes live on its own IPU while it runs."""
    cached = vars(program)  # The totals, the peak, the diff and the report all ask.
    if "live_bytes" not in cached:
        cached["live_bytes"] = tuple(_live_bytes(program))
    return cached["live_bytes"]


def _live_bytes(program: OpGraph) -> Iterator[int]:
    changes: dict[int, list[tuple[int | None, int]]] = defaultdict(list)
    for tensor, ipu, first, last in _lifetimes(program):
        changes[first].append((ipu, tensor.bytes))
        changes[last + 1].append((ipu, -tensor.bytes))
    live: dict[int | None, int] = defaultdict(int)
    for op in program.ops:
        for ipu, change in changes.get(op.index, ()):
            live[ipu] += change
        yield live[home_ipu(op)]


def peak(program: Program) -> Peak:
    """In the lowest level of the program, which is nearest to what runs."""
    level = lowest_level(program)
    live = live_bytes(level)
    op = max(level.ops, key=lambda op: -1 if op.traits.route else live[op.index])
    tensors = [
        tensor
        for tensor, ipu, first, last in _lifetimes(level)
        if first <= op.index <= last and ipu == home_ipu(op) and tensor.bytes
    ]
    return Peak(live[op.index], op, tuple(sorted(tensors, key=lambda tensor: -tensor.bytes)))


def _lifetimes(program: OpGraph) -> Iterator[_Lifetime]:
    """Of the tensors that have memory of their own."""
    end = len(program.ops)
    last_use = {tensor: op.index for op in program.ops for tensor in op.inputs + op.outputs}
    for op in reversed(program.ops):
        for tensor in reversed(op.outputs):
            last = end if _outlasts_the_step(tensor) else last_use[tensor]
            last_use[tensor] = last
            if owners := _owners(op, tensor):
                del last_use[tensor]
                last_use.update((each, max(last_use.get(each, 0), last)) for each in owners)
    for tensor, last in last_use.items():
        if producer := tensor.producer:
            span = (0, end) if producer.family == "stash" else (producer.index, last)
            yield _Lifetime(tensor, home_ipu(producer), *span)
        elif tensor.consumers:
            span = (tensor.consumers[0].index, last) if tensor.role == "gradient" else (0, end)
            yield _Lifetime(tensor, _first_reader_ipu(tensor), *span)


def _owners(op: Op, output: Tensor) -> tuple[Tensor, ...]:
    """The earlier tensors in whose memory an output lives."""
    if op.traits.aliases is not None and op.inputs and output is op.outputs[0] and not op.copies:
        return (op.inputs[op.traits.aliases],)
    return output.shares


def _outlasts_the_step(tensor: Tensor) -> bool:
    """A gradient, which nothing reads, or what the model returns."""
    readers = tensor.consumers
    return tensor.returned and (not readers or any(not op.outputs for op in readers))


def _first_reader_ipu(tensor: Tensor) -> int | None:
    readers = [op for op in tensor.consumers if op.family != "control"] or tensor.consumers
    reader = readers[0]
    if reader.family == "copy":
        return copy_sources(reader)[reader.inputs.index(tensor)]
    return reader.ipu
