"""Timing live children in short rounds, alone or in alternation."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, Callable, Mapping, Optional, Sequence, Tuple

import msgspec

from harness.child.timing import on_core
from harness.runner.child import Child
from harness.runner.reference import time_reference
from harness.runner.targets import Target
from harness.timing import Trial
from harness.timing.verdicts import require_count

#: glibc moves these thresholds as a process runs, so whether a large tensor costs page faults at
#: every step differs from one process to the next. Setting them stops that.
STEADY_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


@dataclass(frozen=True)
class Schedule:
    """How one process is timed. Short rounds keep the two sides of a comparison close in time."""

    rounds: int = 10
    steps: int = 10
    #: Untimed steps at the start of every round.
    warm_up: int = 1

    def __post_init__(self) -> None:
        for name in ("rounds", "steps", "warm_up"):
            require_count(name, getattr(self, name), 1)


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

    def samples_per_second(self) -> float:
        return self.samples / sum(self.steps)

    def seconds_per_step(self) -> float:
        return sum(self.steps) / len(self.steps)


@dataclass(frozen=True)
class Rounds:
    own: Tuple[Round, ...]
    rival: Tuple[Round, ...] = ()
    reference: Tuple[float, ...] = ()

    def trial(self, value: Callable[[Round], float]) -> Trial:
        return Trial(tuple(map(value, self.own)), tuple(map(value, self.rival)), self.reference)


def steadied(target: Target) -> Target:
    """The target as it is timed. Whatever it sets for itself stands."""
    # Threads wait for each other, so one busy core would slow them all.
    threads = target.threads or (1 if target.device_kind.on_cpu else None)
    return msgspec.structs.replace(target, threads=threads, env={**STEADY_MALLOC, **target.env})


def time_rounds(
    child: Child, schedule: Schedule, *, rival: Child | None = None, loader: bool = False
) -> Rounds:
    """Time a compiled child against its rival if it has one, else beside the reference workload.

    The caller holds the machine. The order is AB BA AB ..., so that a drift favours neither side
    and the device changes hands only once a round. The first round is not kept.
    """
    order = [child] if rival is None else [child, rival]
    core = None if loader else _common_core([side.target for side in order])
    request, options = ("time_loader", {}) if loader else ("time", {"core": core})
    rounds: dict[Child | None, list[Round]] = {child: [], rival: []}
    reference = []
    for _ in range(1 + schedule.rounds):
        for side in order:
            if side is not order[0]:
                order[0].release()
            answers = side.request_all(
                request, warm_up=schedule.warm_up, steps=schedule.steps, **options
            )
            rounds[side].append(_joined(answers))
        if rival is None:
            with on_core(core):
                reference.append(time_reference(sum(rounds[child][-1].steps)))
        order.reverse()
    return Rounds(tuple(rounds[child][1:]), tuple(rounds[rival][1:]), tuple(reference[1:]))


def _common_core(targets: Sequence[Target]) -> int | None:
    """Cores run at different speeds at any moment, so work that needs only one shares one."""
    single = all(t.device_kind.on_cpu and (t.threads, t.instances) == (1, 1) for t in targets)
    return max(os.sched_getaffinity(0)) if single and hasattr(os, "sched_getaffinity") else None


def _joined(answers: Sequence[dict[str, Any]]) -> Round:
    slowest = max(answers, key=lambda answer: sum(answer["seconds"]))
    samples = sum(answer["samples"] for answer in answers)
    noted = {name: slowest.get(name) for name in ("recompiles", "peak_bytes")}
    return Round(tuple(slowest["seconds"]), samples, **noted)
