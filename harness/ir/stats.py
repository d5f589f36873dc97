"""A program's totals, for each IPU and stage."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

import msgspec

from harness.ir import costs
from harness.ir.liveness import live_bytes
from harness.ir.model import Cadence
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
    peak_live_bytes_estimate: int = 0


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

    def to_json(self) -> dict[str, Any]:
        return {"format": 1, **msgspec.to_builtins(self)}


def statistics(program: Program) -> Stats:
    cells: dict[tuple[Cadence, int | None, int | None], Counter[str]] = defaultdict(Counter)
    for op, live in zip(program.ops, live_bytes(program)):
        runs = costs.runs(op)
        senders = costs.copy_sources(op) if op.family == "copy" else ()
        cell = cells[op.cadence, senders[0] if senders else op.ipu, op.stage]
        cell["ops"] += 1
        if not senders:
            cell[PEAK] = max(cell[PEAK], live)
        flops = runs * program.dialect.flops(op)
        cell["flops"] += flops
        cell["recomputed_flops"] += flops * op.recomputed
        cell["all_reduced_bytes"] += runs * costs.all_reduced_bytes(op)
        for ipu, tensor in zip(senders, op.inputs):
            cells[op.cadence, ipu, op.stage]["copied_bytes"] += runs * tensor.bytes
        for is_store, ipu, tensor in program.dialect.remote_transfers(op):
            measure = "remote_bytes" if is_store else "remote_loaded_bytes"
            cells[op.cadence, ipu, op.stage][measure] += runs * tensor.bytes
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
    )


def _row_order(row: Row) -> tuple[Any, ...]:
    return CADENCES.index(row.cadence), row.ipu is None, row.ipu, row.stage is None, row.stage
