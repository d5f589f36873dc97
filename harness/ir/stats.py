"""A program's totals, for each IPU and stage."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

import msgspec

from harness.ir import costs
from harness.ir.levels import lowest_level
from harness.ir.liveness import live_bytes
from harness.ir.model import Cadence, Op
from harness.ir.program import Program

CADENCES = tuple(Cadence)
PEAK = "peak_live_bytes_estimate"


class Row(msgspec.Struct, frozen=True):
    """The work of one stage on one IPU, at one cadence. A copy belongs to the IPU that sends it."""

    cadence: Cadence
    ipu: int | None
    stage: int | None
    ops: int = 0
    stashes: int = 0
    stash_bytes: int = 0
    copied_bytes: int = 0
    all_reduced_bytes: int = 0
    #: Sent to remote buffers, and fetched from them.
    remote_bytes: int = 0
    remote_loaded_bytes: int = 0
    flops: int = 0
    recomputed_flops: int = 0
    #: These three are of the lowest level that was captured.
    peak_live_bytes_estimate: int = 0
    kernels: int = 0
    moved_bytes: int = 0


MEASURES = Row.__struct_fields__[3:]


class Stats(msgspec.Struct, frozen=True):
    compiler: str
    types: dict[str, int]
    rows: tuple[Row, ...]
    #: For one micro batch and one weight update. The peak is that of the fullest IPU.
    totals: dict[str, int]
    regions: tuple[dict[str, Any], ...]
    guessed_joins: int
    graph_breaks: int
    reordered: bool
    #: How many ops of each type may do heavy work that `flops` leaves out.
    unknown_costs: dict[str, int]

    def to_json(self) -> dict[str, Any]:
        return {"format": 1, **msgspec.to_builtins(self)}


def statistics(program: Program) -> Stats:
    cells: dict[tuple[Cadence, int | None, int | None], Counter[str]] = defaultdict(Counter)
    for op in program.ops:
        runs = costs.runs(op)
        senders = costs.copy_sources(op) if op.family == "copy" else ()
        cell = cells[op.cadence, senders[0] if senders else op.ipu, op.stage]
        cell["ops"] += 1
        flops = runs * program.dialect.flops(op)
        cell["flops"] += flops
        cell["recomputed_flops"] += flops * op.recomputed
        if op.traits.all_reduces:
            cell["all_reduced_bytes"] += runs * sum(tensor.bytes for tensor in op.inputs)
        for ipu, tensor in zip(senders, op.inputs):
            cells[op.cadence, ipu, op.stage]["copied_bytes"] += runs * tensor.bytes
        for is_store, ipu, tensor in program.dialect.remote_transfers(op):
            measure = "remote_bytes" if is_store else "remote_loaded_bytes"
            cells[op.cadence, ipu, op.stage][measure] += runs * tensor.bytes
    lowest = lowest_level(program)
    for op, live in zip(lowest.ops, live_bytes(lowest)):
        if op.traits.family != "copy":
            cell = cells[op.cadence, op.ipu, op.stage]
            cell[PEAK] = max(cell[PEAK], live)
            cell["kernels"] += is_kernel(op)
            cell["moved_bytes"] += costs.runs(op) * lowest.dialect.moved_bytes(op)
    for stash in program.stash_buffers:
        cell = cells[Cadence.MICRO_BATCH, stash.ipu, stash.stage]
        cell.update(stashes=1, stash_bytes=stash.bytes)

    unsorted = (Row(*key, *(cell[name] for name in MEASURES)) for key, cell in cells.items())
    rows = sorted(unsorted, key=_row_order)
    totals = {measure: sum(getattr(row, measure) for row in rows) for measure in MEASURES}
    totals[PEAK] = max((row.peak_live_bytes_estimate for row in rows), default=0)
    return Stats(
        program.compiler,
        program.types(),
        tuple(rows),
        totals,
        tuple(
            {"kind": r.kind, "graph": r.graph, "trips": r.trips, "guessed": r.guessed}
            for r in program.regions
        ),
        sum(tensor.guessed for tensor in program.tensors),
        program.graph_breaks,
        program.reordered,
        dict(Counter(op.type for op in filter(program.dialect.has_unknown_cost, program.ops))),
    )


def is_kernel(op: Op) -> bool:
    return bool(op.traits.kind) and not op.traits.idle


def _row_order(row: Row) -> tuple[Any, ...]:
    return CADENCES.index(row.cadence), row.ipu is None, row.ipu, row.stage is None, row.stage
