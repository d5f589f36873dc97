"""The timing part of a capture or a baseline."""

from __future__ import annotations

import hashlib
import json
from typing import Dict, List, Mapping, Sequence

import msgspec

from harness.errors import CorruptFile, HarnessError
from harness.store.records import FORMAT, Case, Entry, Origin
from harness.timing import Trial


class _Process(msgspec.Struct, frozen=True):
    values: List[float]
    reference: List[float] = []


class _Timing(msgspec.Struct, frozen=True):
    summary: str
    metric: str
    settings: Dict[str, str]
    processes: List[_Process]
    reference_software: str = ""


def timing_variant(metric: str, origin: Origin, settings: Mapping[str, str]) -> str:
    """Timings are compared only when all of these agree."""
    key = json.dumps([origin.device, origin.hardware, settings], sort_keys=True)
    return f"{metric}-{hashlib.sha256(key.encode()).hexdigest()[:10]}"


def timing_entry(
    case: Case,
    origin: Origin,
    trials: Sequence[Trial],
    *,
    metric: str,
    settings: Mapping[str, str],
    reference_software: str,
    headline: str,
) -> Entry:
    facts = {"device": origin.device, **origin.hardware, **settings}
    summary = "\n".join([headline, *(f"{name}: {value}" for name, value in facts.items())])
    processes = [_Process(_rounded(t.values), _rounded(t.reference)) for t in trials]
    timing = _Timing(summary, metric, dict(settings), processes, reference_software)
    return Entry(
        format=FORMAT,
        part="timing",
        variant=timing_variant(metric, origin, settings),
        case=case,
        origin=origin,
        data=msgspec.to_builtins(timing),
    )


def read_timing(entry: Entry) -> tuple[list[Trial], str]:
    """Its trials, and the software that ran its reference workload."""
    try:
        timing = msgspec.convert(entry.data, _Timing)
        if not timing.processes:
            raise HarnessError("it holds no timings")
        trials = [Trial(tuple(p.values), reference=tuple(p.reference)) for p in timing.processes]
    except (msgspec.ValidationError, HarnessError) as error:
        raise CorruptFile(
            f"the baseline timing-{entry.variant} of {entry.case.id} is corrupt: {error}"
        ) from None
    return trials, timing.reference_software


def _rounded(values: Sequence[float]) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
