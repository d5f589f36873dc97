"""Halves a range until the first bad version is left."""

from __future__ import annotations

from typing import Callable, NamedTuple

from harness.bisection.criteria import Criterion
from harness.bisection.probes import Observation, Probe, Untestable
from harness.bisection.ranges import Range
from harness.enums import StrEnum
from harness.errors import HarnessError


class State(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


class Step(NamedTuple):
    version: str
    state: State
    note: str = ""
    #: The version whose state it took, with no compile, as nothing that matters differs.
    same_as: str = ""


class Result(NamedTuple):
    #: One, unless those beside it could not be judged.
    culprits: list[str]
    last_good: str
    first_bad: str


class Search:
    """It keeps no file. Given probes that remember, it takes the same steps again to resume."""

    def __init__(
        self, versions: Range, probe: Probe, criterion: Criterion, show: Callable[[Step], None]
    ) -> None:
        self._range, self._probe, self._criterion, self._show = versions, probe, criterion, show
        self._steps: dict[str, Step] = {}
        self._trusts_source = True

    def run(self) -> Result:
        self._check_ends()
        while True:
            first_bad, suspects = self._suspects()
            if untried := [version for version in suspects if version not in self._steps]:
                self._take(self._inherited(untried[0]) or self._judged(untried[0]))
                continue
            last_good = self._range.before(first_bad)
            while last_good in suspects:
                last_good = self._range.before(last_good)
            if all(map(self._confirmed, [*suspects, last_good])):
                return Result(suspects, last_good, first_bad)

    def _check_ends(self) -> None:
        versions, probe = self._range, self._probe
        good, bad = self._end(versions.good, "good"), self._end(versions.bad, "bad")
        if probe.try_otherwise(bad):
            good, bad = self._end(versions.good, "good"), self._end(versions.bad, "bad")
        try:
            subjects = self._criterion.calibrate(good, bad)
        except Untestable as error:
            ends = f"{versions.label(versions.good)} and {versions.label(versions.bad)}"
            raise HarnessError(f"{ends} are not a good and a bad end: {error}") from None
        probe.narrow(subjects)
        self._trusts_source = not probe.same(versions.good, versions.bad)
        self._take(Step(versions.good, State.GOOD, self._criterion.good_note))
        self._take(Step(versions.bad, State.BAD, self._criterion.judge(bad)[1]))

    def _end(self, version: str, which: str) -> Observation:
        try:
            return self._probe.observe(version)
        except Untestable as error:
            label = self._range.label(version)
            raise HarnessError(f"the {which} end, {label}, cannot be judged: {error}") from None

    def _suspects(self) -> tuple[str, list[str]]:
        """Each bad version was found among those that the one before it left."""
        steps = self._steps.values()
        good = [step.version for step in steps if step.state == State.GOOD]
        left = {
            s.version: self._range.suspects(s.version, good) for s in steps if s.state == State.BAD
        }
        return min(left.items(), key=lambda item: len(item[1]))

    def _inherited(self, version: str) -> Step | None:
        for step in self._steps.values() if self._trusts_source else ():
            if not step.same_as and self._probe.same(step.version, version):
                return Step(version, step.state, same_as=step.version)
        return None

    def _judged(self, version: str) -> Step:
        try:
            is_bad, note = self._criterion.judge(self._probe.observe(version))
        except Untestable as error:
            return Step(version, State.SKIPPED, str(error))
        return Step(version, State.BAD if is_bad else State.GOOD, note)

    def _confirmed(self, version: str) -> bool:
        """The answer never rests on reading source, which cannot show all that a model reads."""
        step = self._steps.get(version)
        if step is None or not step.same_as:
            return True
        judged = self._judged(version)
        if judged.state != step.state:
            self._trusts_source = False
            self._steps = {v: kept for v, kept in self._steps.items() if not kept.same_as}
        self._take(judged)
        return judged.state == step.state

    def _take(self, step: Step) -> None:
        self._steps[step.version] = step
        self._show(step)
