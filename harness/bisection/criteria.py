"""What makes a version bad: a test that fails, a finding, or a metric past a threshold."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Iterator

from harness.bisection.probes import Observation, Untestable
from harness.diff import Finding, compare
from harness.errors import HarnessError
from harness.ir.stats import MEASURES, statistics
from harness.store.failures import earlier, failures, gist
from harness.store.records import Outcome, PastResult, Status, TestResult, TimingDetails
from harness.text import listed, suggestion


class Criterion(ABC):
    #: What to say beside the good end.
    good_note = ""

    @abstractmethod
    def calibrate(self, good: Observation, bad: Observation) -> set[str]:
        """The cases or tests that are good at one end and bad at the other. Never none."""

    @abstractmethod
    def judge(self, seen: Observation) -> tuple[bool, str]:
        """Whether it is bad, and why. Raises Untestable if that cannot be told."""


class TestFails(Criterion):
    __test__ = False

    def calibrate(self, good: Observation, bad: Observation) -> set[str]:
        failed = {t: r for t, r in bad.results.items() if r.outcome == Outcome.FAILED}
        if not failed:
            skipped = [r for r in bad.results.values() if r.outcome == Outcome.SKIPPED]
            raise Untestable("no test fails at the bad end" + "".join(map(_told, skipped[:1])))
        # The good end is compared with itself, or with nothing.
        passed = {t for t, r in good.results.items() if not r.outcome.bad and r.ran_to_end}
        self._failed = {test: result for test, result in failed.items() if test in passed}
        if not self._failed:
            before = good.results.get(next(iter(failed)))
            why = _told(before) if before else ""
            raise Untestable(f"no test that fails at the bad end passes at the good one{why}")
        return set(self._failed)

    def judge(self, seen: Observation) -> tuple[bool, str]:
        doubts = []
        for test, at_bad_end in self._failed.items():
            result = seen.results.get(test)
            if result is None:
                doubts.append(f"it has no {test}")
            elif result.outcome == Outcome.FAILED and _counts(result, at_bad_end):
                return True, next(failures(result)).summary
            elif result.outcome != Outcome.PASSED:
                doubts.append(gist(result))
            else:
                doubts += [c.summary for c in result.checks if c.status == Status.INCONCLUSIVE]
        if doubts:
            raise Untestable(doubts[0])
        return False, ""


def _counts(result: TestResult, at_bad_end: TestResult) -> bool:
    """An error is a version that cannot be built, unless it is the error that is sought."""
    sought = PastResult(at_bad_end.test, at_bad_end.outcome, failed=list(failures(at_bad_end)))
    return not result.errored or any(earlier(failure, sought) for failure in failures(result))


def _told(result: TestResult) -> str:
    return f" ({result.test} {result.outcome}: {gist(result)})"


class FindingAppears(Criterion):
    """In the diff from the good end."""

    def __init__(self, finding: str) -> None:
        self._id = finding

    def calibrate(self, good: Observation, bad: Observation) -> set[str]:
        self._good = good
        found = list(self._findings(bad))
        self._cases = {case for case, finding in found if self._is_sought(finding)}
        if not self._cases:
            others = listed(list(dict.fromkeys(finding.id for _, finding in found)), 8)
            have = f"It has {others}" if found else "It has none at all"
            raise Untestable(f"their diff has no finding {self._id}. {have}")
        return self._cases

    def judge(self, seen: Observation) -> tuple[bool, str]:
        for _, finding in self._findings(seen):
            if self._is_sought(finding):
                return True, finding.summary
        seen.require(self._cases)
        return False, ""

    def _findings(self, seen: Observation) -> Iterator[tuple[str, Finding]]:
        for case in sorted(seen.programs.keys() & self._good.programs):
            diff = compare(self._good.programs[case](), seen.programs[case]())
            yield from ((case, finding) for finding in diff.findings)

    def _is_sought(self, finding: Finding) -> bool:
        return self._id in (finding.id, finding.group, *(each.id for each in finding.released))


class MetricMoves(Criterion):
    """`threshold` is a value, or with "%" a change from the good end, towards the bad one.

    With none, any change in a count is bad, and half of the whole change in another metric.
    """

    def __init__(self, metric: str, threshold: str = "") -> None:
        self._metric, self._is_relative = metric, threshold.endswith("%")
        try:
            self._threshold = float(threshold.rstrip("%")) if threshold else None
        except ValueError:
            self._threshold = math.nan
        if not math.isfinite(self._threshold or 0):
            raise HarnessError(
                f"--threshold is a change or a value, as 5% or 120, not {threshold!r}"
            )
        self._start: dict[str, float] = {}
        self._limits: dict[str, tuple[float, float]] = {}

    def calibrate(self, good: Observation, bad: Observation) -> set[str]:
        self._start = start = self._values(good)
        end = self._values(bad)
        if not (cases := sorted(start.keys() & end)):
            known = {
                *MEASURES,
                *(m for r in bad.results.values() for c in r.checks for m in c.metrics),
            }
            raise Untestable(
                f"they do not both give {self._metric}.{suggestion(self._metric, known)}"
            )
        for case in cases:
            limit, direction = self._limit(start[case], end[case]), end[case] - start[case]
            if (start[case] - limit) * direction <= 0 < (end[case] - limit) * direction:
                self._limits[case] = limit, direction
        if not self._limits:
            case = cases[0]
            values = f"{_number(start[case])} at one and {_number(end[case])} at the other"
            within = ", which does not pass the threshold" * (self._threshold is not None)
            raise Untestable(f"{self._metric} of {case or 'the program'} is {values}{within}")
        self.good_note = self._note(next(iter(self._limits)), start)
        return set(self._limits)

    def judge(self, seen: Observation) -> tuple[bool, str]:
        values = self._values(seen)
        for case, (limit, direction) in self._limits.items():
            if case in values and (values[case] - limit) * direction > 0:
                return True, self._note(case, values)
        seen.require(self._limits.keys() - values.keys())
        if missing := self._limits.keys() - values.keys():
            raise Untestable(f"it gave no clear {self._metric} for {min(missing)}")
        return False, self._note(next(iter(self._limits)), values)

    def _limit(self, start: float, end: float) -> float:
        if self._threshold is None:
            return start if self._metric in MEASURES else (start + end) / 2
        if self._is_relative:
            return start + math.copysign(start * self._threshold / 100, end - start)
        return self._threshold

    def _values(self, seen: Observation) -> dict[str, float]:
        if self._metric in MEASURES:
            return {c: statistics(read()).totals[self._metric] for c, read in seen.programs.items()}
        values: dict[str, float] = {}
        for result in seen.results.values():
            for check in result.checks:
                case, value = check.case or result.test, check.metrics.get(self._metric)
                if (
                    isinstance(check.details, TimingDetails)
                    and check.details.metric == self._metric
                ):
                    value = self._in_turns(case, check.details) if self._start else value
                if value is not None:
                    values[case] = min(value, values.get(case, value))
        return values

    def _in_turns(self, case: str, timing: TimingDetails) -> float | None:
        """The good end's value, moved by the change from it. None where noise could decide."""
        if case not in self._start or timing.change is None or not timing.interval:
            return None
        start = self._start[case]
        low, high = (start * (1 + edge) for edge in timing.interval)
        value = start * (1 + timing.change)
        if not low <= start <= high:
            return value
        # It may be no different from the good end. That is in doubt if it may also be bad.
        limit = self._limits.get(case)
        return None if limit and low <= limit[0] <= high else value if limit else start

    def _note(self, case: str, values: dict[str, float]) -> str:
        return f"{self._metric} {_number(values[case])}" + f" in {case}" * (len(self._limits) > 1)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
