"""Live memory over a step, as `assets/panels/memory.js` draws it."""

from __future__ import annotations

from typing import Any

from harness.ir import Op, Program
from harness.ir.costs import home_ipu
from harness.ir.levels import lowest_level
from harness.ir.liveness import live_bytes, peak

_POINTS, _TENSORS = 200, 8


def memory_of(program: Program) -> dict[str, Any] | None:
    """On the IPU that has the peak. Each point is the most that is live over a run of ops."""
    level = lowest_level(program)
    if not level.ops:
        return None
    top = peak(program)
    ipu = home_ipu(top.op)
    live = [
        count
        for op, count in zip(level.ops, live_bytes(level))
        if home_ipu(op) == ipu and not op.traits.route
    ] or [top.bytes]
    step = -(-len(live) // _POINTS)

    def first_level(op: Op | None) -> int | None:
        ops = (op,) if op and level is program else op.computes if op else ()
        return ops[-1].index if ops else None

    return {
        "points": [max(live[at : at + step]) for at in range(0, len(live), step)],
        "over": level.dialect.noun,
        "bytes": top.bytes,
        "ipu": ipu,
        "op": first_level(top.op),
        "count": len(top.tensors),
        "tensors": [
            (t.name, t.dtype, t.shape, t.bytes, first_level(t.producer))
            for t in top.tensors[:_TENSORS]
        ],
    }
