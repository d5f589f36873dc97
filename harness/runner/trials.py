"""Fresh processes of one case, each timed with the machine to itself."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from harness.child.adapter import FailureKind
from harness.runner.child import Child
from harness.runner.failures import CaptureFailed
from harness.runner.reference import time_reference
from harness.runner.rounds import Rounds, Schedule, blaming_rival, steadied, time_rounds
from harness.runner.runner import Runner
from harness.runner.targets import Target
from harness.store.records import Case
from harness.timing import Trial


class TimedCase(NamedTuple):
    """What is timed. At another commit, a case can have other defaults."""

    target: Target
    case: Case


@dataclass(frozen=True)
class Compile:
    seconds: float
    cached: bool


class Trials:
    """Each call starts a new process of its own side, and one of the rival if there is one.

    Their executable caches start empty and last for the `with` block. So the first compile is
    cold, whatever ran earlier, and the rest are loads.
    """

    def __init__(
        self,
        runner: Runner,
        own: TimedCase,
        *,
        rival: TimedCase | None = None,
        ipus: int = 1,
        folder: Path,
    ) -> None:
        self._runner, self._ipus = runner, ipus
        self._sides = [TimedCase(steadied(side.target), side.case) for side in (own, rival) if side]
        folder.mkdir(parents=True, exist_ok=True)
        self._caches = TemporaryDirectory(prefix="executables-", dir=folder)
        #: What each side has given so far.
        self.compiles: list[Compile] = []
        self.rival_compiles: list[Compile] = []
        self.rounds: list[Rounds] = []

    def __enter__(self) -> Trials:
        return self

    def __exit__(self, *_: object) -> None:
        self._caches.cleanup()

    def steps(self, schedule: Schedule, *, loader: bool = False) -> Rounds:
        """Only the rounds hold the machine: a compile for an IPU can take most of an hour."""

        def attempt() -> Rounds:
            with ExitStack() as stack:
                children = []
                for side in range(len(self._sides)):
                    children.append(stack.enter_context(self._open(side, forked=not loader)))
                    if not loader:
                        self._compile(children[side], side, cached=True)
                rival = children[1] if children[1:] else None
                with self._runner.exclusive():
                    return time_rounds(children[0], schedule, rival=rival, loader=loader)

        self.rounds.append(self._runner.retrying(attempt))
        return self.rounds[-1]

    def compile(self, *, cached: bool) -> Trial:
        """The seconds of a cold compile, or with `cached` of one after the cache was filled."""

        def once(side: int) -> Compile:
            with self._open(side) as child:
                return self._compile(child, side, cached=cached)

        def attempt() -> Trial:
            sides = list(range(len(self._sides)))
            for side in sides:
                if cached and not (self.compiles, self.rival_compiles)[side]:
                    once(side)
            if len(self.compiles) % 2:
                sides.reverse()
            with self._runner.exclusive():
                found = {side: once(side) for side in sides}
                loops, calls = time_reference(found[0].seconds)
            for side, made in found.items():
                if made.cached and not cached:
                    name = self._sides[side].target.name
                    raise CaptureFailed(FailureKind.UNSUPPORTED, f"{name} used a cache anyway")
            rival = (found[1].seconds,) if 1 in found else ()
            return Trial((found[0].seconds,), rival, (loops,), (calls,))

        return self._runner.retrying(attempt)

    def cycles(self, *, rival: bool = False) -> int | None:
        """Of one step, from a compile of its own: reading the counter would slow a timed step."""
        if self._sides[rival].target.device_kind.leased:
            # The counter takes memory, so a model that only just fits has no count.
            with suppress(CaptureFailed), self._open(rival) as child:
                return child.request("count_cycles")
        return None

    def _open(self, side: int, *, forked: bool = False) -> Child:
        with blaming_rival(bool(side)):
            return self._runner.open(*self._sides[side], ipus=self._ipus, forked=forked)

    def _compile(self, child: Child, side: int, *, cached: bool) -> Compile:
        cache = str(Path(self._caches.name, str(side))) if cached else None
        with blaming_rival(bool(side)):
            answers = child.request_all("compile", cache=cache)
        child.release()
        made = Compile(max(a["seconds"] for a in answers), all(a["cached"] for a in answers))
        (self.compiles, self.rival_compiles)[side].append(made)
        return made
