"""The figures behind the pipeline picture: work by IPU and stage, and the copies between them."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, NamedTuple, Optional, Tuple, Union

from harness.ir import Op, Program, Tensor, costs

#: A stage, a phase, or a word for work that has neither.
Column = Union[int, str]
Cell = Tuple[Optional[int], Column]


class TensorRow(NamedTuple):
    """A stashed or copied tensor, and the position of the op that writes or copies it."""

    name: str
    bytes: int
    op: int | None


def pipeline_of(program: Program) -> dict[str, Any]:
    """FLOPs and bytes are for one micro batch and one update, as `harness stats` counts them."""
    staged = any(op.stage is not None for op in program.ops)
    phased = not staged and any(op.phase is not None for op in program.ops)

    def column(op: Op) -> Column:
        number = op.phase if phased else op.stage
        if op.cadence == "update":
            return "Weight update"
        if number is not None:
            return number
        if op.backward is not None:
            return "Backward" if op.backward else "Forward"
        return "Other" if staged or phased else "Micro batch"

    def copy_columns(copy: Op, sent: Tensor, received: Tensor) -> tuple[Column, Column]:
        """A pipelined copy reaches the next stage; any other, the op that first reads it."""
        sender = sent.producer if copy.stage is None and sent.producer else copy
        start = column(sender)
        if staged and isinstance(start, int):
            return start, start + 1
        return start, column(next(iter(received.consumers), copy))

    cells: dict[Cell, Counter[str]] = defaultdict(Counter)
    stashed: dict[Cell, list[TensorRow]] = defaultdict(list)
    copied: dict[tuple[Cell, Cell], list[TensorRow]] = defaultdict(list)
    for op in program.ops:
        if op.cadence == "ramp":
            continue
        if not op.traits.route:
            cells[op.ipu, column(op)].update(
                ops=1, flops=costs.runs(op) * program.dialect.flops(op)
            )
            continue
        for ipu, sent, received in zip(costs.copy_sources(op), op.inputs, op.outputs):
            start, end = copy_columns(op, sent, received)
            route = (ipu, start), (costs.home_ipu(op), end)
            copied[route].append(TensorRow(sent.name, costs.runs(op) * sent.bytes, op.index))
    for stash in program.stash_buffers:
        write = next((op for op in stash.writes if op.cadence != "ramp"), None)
        row = TensorRow(stash.tensor.name, stash.bytes, write.index if write else None)
        stashed[stash.ipu, column(write) if write else "Forward"].append(row)

    boxes = dict.fromkeys([*cells, *stashed, *(cell for route in copied for cell in route)])
    return {
        "columns": "Phase" if phased else "Stage",
        "cells": [
            {"ipu": box[0], "column": box[1], **cells[box], **_listed(stashed[box], "stash")}
            for box in boxes
        ],
        "copies": [
            {"from": start, "to": end, **_listed(rows, "bytes")}
            for (start, end), rows in copied.items()
        ],
    }


def _listed(tensors: list[TensorRow], total: str) -> dict[str, Any]:
    """The tensors, the largest first, and their bytes under the key `total`."""
    rows = sorted(tensors, key=lambda tensor: -tensor.bytes)
    return {"tensors": rows, "count": len(rows), total: sum(row.bytes for row in rows)}
