"""Programs and diffs as the page's scripts read them. `assets/data.js` is the other half."""

from __future__ import annotations

from typing import Any, Iterable

from harness.ir import Op, Program, Tensor
from harness.ir.costs import copy_sources, home_ipu
from harness.ir.levels import lowest_level
from harness.ir.model import Part
from harness.ir.stats import is_kernel
from harness.text import quantity, size

_CADENCES = {"update": "once a weight update", "ramp": "filling or draining the pipeline"}


def encode_program(program: Program) -> dict[str, Any]:
    """Ops and tensors as rows. Ops repeat themselves, so their tables of facts are shared."""
    positions = {tensor: position for position, tensor in enumerate(program.tensors)}
    tables: dict[tuple[tuple[str, str], ...], int] = {}
    # The reader gives equal attributes one mapping, which the program keeps alive.
    known_attributes: dict[int, int] = {}

    def table(items: Iterable[tuple[str, Any]]) -> int:
        return tables.setdefault(tuple((key, _spelt(value)) for key, value in items), len(tables))

    ops, lowest = [], lowest_level(program)
    for op in program.ops:
        if id(op.attributes) not in known_attributes:
            known_attributes[id(op.attributes)] = table(op.attributes.items())
        ops.append(
            (
                op.type,
                op.base_type,
                op.name,
                op.scope,
                " > ".join(op.calls),
                int(op.family == "view"),
                table(_facts(op)),
                known_attributes[id(op.attributes)],
                op.input_indices,
                [positions[tensor] for tensor in op.inputs],
                [positions[tensor] for tensor in op.outputs],
            )
        )
    return {
        "ops": ops,
        "tensors": [(t.name, t.dtype, t.shape, _notes(t), _contents(t)) for t in program.tensors],
        "kernels": [_kernel(op, lowest) for op in lowest.ops if is_kernel(op) and op.computes],
        "has": {
            "kernels": lowest is not program,
            "contents": program.missing.keys().isdisjoint((Part.VALUES, Part.LAYOUTS)),
        },
        "tables": [dict(items) for items in tables],
    }


def encode_settings(program: Program, other: Program | None = None) -> dict[str, str]:
    """Those that either program has set, and those in which the two differ."""
    ours, theirs = program.settings, other.settings if other else {}
    chosen = program.chosen_settings | (other or program).chosen_settings
    return {
        name: _spelt(value)
        for name, value in sorted(ours.items())
        if name in chosen or theirs.get(name, value) != value
    }


def encode_pairs(pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Runs of [before, after, length]: a schedule seldom changes much."""
    runs: list[list[int]] = []
    for before, after in pairs:
        if runs and before - runs[-1][0] == after - runs[-1][1] == runs[-1][2]:
            runs[-1][2] += 1
        else:
            runs.append([before, after, 1])
    return runs


def spell_total(measure: str, value: int) -> str:
    if "bytes" in measure:
        return size(value)
    return quantity(value) if "flops" in measure else f"{value:,}"


def _facts(op: Op) -> list[tuple[str, Any]]:
    region = op.region
    sources = dict.fromkeys(copy_sources(op) if op.family == "copy" else ())
    facts = {
        "IPU": f"{','.join(map(str, sources))}→{home_ipu(op)}" if sources else op.ipu,
        "stage": op.stage,
        "phase": op.phase,
        "recomputed": "yes" if op.recomputed else None,
        "pass": "backward" if op.backward else None,
        "runs": _CADENCES.get(op.cadence),
        "inside": region and region.kind + (f", {region.trips} trips" if region.trips else ""),
    }
    return [(key, value) for key, value in facts.items() if value is not None]


def _kernel(op: Op, level: Program) -> tuple[Any, ...]:
    flags = [name for name, value in op.attributes.items() if value is True]
    return op.type, level.dialect.moved_bytes(op), flags, [each.index for each in op.computes]


def _contents(tensor: Tensor) -> str:
    parts = (
        tensor.value and f"= {tensor.value}",
        tensor.strides and f"strides {_spelt(tensor.strides)}",
    )
    return ", ".join(part for part in parts if part)


def _notes(tensor: Tensor) -> str:
    notes = (tensor.role, "saved for backward" * tensor.saved, "a guessed join" * tensor.guessed)
    return ", ".join(filter(None, notes))


def _spelt(value: Any) -> str:
    if isinstance(value, (tuple, list)):
        return f"[{', '.join(map(_spelt, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
