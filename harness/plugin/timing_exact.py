"""What is counted beside a timing. Counts have no noise, so they are judged with no rerun."""

from __future__ import annotations

from typing import Iterator, Mapping, Sequence

from harness.ir import Program
from harness.ir.stats import PEAK, statistics
from harness.runner.trials import Compile
from harness.store import Check
from harness.store.records import CheckKind, Status
from harness.store.timings import Exact
from harness.text import quantity, size

CYCLES, ALLOCATED = "cycles", "allocated_bytes"
#: Each measure's name, and how its amount is spelt.
_MEASURES = {
    CYCLES: ("cycles", "{:,}".format),
    "kernels": ("kernels", "{:,}".format),
    "moved_bytes": ("bytes moved", size),
    PEAK: ("estimated peak memory", size),
    ALLOCATED: ("allocated memory", size),
    "flops": ("FLOPs", quantity),
    "recomputed_flops": ("recomputed FLOPs", quantity),
    "stash_bytes": ("bytes stashed", size),
    "copied_bytes": ("bytes copied between IPUs", size),
    "all_reduced_bytes": ("bytes all-reduced", size),
    "remote_bytes": ("bytes stored remotely", size),
    "remote_loaded_bytes": ("bytes loaded from remote memory", size),
}
_OF_KERNELS = ("kernels", "moved_bytes", PEAK)


def measures_of(program: Program) -> dict[str, int]:
    """Its totals, less those of a level that was not captured."""
    unknown = _OF_KERNELS if "kernels" in program.missing else ()
    totals = statistics(program).totals
    return {name: totals[name] for name in _MEASURES if name in totals and name not in unknown}


def loads_from_cache(compiles: Sequence[Compile]) -> bool | None:
    """The first one fills the cache."""
    return any(each.cached for each in compiles) if compiles[1:] else None


def completed(first: Exact, second: Exact) -> Exact:
    """The first, with what it does not know taken from the second."""
    return Exact(
        {**second.measures, **first.measures},
        second.recompiles if first.recompiles is None else first.recompiles,
        second.loads_from_cache if first.loads_from_cache is None else first.loads_from_cache,
    )


def paired(before: Exact, now: Exact) -> dict[str, list[int]]:
    """Each measure that both know, and that is not 0 in both."""
    both = (name for name in _MEASURES if name in before.measures and name in now.measures)
    pairs = {name: [before.measures[name], now.measures[name]] for name in both}
    return {name: pair for name, pair in pairs.items() if any(pair)}


def changes_text(measures: Mapping[str, Sequence[int]]) -> str:
    """Such as "kernels 3 to 5 (+66.7%)". Empty if none has changed."""
    return ", ".join(
        f"{_MEASURES[name][0]} {_MEASURES[name][1](old)} to {_MEASURES[name][1](new)}"
        + (f" ({new / old - 1:+.1%})" if old else "")
        for name, (old, new) in measures.items()
        if old != new
    )


def steady_text(measures: Mapping[str, Sequence[int]]) -> str:
    steady = ((*_MEASURES[name], new) for name, (old, new) in measures.items() if old == new)
    return ", ".join(f"{name} {spell(amount)}" for name, spell, amount in steady)


def lost_cache(case: str, before: Exact, now: Exact, against: str, advice: str) -> Iterator[Check]:
    if before.loads_from_cache and now.loads_from_cache is False:
        summary = f"a new process no longer loads from the executable cache, as one did {against}"
        cause = (
            "Each process compiles again. Either the cache's key differs from one process to the "
            "next, or the compiler declines to cache this graph."
        )
        yield Check(
            CheckKind.RECOMPILES, Status.FAILED, summary, case, f"{cause}\n{advice}".strip()
        )
