"""A program in a few dozen lines, laid out so that one change shows as one changed line."""

from __future__ import annotations

from collections import Counter
from typing import Iterator
from zlib import crc32

from harness.ir.costs import runs
from harness.ir.model import Op, Part, Stash
from harness.ir.printing import form
from harness.ir.program import Program
from harness.ir.stats import is_kernel, statistics
from harness.text import clipped, printable

_LONGEST_REASON = 160


def summary(program: Program) -> str:
    """Generated names are left out: they change without meaning."""
    totals = _totals(program)
    lines = [f"{name.replace('_', ' ')}: {total:,}" for name, total in totals.items() if total]
    if program.graph_breaks:
        lines.append(f"graph breaks: {program.graph_breaks}")
    lines += _section("stashed", Counter(map(_stash, program.stash_buffers)))
    lines += _section("op types", Counter(op.base_type for op in program.ops))
    lines += _section("exact attributes", Counter(_exact_attributes(program)))
    lines += _section("values", Counter(_values(program)))
    for name, level in program.levels.items():
        lines += _section(name, Counter(map(_kernel, filter(is_kernel, level.ops))))
    lines += _section("events", _events(program))
    chosen = sorted(program.chosen_settings & program.settings.keys())
    settings = [f"  {name} = {program.settings[name]!r}" for name in chosen]
    lines += ["", "settings:", *settings] if settings else []
    return "".join(printable(line) + "\n" for line in lines)


def _totals(program: Program) -> dict[str, int]:
    totals = statistics(program).totals
    # The summaries that are stored with older captures leave fused attention out, and stay valid.
    for op in program.ops if Part.LAYOUTS in program.missing else ():
        if op.family == "attention":
            flops = runs(op) * program.dialect.flops(op)
            totals["flops"] -= flops
            totals["recomputed_flops"] -= flops * op.recomputed
    return totals


def _stash(stash: Stash) -> str:
    if stash.ipu is None:
        return form(stash.tensor)
    return f"IPU {stash.ipu}, stage {stash.stage}: {form(stash.tensor)}, {stash.depth} deep"


def _exact_attributes(program: Program) -> Iterator[str]:
    for op in program.ops:
        for name in op.exact & op.attributes.keys():
            yield f"{op.base_type} {name} = {op.attributes[name]!r}"


def _values(program: Program) -> Iterator[str]:
    for tensor in program.tensors:
        if value := tensor.value:
            name = f"{tensor.name} " * (tensor.role == "weight")
            # Its text may leave elements out, and a change to any must show.
            whole = f" #{crc32(repr(value).encode()):08x}" * (tensor.elements > 1)
            yield f"{name}{form(tensor)} = {value}{whole}"
    if Part.VALUES not in program.missing:
        for op in program.ops:
            yield from (f"{op.base_type} {number!r}" for number in program.dialect.literals(op))


def _kernel(op: Op) -> str:
    return op.type + ", not vectorised" * (op.attributes.get("vectorised") is False)


def _events(program: Program) -> Counter[str]:
    """Lines of source are left out: they move with any edit."""
    counts: Counter[str] = Counter()
    for event in program.events if Part.EVENTS not in program.missing else ():
        ops = ", ".join(f"{count} {name}" for name, count in sorted(event.ops.items()))
        where = f"{event.kind.replace('_', ' ')} in {event.scope or 'the model'}"
        what = ops or clipped(event.reason, _LONGEST_REASON)
        counts[f"{where}: {what}"] += 1 if ops else event.count
    return counts


def _section(title: str, counts: Counter[str]) -> list[str]:
    rows = [f"{count:6} {name}" for name, count in sorted(counts.items())]
    return ["", f"{title}:", *rows] if rows else []
