"""Whether a case fits in the memory of its IPUs' tiles, and has not grown there."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Mapping

from harness.errors import HarnessError
from harness.plugin.context import Context
from harness.store import Case, Check
from harness.store.history import FILE_NAME, History
from harness.store.records import CheckKind, Status

#: Kept only by a check that passes, so that a rise goes on failing until it is allowed.
_PASSED = "passed_tile_bytes"
_MEASURES = ("tile_bytes", "total_bytes", "always_live_bytes")


def fit_check(context: Context, case: Case, limit: int | None, max_rise: float) -> Check:
    state, target = context.state, context.target
    memory = state.runner.tile_memory(target, case)
    history, earlier = History(state.settings.reports_folder / FILE_NAME), []
    with suppress(HarnessError):  # Closing the run reports a damaged history.
        earlier = history.recent_values(
            _PASSED, case.id, target.name, context.origin, before=state.run.manifest.started
        )
    return judge(case.id, memory, limit, int(earlier[-1]) if earlier else None, max_rise)


def judge(
    case: str, memory: Mapping[str, Any], limit: int | None, before: int | None, max_rise: float
) -> Check:
    """`before` is the fullest tile's bytes when the check last passed."""
    ipus, capacity = memory["ipus"], memory["capacity"]
    number, fullest = max(enumerate(ipus), key=lambda pair: pair[1]["tile_bytes"])
    used = fullest["tile_bytes"]
    where = f"tile {fullest['fullest_tile']} (IPU {number}) needs {used:,} bytes"
    metrics = {
        f"ipu{n}_{name}": float(ipu[name]) for n, ipu in enumerate(ipus) for name in _MEASURES
    }
    status, explanation = Status.FAILED, ""
    if used > capacity:
        summary = f"does not fit: {where}, {used - capacity:,} more than its {capacity:,}"
    elif limit is not None and used > limit:
        summary = f"{where}, {used - limit:,} more than the limit of {limit:,}"
    elif before is not None and used > before * (1 + max_rise):
        summary = f"{where}, {used - before:,} more than when this check last passed"
        explanation = "If this is right, pass a larger max_rise for one run."
    else:
        status, summary = Status.PASSED, f"fits: {where} of {capacity:,}"
        metrics[_PASSED] = float(used)
    return Check(CheckKind.MEMORY, status, summary, case, explanation, metrics=metrics)
