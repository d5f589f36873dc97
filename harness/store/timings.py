"""The timing part of a capture or a baseline."""

from __future__ import annotations

import hashlib
import json
from typing import Dict, Iterable, Iterator, List, Mapping, Optional, Sequence

import msgspec

from harness.errors import CorruptFile, HarnessError
from harness.store.accepted import Revision
from harness.store.details import TimingDetails
from harness.store.records import FORMAT, Case, Entry, Origin, TestResult
from harness.timing import Trial

#: A case that is inconclusive in this many runs in a row is not being guarded.
LASTING_DOUBT = 3


class _Process(msgspec.Struct, frozen=True, omit_defaults=True):
    values: List[float]
    reference: List[float] = []
    reference_calls: List[float] = []
    waiting: Optional[float] = None


class Exact(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is counted beside a timing. None is not known, as in older baselines."""

    #: The IR's totals, and "cycles" and "allocated_bytes" from a device that counts them.
    measures: Dict[str, int] = {}
    #: In one process, over all its rounds.
    recompiles: Optional[int] = None
    #: Whether a process loaded its executable from the cache that an earlier one had filled.
    loads_from_cache: Optional[bool] = None


class Timing(Exact, frozen=True, kw_only=True):
    """An entry's `data`."""

    summary: str
    metric: str
    settings: Dict[str, str]
    processes: List[_Process]
    reference_software: str = ""
    revision: Revision = Revision()

    @property
    def trials(self) -> list[Trial]:
        return [
            Trial(tuple(p.values), (), tuple(p.reference), tuple(p.reference_calls), p.waiting)
            for p in self.processes
        ]


def timing_variant(metric: str, origin: Origin, settings: Mapping[str, str]) -> str:
    """Timings are compared only when all of these agree."""
    key = json.dumps([origin.device, origin.hardware, settings], sort_keys=True)
    return f"{metric}-{hashlib.sha256(key.encode()).hexdigest()[:10]}"


def timing_entry(
    case: Case,
    origin: Origin,
    trials: Sequence[Trial],
    exact: Exact,
    *,
    metric: str,
    settings: Mapping[str, str],
    reference_software: str,
    revision: Revision,
    headline: str,
) -> Entry:
    facts = {"device": origin.device, **origin.hardware, **settings}
    timing = Timing(
        **msgspec.structs.asdict(exact),
        summary="\n".join([headline, *(f"{name}: {value}" for name, value in facts.items())]),
        metric=metric,
        settings=dict(settings),
        processes=[
            _Process(
                _rounded(t.values), _rounded(t.reference), _rounded(t.reference_calls), t.waiting
            )
            for t in trials
        ],
        reference_software=reference_software,
        revision=revision,
    )
    return Entry(
        format=FORMAT,
        part="timing",
        variant=timing_variant(metric, origin, settings),
        case=case,
        origin=origin,
        data=msgspec.to_builtins(timing),
    )


def read_timing(entry: Entry) -> Timing:
    try:
        timing = msgspec.convert(entry.data, Timing)
        if not timing.trials:
            raise HarnessError("it holds no timings")
    except (msgspec.ValidationError, HarnessError) as error:
        raise CorruptFile(
            f"the baseline timing-{entry.variant} of {entry.case.id} is corrupt: {error}"
        ) from None
    return timing


def inconclusive_warnings(results: Iterable[TestResult]) -> Iterator[str]:
    """A warning for each timing that has been inconclusive run after run."""
    for result in results:
        for check in result.checks:
            details = check.details
            if isinstance(details, TimingDetails) and details.inconclusive_runs >= LASTING_DOUBT:
                yield (
                    f"the speed of {check.case} on {result.target} is not being guarded: "
                    f"{details.metric} has been inconclusive in {details.inconclusive_runs} runs "
                    "in a row. Its verdict says why, and what would help"
                )


def _rounded(values: Sequence[float]) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
