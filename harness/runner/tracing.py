"""A case run again and again in children of its own, for the search for where results part."""

from __future__ import annotations

import math
import time
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, Iterator, Sequence

import numpy as np

from harness.child.watching import MODEL, Stage, WatchedPart, WatchPoint
from harness.divergence.sides import Key, Line, OutOfTime, Rerun, Trace
from harness.errors import HarnessError
from harness.numerics.arrays import flatten, path_name
from harness.runner.child import Child
from harness.runner.recipes import Recipe
from harness.runner.runner import Runner
from harness.runner.targets import Target
from harness.store.records import Case


class Tracer(ExitStack):
    """A `harness.divergence.sides.Rerunnable`. Use it in a `with` block, or in several.

    A child that can replay its model serves every rerun. Any other compiles once, and so each
    rerun has a new one.
    """

    def __init__(
        self, runner: Runner, target: Target, case: Case, recipe: Recipe, *, ipus: int
    ) -> None:
        super().__init__()
        self._runner, self._case, self._recipe, self._ipus = runner, case, recipe, ipus
        self._target = target
        self._child: Child | None = None
        self._places: dict[int, list[WatchPoint]] = {}
        #: The step whose places were last asked for, and the one that the child has surveyed.
        self._wanted = self._surveyed = -1
        #: By `time.monotonic`. No request goes on beyond it.
        self.deadline = math.inf
        self.runs = 0

    @cached_property
    def stages(self) -> Sequence[Stage]:
        with self._asking():
            return self._stages

    @cached_property
    def initial_weights(self) -> dict[str, np.ndarray]:
        with self._asking():
            return self._initial_weights

    def places(self, step: int) -> list[WatchPoint]:
        self._wanted = step
        if step not in self._places:
            with self._asking() as child:
                self._survey(child)
                self._places[step] = [WatchPoint(**each) for each in child.request("places")]
        return self._places[step]

    def run(self, rerun: Rerun) -> list[Trace]:
        self.runs += 1
        return self._runner.retrying(lambda: self._run(rerun))

    def _run(self, rerun: Rerun) -> list[Trace]:
        with self._asking() as child:
            self._survey(child)
            stages = self._stages
            stage = rerun.stage or next(reversed(stages), None)
            if stages:
                child.request("rewind", stage=stage, shake=rerun.shake, float64=rerun.float64)
            child.request("watch", names=list(rerun.watch))
            if rerun.lines is not None:
                child.request("watch_lines", name=rerun.lines, only=rerun.only_lines)
            with child.on_device():
                if stage not in stages[:-1]:
                    child.request("compile", cache=self._runner.cache(self._target))
                traces = [self._step(child, step, rerun) for step in range(rerun.steps)]
        if not stages:
            self.close()
        return traces

    def _step(self, child: Child, step: int, rerun: Rerun) -> Trace:
        if rerun.leader:
            weights = rerun.leader[step - 1].part(WatchedPart.WEIGHTS) if step else {}
            child.request(
                "follow",
                weights=weights,
                gradients=rerun.leader[step].part(WatchedPart.GRADIENTS),
            )
        (outputs,) = child.request("run", steps=1, inputs=self._inputs(step, step + 1))
        seen = child.request("watched")
        last = step == rerun.steps - 1
        places = {name: parts for name, parts in seen["values"].items() if last or name == MODEL}
        results = {
            WatchedPart.OUTPUTS: named_outputs(outputs),
            WatchedPart.WEIGHTS: child.request("weights"),
        }
        places[MODEL] = {**places.get(MODEL, {}), **results}
        values = {
            Key(name, WatchedPart(part), slot): np.asarray(array)
            for name, parts in places.items()
            for part, slots in parts.items()
            for slot, array in slots.items()
        }
        return Trace(values, [Line(**each) for each in seen["lines"]])

    def _survey(self, child: Child) -> None:
        if self._stages and self._surveyed != self._wanted:
            steps = self._wanted + 1
            child.request("rewind", stage=self._stages[0], survey=True)
            child.request("run", steps=steps, inputs=self._inputs(0, steps))
            self._surveyed = self._wanted

    def _inputs(self, start: int, end: int) -> list[Any] | None:
        given = self._recipe.inputs
        return None if given is None else list(given)[start:end]

    @contextmanager
    def _asking(self) -> Iterator[Child]:
        """A request that fails ends its child, so the next one starts another."""
        try:
            self._require_time()
            self._child = self._child or self._start()
            self._child.deadline = self.deadline
            yield self._child
        except HarnessError:
            self.close()
            self._require_time()
            raise

    def _require_time(self) -> None:
        if time.monotonic() >= self.deadline:
            raise OutOfTime("its time is up; `search-timeout` in the settings gives it more")

    def _start(self) -> Child:
        self.callback(self._forget_child)
        child = self.enter_context(
            self._runner.prepared(self._target, self._case, self._recipe, ipus=self._ipus)
        )
        self._initial_weights = child.request("weights")
        self._stages = [Stage(name) for name in child.request("stages")]
        return child

    def _forget_child(self) -> None:
        self._child, self._surveyed = None, -1


def named_outputs(outputs: Any) -> dict[str, np.ndarray]:
    return {path_name(path): array for path, array in flatten(outputs).items()}
