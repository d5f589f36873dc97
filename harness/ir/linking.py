"""The step after every reader: join ops through their tensors, and put them in order."""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Any, Sequence

from msgspec.structs import force_setattr

from harness.errors import HarnessError
from harness.ir.dialect import Dialect
from harness.ir.model import Op, Tensor
from harness.ir.program import Program


def link(dialect: Dialect, ops: Sequence[Op], **fields: Any) -> Program:
    """Make a Program of fresh ops, filling in `index`, `traits`, `producer` and `consumers`.

    The order given is kept, except that an op waits for its producers.
    """
    traits = {name: dialect.traits(name) for name in {op.type for op in ops}}
    for index, op in enumerate(ops):
        force_setattr(op, "index", index)
        force_setattr(op, "traits", traits[op.type])
        for tensor in op.outputs:
            if tensor.producer is not None and tensor.producer is not op:
                raise HarnessError(f"two ops produce the tensor {tensor.name!r}")
            force_setattr(tensor, "producer", op)
    consumers: dict[Tensor, list[Op]] = {}
    for op in ops:
        for tensor in op.inputs:
            if tensor.producer is not None and tensor.producer.index >= op.index:
                return link(dialect, _producers_first(ops), **{**fields, "reordered": True})
            consumers.setdefault(tensor, []).append(op)
    for tensor, readers in consumers.items():
        force_setattr(tensor, "consumers", tuple(readers))
    return Program(tuple(ops), dialect=dialect, **fields)


def _needs(op: Op) -> set[int]:
    needs = {t.producer.index for t in op.inputs if t.producer is not None}
    return needs | {op.region.owner.index} if op.region else needs


def _producers_first(ops: Sequence[Op]) -> list[Op]:
    waiting = [_needs(op) for op in ops]
    followers: list[list[int]] = [[] for _ in ops]
    for index, needs in enumerate(waiting):
        for need in needs:
            followers[need].append(index)
    ready = [index for index, needs in enumerate(waiting) if not needs]
    ordered = []
    while ready:
        index = heappop(ready)
        ordered.append(ops[index])
        for follower in followers[index]:
            waiting[follower].remove(index)
            if not waiting[follower]:
                heappush(ready, follower)
    if len(ordered) < len(ops):
        raise HarnessError(f"the dataflow has a cycle, through {_on_a_cycle(ops, waiting)!r}")
    return ordered


def _on_a_cycle(ops: Sequence[Op], waiting: list[set[int]]) -> Op:
    index = next(index for index, needs in enumerate(waiting) if needs)
    seen = set()
    while index not in seen:
        seen.add(index)
        index = min(waiting[index])
    return ops[index]
