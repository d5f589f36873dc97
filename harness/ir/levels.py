"""How a lower level of IR relates to the first."""

from __future__ import annotations

from typing import Iterable

from msgspec.structs import force_setattr

from harness.ir.model import Op, OpGraph


def trace_origins(levels: Iterable[OpGraph], first_level: Iterable[Op]) -> None:
    """Fill in each op's `computes`. One that only repeats earlier work is `recomputed` too."""
    lower = [op for level in levels for op in level.ops if op.origins]
    named = {op.name: op for op in first_level} if lower else {}
    for op in lower:
        computes = tuple(named[name] for name in op.origins if name in named)
        force_setattr(op, "computes", computes)
        force_setattr(op, "recomputed", {each.recomputed for each in computes} == {True})
