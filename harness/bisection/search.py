"""Halves a range until the first bad version is left."""

from __future__ import annotations

from typing import Callable, NamedTuple

from harness.bisection.criteria import Criterion
from harness.bisection.probes import Observation, Probe, Untestable
from harness.bisection.ranges import Range
from harness.enums import StrEnum
from harness.errors import HarnessError


class Mark(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIPPED = "skipped"


class MarkedVersion(NamedTuple):
    version: str
    mark: Mark
    note: str = ""
    #: The version whose mark it took, with no compile, as nothing that matters differs.
    same_as: str = ""


class Transition(NamedTuple):
    #: One, unless those beside it could not be judged.
    culprits: list[str]
    last_good: str
    first_bad: str


class Bisection:
    """It keeps no file. To resume, it takes the same steps again, and the probes remember."""

    def __init__(
        self,
        versions: Range,
        probe: Probe,
        criterion: Criterion,
        show: Callable[[MarkedVersion], None],
    ) -> None:
        self._range, self._probe, self._criterion, self._show = versions, probe, criterion, show
        self._marked: dict[str, MarkedVersion] = {}
        self._trusts_source = True

    def run(self) -> Transition:
        self._check_ends()
        while True:
            first_bad, suspects = self._suspects()
            if untried := [version for version in suspects if version not in self._marked]:
                self._take(self._inherited(untried[0]) or self._judged(untried[0]))
                continue
            last_good = self._range.before(first_bad)
            while last_good in suspects:
                last_good = self._range.before(last_good)
            if all(map(self._confirmed, [*suspects, last_good])):
                return Transition(suspects, last_good, first_bad)

    def _check_ends(self) -> None:
        versions, probe = self._range, self._probe
        good, bad = self._end(versions.good, "good"), self._end(versions.bad, "bad")
        if probe.adjust(bad):
            good, bad = self._end(versions.good, "good"), self._end(versions.bad, "bad")
        try:
            ends = self._criterion.calibrate(good, bad)
        except Untestable as error:
            both = f"{versions.label(versions.good)} and {versions.label(versions.bad)}"
            raise HarnessError(f"{both} are not a good and a bad end: {error}") from None
        probe.narrow(ends.subjects)
        self._trusts_source = not probe.same(versions.good, versions.bad)
        self._take(MarkedVersion(versions.good, Mark.GOOD, ends.good_note))
        self._take(MarkedVersion(versions.bad, Mark.BAD, ends.bad_note))

    def _end(self, version: str, which: str) -> Observation:
        try:
            return self._probe.observe(version)
        except Untestable as error:
            label = self._range.label(version)
            raise HarnessError(f"the {which} end, {label}, cannot be judged: {error}") from None

    def _suspects(self) -> tuple[str, list[str]]:
        """The earliest version known to be bad, and those that may be the first bad one."""
        so_far = self._marked.values()
        good = [marked.version for marked in so_far if marked.mark == Mark.GOOD]
        left = {
            s.version: self._range.suspects(s.version, good) for s in so_far if s.mark == Mark.BAD
        }
        return min(left.items(), key=lambda item: len(item[1]))

    def _inherited(self, version: str) -> MarkedVersion | None:
        """The mark of a judged version that has the same source, if there is one."""
        for marked in self._marked.values() if self._trusts_source else ():
            if not marked.same_as and self._probe.same(marked.version, version):
                return MarkedVersion(version, marked.mark, same_as=marked.version)
        return None

    def _judged(self, version: str) -> MarkedVersion:
        try:
            is_bad, note = self._criterion.judge(self._probe.observe(version))
        except Untestable as error:
            return MarkedVersion(version, Mark.SKIPPED, str(error))
        return MarkedVersion(version, Mark.BAD if is_bad else Mark.GOOD, note)

    def _confirmed(self, version: str) -> bool:
        """Judge a version whose mark was inherited, and say whether that was right.

        The answer never rests on reading source, which cannot show all that a model reads.
        """
        marked = self._marked.get(version)
        if marked is None or not marked.same_as:
            return True
        judged = self._judged(version)
        if judged.mark != marked.mark:
            self._trusts_source = False
            self._marked = {v: kept for v, kept in self._marked.items() if not kept.same_as}
        self._take(judged)
        return judged.mark == marked.mark

    def _take(self, marked: MarkedVersion) -> None:
        self._marked[marked.version] = marked
        self._show(marked)
