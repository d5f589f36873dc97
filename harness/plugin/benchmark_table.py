"""Puts a run's step times into pytest-benchmark's table and JSON, where it is installed.

pytest-benchmark times nothing under xdist, and cannot time another process. So the rows are made
afterwards from the run's results. It has no public way to take them: this is the one module that
knows its insides, which are the same in 4.0 and 5.3.
"""

from __future__ import annotations

from types import SimpleNamespace

import pytest

from harness.store import Run
from harness.store.records import TimingDetails

GROUP = "ir-harness: one step"


def publish(config: pytest.Config, run: Run) -> None:
    session = getattr(config, "_benchmarksession", None)
    if session is None or session.skip:
        return
    from pytest_benchmark.stats import Metadata

    for result in run.results():
        timed = [
            (check, check.details)
            for check in result.checks
            if isinstance(check.details, TimingDetails) and check.details.step_seconds
        ]
        for check, details in timed:
            fullname = result.test + (f" {check.case}" if len(timed) > 1 else "")
            verdict = {key: getattr(details, key) for key in ("verdict", "change", "interval")}
            fixture = SimpleNamespace(
                name=fullname.partition("::")[2],
                fullname=fullname,
                group=GROUP,
                param=result.target,
                params={"target": result.target},
                extra_info={"case": check.case, **verdict, **check.metrics},
                cprofile_stats=None,
                has_error=False,
            )
            row = Metadata(fixture, iterations=1, options={})
            for seconds in details.step_seconds:
                row.update(seconds)
            session.benchmarks.append(row)
