"""A run's timing verdicts in the terminal. Those that pass have figures worth reading too."""

from __future__ import annotations

from typing import Iterator, Sequence

from harness.store.records import TestResult, TimingDetails
from harness.timing import Conclusion

_SHOWN = 12


def timing_lines(results: Sequence[TestResult]) -> Iterator[str]:
    timed = [
        (check, result.target)
        for verdict in Conclusion
        for result in results
        for check in result.checks
        if isinstance(check.details, TimingDetails) and check.details.verdict == verdict
    ]
    if timed:
        yield "Timings:"
    for check, target in timed[:_SHOWN]:
        yield f"  {check.case} on {target}"
        yield f"      {check.summary}"
    if len(timed) > _SHOWN:
        yield f"  and {len(timed) - _SHOWN} more in the report"
