"""A program in a few dozen lines, laid out so that one change shows as one changed line."""

from __future__ import annotations

from collections import Counter

from harness.ir.model import Stash
from harness.ir.printing import form
from harness.ir.program import Program
from harness.ir.stats import statistics
from harness.text import printable


def summary(program: Program) -> str:
    """Generated names are left out: they change without meaning."""
    totals = statistics(program).totals
    lines = [f"{name.replace('_', ' ')}: {total:,}" for name, total in totals.items() if total]
    if program.graph_breaks:
        lines.append(f"graph breaks: {program.graph_breaks}")
    lines += _section("stashed", Counter(map(_stash, program.stash_buffers)))
    lines += _section("op types", Counter(op.base_type for op in program.ops))
    return "".join(printable(line) + "\n" for line in lines)


def _stash(stash: Stash) -> str:
    if stash.ipu is None:
        return form(stash.tensor)
    return f"IPU {stash.ipu}, stage {stash.stage}: {form(stash.tensor)}, {stash.depth} deep"


def _section(title: str, counts: Counter[str]) -> list[str]:
    rows = [f"{count:6} {name}" for name, count in sorted(counts.items())]
    return ["", f"{title}:", *rows] if rows else []
