"""A run's timing verdicts in the terminal. Those that pass have figures worth reading too."""

from __future__ import annotations

from typing import Iterator, Sequence

from harness.store.details import TimingDetails
from harness.store.records import TestResult
from harness.timing import Conclusion

_SHOWN = 12


def timing_lines(results: Sequence[TestResult]) -> Iterator[str]:
    timed = [
        (check, check.details, result.target)
        for verdict in Conclusion
        for result in results
        for check in result.checks
        if isinstance(check.details, TimingDetails) and check.details.verdict == verdict
    ]
    if timed:
        explained = any(details.interval for _, details, _ in timed)
        yield "Timings" + " (each change with its 95% interval)" * explained + ":"
    for check, _, target in timed[:_SHOWN]:
        yield f"  {check.case} on {target}"
        yield f"      {check.summary}"
    if len(timed) > _SHOWN:
        yield f"  and {len(timed) - _SHOWN} more in the report"
    advice = dict.fromkeys(details.why_not_in_turns for _, details, _ in timed[:_SHOWN])
    yield from (f"  {line}" for line in advice if line)
