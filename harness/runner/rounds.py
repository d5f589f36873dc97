"""Timing live children in short rounds, alone or in alternation."""

from __future__ import annotations

import os
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median
from timeit import Timer
from typing import Any, Callable, Iterator, Mapping, Optional, Sequence, Tuple

import msgspec

from harness.child.adapter import FailureKind
from harness.child.timing import on_core, seconds_of
from harness.runner.child import Child
from harness.runner.failures import CaptureFailed
from harness.runner.reference import time_reference
from harness.runner.targets import Target
from harness.timing import Trial
from harness.timing.verdicts import require_count

#: glibc moves these thresholds as a process runs, so whether a large tensor costs page faults at
#: every step differs from one process to the next. Setting them stops that.
STEADY_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
#: Unless a test says how many rounds, a process is timed for this long, within these counts.
ENOUGH_SECONDS, LEAST_ROUNDS, MOST_ROUNDS = 0.4, 10, 40


@dataclass(frozen=True)
class Schedule:
    """How one process is timed. Short rounds keep the two sides of a comparison close in time."""

    rounds: Optional[int] = None
    steps: int = 10
    #: Untimed steps at the start of every round.
    warm_up: int = 1

    def __post_init__(self) -> None:
        for name in ("rounds", "steps", "warm_up"):
            if (name, self.rounds) != ("rounds", None):
                require_count(name, getattr(self, name), 1)

    def is_done(self, seconds: Sequence[float]) -> bool:
        """Whether rounds of these lengths are enough."""
        if self.rounds is not None:
            return len(seconds) >= self.rounds
        return len(seconds) >= (LEAST_ROUNDS if sum(seconds) >= ENOUGH_SECONDS else MOST_ROUNDS)


@dataclass(frozen=True)
class Round:
    #: The seconds of each step, in the instance that took longest.
    steps: Tuple[float, ...]
    #: Over all steps and all instances.
    samples: int
    #: The events in this process so far, from a compiler that may compile again.
    recompiles: Optional[Sequence[Mapping[str, Any]]] = None
    #: The most that a GPU's allocator held.
    peak_bytes: Optional[int] = None
    #: As in a `Trial`. None for steps on one core, whose seconds leave their waits out.
    waiting: Optional[float] = None

    def samples_per_second(self) -> float:
        return self.samples / sum(self.steps)

    def seconds_per_step(self) -> float:
        return sum(self.steps) / len(self.steps)


@dataclass(frozen=True)
class Rounds:
    own: Tuple[Round, ...]
    rival: Tuple[Round, ...] = ()
    #: What `time_reference` gave after each.
    reference: Tuple[Tuple[float, float], ...] = ()

    def trial(self, value: Callable[[Round], float]) -> Trial:
        own, rival = tuple(map(value, self.own)), tuple(map(value, self.rival))
        loops, calls = zip(*self.reference)
        waits = [each.waiting for each in self.own if each.waiting is not None]
        return Trial(own, rival, loops, calls, round(median(waits), 3) if waits else None)


class RivalFailed(CaptureFailed):
    """It was the rival that could not be built, compiled or run."""


@contextmanager
def blaming_rival(is_rival: bool) -> Iterator[None]:
    try:
        yield
    except CaptureFailed as failure:
        if is_rival and failure.kind != FailureKind.MACHINE:
            raise RivalFailed(*failure.args) from None
        raise


def steadied(target: Target) -> Target:
    """The target as it is timed. Whatever it sets for itself stands."""
    # Threads wait for each other, so one busy core would slow them all.
    threads = target.threads or (1 if target.device_kind.on_cpu else None)
    return msgspec.structs.replace(target, threads=threads, env={**STEADY_MALLOC, **target.env})


def time_rounds(
    child: Child, schedule: Schedule, *, rival: Child | None = None, loader: bool = False
) -> Rounds:
    """Time a compiled child in turns with its rival, if it has one, and the reference workloads.

    The caller holds the machine. The order is AB BA AB ..., so that a drift favours neither side
    and the device changes hands only once a round. The first round is not kept.
    """
    order = [child] if rival is None else [child, rival]
    core = None if loader else _common_core([side.target for side in order])
    request, options = ("time_loader", {}) if loader else ("time", {"core": core})
    rounds: dict[Child | None, list[Round]] = {child: [], rival: []}
    reference = []
    while not schedule.is_done([sum(each.steps) for each in rounds[child][1:]]):
        for side in order:
            if side is not order[0]:
                order[0].release()
            with blaming_rival(side is rival):
                answers = side.request_all(
                    request, warm_up=schedule.warm_up, steps=schedule.steps, **options
                )
            rounds[side].append(_joined(answers))
        with on_core(core):
            beside = sum(rounds[child][-1].steps)
            reference.append(time_reference(beside, less_waiting=core is not None))
        order.reverse()
    return Rounds(tuple(rounds[child][1:]), tuple(rounds[rival][1:]), tuple(reference[1:]))


def time_calls(timer: Timer, calls: int, most_rounds: int, *, wall_clock: bool) -> Trial:
    """The seconds of one call in this process, round by round in turns with the reference.

    If the timer reads the `wall_clock`, waits for a core are left out.
    """
    work = partial(timer.timeit, calls)
    seconds: list[float] = []
    reference = []
    while len(seconds) < most_rounds and not Schedule().is_done(seconds):
        seconds.append(seconds_of(work, less_waiting=True) if wall_clock else work())
        reference.append(time_reference(seconds[-1], less_waiting=True))
    loops, small_calls = zip(*reference)
    return Trial(tuple(each / calls for each in seconds), (), loops, small_calls)


def _common_core(targets: Sequence[Target]) -> int | None:
    """Cores run at different speeds at any moment, so work that needs only one shares one."""
    single = all(t.device_kind.on_cpu and (t.threads, t.instances) == (1, 1) for t in targets)
    return max(os.sched_getaffinity(0)) if single and hasattr(os, "sched_getaffinity") else None


def _joined(answers: Sequence[dict[str, Any]]) -> Round:
    slowest = max(answers, key=lambda answer: sum(answer["seconds"]))
    samples = sum(answer["samples"] for answer in answers)
    noted = {name: slowest.get(name) for name in ("recompiles", "peak_bytes", "waiting")}
    return Round(tuple(slowest["seconds"]), samples, **noted)
