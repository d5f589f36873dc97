"""What makes a version bad: a test that fails, a finding, or a metric past a threshold."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Iterator, Mapping, NamedTuple

from harness.bisection.probes import Observation, Untestable
from harness.diff import Finding, compare
from harness.errors import HarnessError
from harness.ir.stats import MEASURES, statistics
from harness.store.failures import earlier, failures, gist
from harness.store.records import Outcome, PastResult, Status, TestResult, TimingDetails
from harness.text import listed, number, suggestion


class Ends(NamedTuple):
    #: The cases or tests that are good at one end and bad at the other. Never empty.
    subjects: set[str]
    #: What to say beside each end.
    bad_note: str
    good_note: str = ""


class Criterion(ABC):
    @abstractmethod
    def calibrate(self, good: Observation, bad: Observation) -> Ends:
        """Learn from the two ends what to look for. Raises Untestable if they do not differ so."""

    @abstractmethod
    def judge(self, seen: Observation) -> tuple[bool, str]:
        """Whether it is bad, and why. Raises Untestable if that cannot be told."""


class TestFails(Criterion):
    """A test that passes at the good end and fails at the bad one fails."""

    __test__ = False

    def calibrate(self, good: Observation, bad: Observation) -> Ends:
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
        return Ends(set(self._failed), self.judge(bad)[1])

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
    """The diff from the good end has the finding with this id."""

    def __init__(self, finding: str) -> None:
        self._id = finding

    def calibrate(self, good: Observation, bad: Observation) -> Ends:
        self._good = good
        found = list(self._findings(bad))
        sought = [(case, finding) for case, finding in found if self._is_sought(finding)]
        if not sought:
            others = listed(list(dict.fromkeys(finding.id for _, finding in found)), 8)
            have = f"It has {others}" if found else "It has none at all"
            raise Untestable(f"their diff has no finding {self._id}. {have}")
        self._cases = {case for case, _ in sought}
        return Ends(self._cases, sought[0][1].summary)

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


class _Reading(NamedTuple):
    """A metric's value. A timing also has the interval that noise leaves open."""

    value: float
    interval: tuple[float, float] | None = None

    def within_noise_of(self, other: float) -> bool:
        return self.interval is not None and self.interval[0] <= other <= self.interval[1]


class _Limit(NamedTuple):
    value: float
    #: Its sign is that of the move from the good end to the bad one.
    direction: float

    def is_passed_by(self, value: float) -> bool:
        return (value - self.value) * self.direction > 0


class MetricMoves(Criterion):
    """A metric is past a limit that lies between its values at the two ends.

    `threshold` is that limit, or with "%" a change from the good end. With none, any change in a
    count is bad, and half of the whole change in another metric.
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
        self._limits: dict[str, _Limit] = {}

    def calibrate(self, good: Observation, bad: Observation) -> Ends:
        self._start = start = {case: each.value for case, each in self._readings(good).items()}
        end = {
            case: start[case] if reading.within_noise_of(start[case]) else reading.value
            for case, reading in sorted(self._readings(bad, start).items())
            if case in start
        }
        if not end:
            given = (m for r in bad.results.values() for check in r.checks for m in check.metrics)
            hint = suggestion(self._metric, {*MEASURES, *given})
            raise Untestable(f"they do not both give {self._metric}.{hint}")
        for case in end:
            limit = _Limit(self._limit(start[case], end[case]), end[case] - start[case])
            if limit.is_passed_by(end[case]) and not limit.is_passed_by(start[case]):
                self._limits[case] = limit
        case = min(self._limits or end)
        if not self._limits:
            values = f"{number(start[case])} at one and {number(end[case])} at the other"
            within = ", which does not pass the threshold" * (self._threshold is not None)
            raise Untestable(f"{self._metric} of {case or 'the program'} is {values}{within}")
        return Ends(set(self._limits), self._note(case, end[case]), self._note(case, start[case]))

    def judge(self, seen: Observation) -> tuple[bool, str]:
        readings, unclear = self._readings(seen, self._start), []
        for case, limit in self._limits.items():
            reading = readings.get(case)
            # Noise decides if it could as well be the good end's value as the limit.
            if not reading or all(map(reading.within_noise_of, (self._start[case], limit.value))):
                unclear.append(case)
            elif limit.is_passed_by(reading.value):
                return True, self._note(case, reading.value)
        if unclear:
            seen.require(set(unclear) - readings.keys())
            raise Untestable(f"it gave no clear {self._metric} for {unclear[0]}")
        case = min(self._limits)
        return False, self._note(case, readings[case].value)

    def _limit(self, start: float, end: float) -> float:
        if self._threshold is None:
            return start if self._metric in MEASURES else (start + end) / 2
        if self._is_relative:
            return start + math.copysign(start * self._threshold / 100, end - start)
        return self._threshold

    def _readings(
        self, seen: Observation, start: Mapping[str, float] | None = None
    ) -> dict[str, _Reading]:
        """The lowest for each case. Timings are relative to `start`, the good end's values."""
        metric = self._metric
        if metric in MEASURES:
            programs = seen.programs.items()
            return {case: _Reading(statistics(read()).totals[metric]) for case, read in programs}
        found: dict[str, list[_Reading]] = {}
        for result in seen.results.values():
            for check in result.checks:
                case, timing = check.case or result.test, check.details
                if start and isinstance(timing, TimingDetails) and timing.metric == metric:
                    reading = _in_turns(start[case], timing) if case in start else None
                else:
                    reading = _Reading(check.metrics[metric]) if metric in check.metrics else None
                if reading:
                    found.setdefault(case, []).append(reading)
        return {case: min(each, key=lambda r: r.value) for case, each in found.items()}

    def _note(self, case: str, value: float) -> str:
        return f"{self._metric} {number(value)}" + f" in {case}" * (len(self._limits) > 1)


def _in_turns(start: float, timing: TimingDetails) -> _Reading | None:
    """The good end's value, moved by the change measured in turns with it.

    The timing's own figure is of no use, since the machine's speed drifts between versions.
    """
    if timing.change is None or not timing.interval:
        return None
    low, high = (start * (1 + edge) for edge in timing.interval)
    return _Reading(start * (1 + timing.change), (low, high))
