"""Puts a run's step times into pytest-benchmark's table and JSON, where it is installed.

pytest-benchmark times nothing under xdist, and cannot time another process. So the rows are made
afterwards from the run's results. It has no public way to take them: this is the one module that
knows its insides, which are the same in 4.0 and 5.3.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

    from harness.store import Run

GROUP = "ir-harness: one step"


def publish(config: pytest.Config, run: Run) -> None:
    session = getattr(config, "_benchmarksession", None)
    if session is None or session.skip:
        return
    from pytest_benchmark.stats import Metadata

    for result in run.results():
        timed = [c for c in result.checks if c.kind == "timing" and c.details.get("step_seconds")]
        for check in timed:
            fullname = result.test + (f" {check.case}" if len(timed) > 1 else "")
            verdict = {key: check.details[key] for key in ("verdict", "change", "interval")}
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
            for seconds in check.details["step_seconds"]:
                row.update(seconds)
            session.benchmarks.append(row)
