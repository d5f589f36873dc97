"""`harness stats`, for a terminal."""

from __future__ import annotations

import textwrap
from typing import Callable

from harness.dialects import DIALECTS
from harness.ir import Program
from harness.ir.liveness import peak
from harness.ir.printing import form, mention
from harness.ir.stats import CADENCES, PEAK, Row, Stats, statistics
from harness.text import plural, printable, quantity, size

_TENSORS_SHOWN = 5
_TITLES = {
    "micro_batch": "Once a micro batch",
    "update": "Once a weight update",
    "ramp": "Filling and draining the pipeline (costed above)",
}
_COLUMNS: dict[str, tuple[str, Callable[[Row], str]]] = {
    "ops": ("ops", lambda row: f"{row.ops:,}"),
    "kernels": ("kernels", lambda row: f"{row.kernels:,}"),
    "flops": ("FLOPs", lambda row: quantity(row.flops)),
    "recomputed_flops": ("recomputed", lambda row: f"{row.recomputed_flops / row.flops:.0%}"),
    "stash_bytes": ("stashed", lambda row: f"{size(row.stash_bytes)} in {row.stashes}"),
    "copied_bytes": ("copied", lambda row: size(row.copied_bytes)),
    "all_reduced_bytes": ("all-reduced", lambda row: size(row.all_reduced_bytes)),
    "remote_bytes": ("to remote", lambda row: size(row.remote_bytes)),
    "remote_loaded_bytes": ("from remote", lambda row: size(row.remote_loaded_bytes)),
    "moved_bytes": ("moved", lambda row: size(row.moved_bytes)),
    PEAK: ("peak live (estimate)", lambda row: size(row.peak_live_bytes_estimate)),
}


def stats_text(program: Program) -> str:
    stats = statistics(program)
    lines = [f"{plural(stats.totals['ops'], 'op')} of {plural(len(stats.types), 'type')}, inlined"]
    for cadence in CADENCES:
        if rows := [row for row in stats.rows if row.cadence == cadence]:
            lines += ["", _TITLES[cadence], *_table(rows)]
    types = ", ".join(f"{count:,}\0{printable(name)}" for name, count in stats.types.items())
    lines += ["", textwrap.fill(types, 100, break_long_words=False).replace("\0", " ")]
    notes = [*_peak(program), *_notes(stats), *_not_captured(program)]
    return "\n".join(lines + [""] * bool(notes) + notes)


def _table(rows: list[Row]) -> list[str]:
    columns = [
        [title, *("-" if getattr(row, field) is None else str(getattr(row, field)) for row in rows)]
        for field, title in (("ipu", "IPU"), ("stage", "stage"))
        if any(getattr(row, field) is not None for row in rows)
    ]
    columns += [
        [title, *(spell(row) if getattr(row, field) else "-" for row in rows)]
        for field, (title, spell) in _COLUMNS.items()
        if any(getattr(row, field) for row in rows)
    ]
    aligned = [[cell.rjust(max(map(len, column)) + 2) for cell in column] for column in columns]
    return list(map("".join, zip(*aligned)))


def _peak(program: Program) -> list[str]:
    _, op, tensors = peak(program)
    lines = [f"The peak is at {mention(op)}. The largest of what is live then:"]
    lines += [f"{size(t.bytes):>12}  {form(t)} {t.name}" for t in tensors[:_TENSORS_SHOWN]]
    return list(map(printable, lines)) if tensors else []


def _not_captured(program: Program) -> list[str]:
    levels = {name: why for name, why in program.missing.items() if name in DIALECTS}
    return [printable(f"The {name} were not captured: {why}") for name, why in levels.items()]


def _notes(stats: Stats) -> list[str]:
    notes = []
    if stats.unknown_costs:
        types = [f"{count:,} {name}" for name, count in stats.unknown_costs.items()]
        notes.append(printable(f"Of unknown cost, and not in the FLOPs: {', '.join(types)}"))
    for region in stats.regions:
        trips = "" if region["trips"] is None else f", {plural(region['trips'], 'trip')}"
        guess = ", its If is a guess" * region["guessed"]
        notes.append(printable(f"{region['kind'].title()} {region['graph']}{trips}{guess}"))
    if stats.graph_breaks:
        notes.append(plural(stats.graph_breaks, "graph break"))
    if stats.guessed_joins:
        notes.append(
            f"{plural(stats.guessed_joins, 'tensor')} joined through a call or loop by a guess: "
            "`harness show` marks each with ?"
        )
    if stats.reordered:
        notes.append(
            "The file is not in schedule order, so the peak follows an order that we chose"
        )
    return notes
