"""Fresh processes of one case, each timed with the machine to itself."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.child.adapter import FailureKind
from harness.runner.child import Child
from harness.runner.failures import CaptureFailed
from harness.runner.reference import time_reference
from harness.runner.rounds import Rounds, Schedule, steadied, time_rounds
from harness.runner.runner import Runner
from harness.runner.targets import Target
from harness.store.records import Case
from harness.timing import Trial

#: Enough calls of the reference workload for a steady median, beside work that has no rounds.
REFERENCE_CALLS = 3


@dataclass(frozen=True)
class Compile:
    seconds: float
    cached: bool


class Trials:
    """Each call starts a new process of the target, and one of the rival if there is one.

    Their executable cache starts empty and lasts for the `with` block. So the first compile is
    cold, whatever ran earlier, and the rest are loads.
    """

    def __init__(
        self,
        runner: Runner,
        case: Case,
        target: Target,
        *,
        rival: Target | None = None,
        ipus: int = 1,
        folder: Path,
    ) -> None:
        self._runner, self._case, self._ipus = runner, case, ipus
        self._targets = [steadied(side) for side in (target, rival) if side]
        folder.mkdir(parents=True, exist_ok=True)
        self._caches = TemporaryDirectory(prefix="executables-", dir=folder)
        self._primed = False
        #: What the target has given so far.
        self.compiles: list[Compile] = []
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
                for side, target in enumerate(self._targets):
                    children.append(stack.enter_context(self._open(target)))
                    if not loader:
                        self._compile(children[-1], side, cached=True)
                rival = children[1] if children[1:] else None
                with self._runner.exclusive():
                    return time_rounds(children[0], schedule, rival=rival, loader=loader)

        self.rounds.append(self._runner.retrying(attempt))
        return self.rounds[-1]

    def compile(self, *, cached: bool) -> Trial:
        """The seconds of a cold compile, or of a load from the cache: never one for the other."""

        def once(side: int) -> Compile:
            with self._open(self._targets[side]) as child:
                return self._compile(child, side, cached=cached)

        def attempt() -> Trial:
            sides = list(range(len(self._targets)))
            if cached and not self._primed:
                for side in sides:
                    once(side)
                self._primed = True
            if len(self.compiles) % 2:
                sides.reverse()
            with self._runner.exclusive():
                reference = [time_reference() for _ in range(REFERENCE_CALLS)]
                found = {side: once(side) for side in sides}
                reference += [time_reference() for _ in range(REFERENCE_CALLS)]
            for side, made in found.items():
                if made.cached != cached:
                    does = "did not use the executable cache" if cached else "used a cache anyway"
                    raise CaptureFailed(
                        FailureKind.UNSUPPORTED, f"{self._targets[side].name} {does}"
                    )
            rival = (found[1].seconds,) if 1 in found else ()
            return Trial((found[0].seconds,), rival, tuple(reference))

        return self._runner.retrying(attempt)

    def cycles(self) -> int | None:
        """Of one step, from a compile of its own: reading the counter would slow a timed step."""
        target = self._targets[0]
        if target.device_kind.leased:
            # The counter takes memory, so a model that only just fits has no count.
            with suppress(CaptureFailed), self._open(target) as child:
                return child.request("count_cycles")
        return None

    def _open(self, target: Target) -> Child:
        return self._runner.open(target, self._case, ipus=self._ipus)

    def _compile(self, child: Child, side: int, *, cached: bool) -> Compile:
        cache = str(Path(self._caches.name, str(side))) if cached else None
        answers = child.request_all("compile", cache=cache)
        child.release()
        made = Compile(max(a["seconds"] for a in answers), all(a["cached"] for a in answers))
        if not side:
            self.compiles.append(made)
        return made
