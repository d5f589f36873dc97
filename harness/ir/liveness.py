"""An estimate of the memory that tensors need along the schedule.

A tensor is live from its producer to its last reader; one that no op produces, and a stash, are
always live. An in-place op's first output shares the memory of the operand that it overwrites.
Code, exchange buffers, padding, recomputation and other stages' micro batches are not counted, so
this ranks programs but does not predict what fits on an IPU.
"""

from __future__ import annotations

from collections import defaultdict

from harness.ir.costs import copy_sources, home_ipu
from harness.ir.model import OpGraph, Tensor


def live_bytes(program: OpGraph) -> list[int]:
    """For each op, the bytes live on its own IPU while it runs."""
    end = len(program.ops)
    storage: dict[Tensor, Tensor] = {}
    for op in program.ops:
        if op.traits.aliases is not None and op.inputs and op.outputs:
            operand = op.inputs[op.traits.aliases]
            storage[op.outputs[0]] = storage.get(operand, operand)
    last_use: dict[Tensor, int] = {}
    for op in program.ops:
        for tensor in op.inputs + op.outputs:
            last_use[storage.get(tensor, tensor)] = op.index

    changes: dict[int, list[tuple[int | None, int]]] = defaultdict(list)
    for tensor, last in last_use.items():
        producer = tensor.producer
        first = producer.index if producer else 0
        if producer is None or producer.family == "stash":
            first, last = 0, end
        ipu = home_ipu(producer) if producer else _first_reader_ipu(tensor)
        changes[first].append((ipu, tensor.bytes))
        changes[last + 1].append((ipu, -tensor.bytes))

    live: dict[int | None, int] = defaultdict(int)
    along_schedule = []
    for op in program.ops:
        for ipu, change in changes.get(op.index, ()):
            live[ipu] += change
        along_schedule.append(live[home_ipu(op)])
    return along_schedule


def _first_reader_ipu(tensor: Tensor) -> int | None:
    readers = [op for op in tensor.consumers if op.family != "control"] or tensor.consumers
    reader = readers[0]
    if reader.family == "copy":
        return copy_sources(reader)[reader.inputs.index(tensor)]
    return reader.ipu
