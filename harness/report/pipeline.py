"""The figures behind the pipeline picture: work by IPU and stage, and the copies between them."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, Optional, Tuple, Union

from harness.ir import costs
from harness.ir.model import Op, Program, Tensor
from harness.ir.stashes import find_stashes

#: A stage, a phase, or a word for work that has neither.
Column = Union[int, str]
Cell = Tuple[Optional[int], Column]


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
    copies: dict[tuple[Cell, Cell], Counter[str]] = defaultdict(Counter)
    for op in program.ops:
        if op.cadence == "ramp":
            continue
        if op.family != "copy":
            cell = cells[op.ipu, column(op)]
            cell["ops"] += 1
            cell["flops"] += costs.runs(op) * costs.flops(op)
            continue
        for ipu, sent, received in zip(costs.copy_sources(op), op.inputs, op.outputs):
            start, end = copy_columns(op, sent, received)
            copy = copies[(ipu, start), (costs.home_ipu(op), end)]
            copy.update(tensors=1, bytes=costs.runs(op) * sent.bytes)
    for stash in find_stashes(program):
        steady = [op for op in stash.writes if op.cadence != "ramp"]
        where = column(steady[0]) if steady else "Forward"
        cells[stash.ipu, where].update(stashes=1, stash=stash.bytes)

    measures = ("ops", "flops", "stashes", "stash")
    return {
        "columns": "Phase" if phased else "Stage",
        "cells": [
            {"ipu": ipu, "column": where, **{measure: cell[measure] for measure in measures}}
            for (ipu, where), cell in cells.items()
        ],
        "copies": [{"from": start, "to": end, **copy} for (start, end), copy in copies.items()],
    }
