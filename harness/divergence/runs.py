"""Two sides run in step, with the expected one's values under the actual one's names."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Dict, Iterator, Mapping, Sequence

import numpy as np

from harness.child.watching import GRADIENTS_OF, MODEL, Stage, WatchedPart
from harness.divergence import gaps
from harness.divergence.gaps import Distance, Gap
from harness.divergence.sides import Key, OutOfTime, Rerun, Rerunnable, Trace
from harness.errors import HarnessError
from harness.numerics import WeightMap
from harness.numerics.pairing import translate

Noise = Dict[Key, Distance]

#: A verdict needs a safer measure of the noise than the search that follows it.
_SHAKES_FOR_RESULTS, _SHAKES_FOR_PLACES = (1, -1, 2, -2), (1, -1)
#: A float64 run whose outputs are further off than this has computed something else.
_SAME_FUNCTION = 0.1


@dataclass(eq=False)
class Runs:
    """Runs both sides. The expected one leads: the other takes its weights at each step."""

    expected: Rerunnable
    actual: Rerunnable
    steps: int
    #: How far each side is compiled. None is in full.
    expected_stage: Stage | None = None
    actual_stage: Stage | None = None
    mapping: WeightMap = field(default_factory=WeightMap)
    #: Whether the actual side's own rounding is allowed for, where that is another model.
    either_rounding: bool = True
    #: For each of the actual side's places, the expected side's name of it.
    counterparts: Mapping[str, str] = field(default_factory=dict)
    #: Why the noise was measured in fewer ways than usual.
    notes: dict[str, None] = field(default_factory=dict, init=False)
    _gaps: dict[int, dict[Key, Gap]] = field(default_factory=dict, init=False)

    @property
    def can_run_eagerly(self) -> bool:
        """Both can run eagerly, so their rounding can be measured, and their lines be read."""
        return bool(self.expected.stages and self.actual.stages)

    @cached_property
    def results(self) -> list[tuple[Trace, Trace]]:
        """Each step of both, with nothing watched."""
        return list(zip(self._leader, self.run_actual(Rerun(self.steps, stage=self.actual_stage))))

    def run_actual(self, rerun: Rerun) -> list[Trace]:
        return self.actual.run(replace(rerun, leader=self._leader if self.can_run_eagerly else ()))

    def run_expected(self, rerun: Rerun) -> Trace:
        """The last step of a rerun that names the actual side's places."""
        return self._renamed(self.expected.run(self._for_expected(rerun))[-1])

    def result_gaps(self, step: int) -> dict[Key, Gap]:
        """The gaps of a step's results. Noise is measured only if dtypes do not explain them."""
        if step not in self._gaps:
            found = measure(*self.results[step], {})
            further = any(each.excess > 1 for each in found.values())
            self._gaps[step] = self.measured_gaps(step) if further else found
        return self._gaps[step]

    def measured_gaps(self, step: int) -> dict[Key, Gap]:
        return measure(*self.results[step], self._result_noise[step])

    def noise(self, rerun: Rerun, expected: Trace, actual: Trace) -> Noise:
        """How far other rounding moves each tensor of a rerun's last step, which gave these."""
        return self._noise(rerun, [(expected, actual)], _SHAKES_FOR_PLACES)[0]

    def translated(self, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return translate(weights, self.mapping.rules).weights

    @cached_property
    def _own_leader(self) -> list[Trace]:
        return self.expected.run(Rerun(self.steps, stage=self.expected_stage))

    @cached_property
    def _leader(self) -> list[Trace]:
        return list(map(self._renamed, self._own_leader))

    @cached_property
    def _result_noise(self) -> list[Noise]:
        return self._noise(Rerun(self.steps), self.results, _SHAKES_FOR_RESULTS)

    def _noise(
        self, rerun: Rerun, pairs: Sequence[tuple[Trace, Trace]], shakes: Sequence[int]
    ) -> list[Noise]:
        """For each of the last steps, the furthest that other rounding moves each tensor."""
        noises: list[Noise] = [{} for _ in pairs]
        if not self.can_run_eagerly:
            return noises
        expected, actual = zip(*pairs)
        others = self._rounded_otherwise(self.expected, self._for_expected(rerun), shakes)
        for traces in others:
            _widen(noises, expected, list(map(self._renamed, traces[-len(pairs) :])))
        if self.either_rounding and self.actual is not self.expected:
            followed = replace(rerun, leader=self._leader)
            for traces in self._rounded_otherwise(self.actual, followed, shakes):
                _widen(noises, actual, traces[-len(pairs) :])
            for noise, trace in zip(noises, actual):
                for key, array in trace.values.items():
                    noise[key] = gaps.rounding_of(array).widened(noise.get(key, Distance()))
        return noises

    def _rounded_otherwise(
        self, side: Rerunnable, rerun: Rerun, shakes: Sequence[int]
    ) -> Iterator[list[Trace]]:
        eager = replace(rerun, stage=Stage.MODEL, lines=None)
        try:
            for shake in shakes:
                shaken = side.run(replace(eager, shake=shake))
                yield shaken
            exact = side.run(replace(eager, float64=True))
        except OutOfTime:
            raise
        except HarnessError as error:
            cause = getattr(error, "summary", "") or str(error)
            self.notes[f"Rounding was not measured against float64: that run {cause}"] = None
            return
        outputs = (
            x
            for key, x in measure(shaken[0], exact[0], {}).items()
            if key.part == WatchedPart.OUTPUTS
        )
        if _SAME_FUNCTION < gaps.pooled(outputs, 0).error < np.inf:
            self.notes["In float64 the model gives other outputs, so that run was left out."] = None
        else:
            yield exact

    def _for_expected(self, rerun: Rerun) -> Rerun:
        return replace(
            rerun,
            watch=[self.counterparts[name] for name in rerun.watch if name in self.counterparts],
            stage=self.expected_stage,
            leader=self._own_leader if self.can_run_eagerly else (),
            lines=None if rerun.lines is None else self.counterparts[rerun.lines],
        )

    def _renamed(self, trace: Trace) -> Trace:
        names = {MODEL: MODEL, **{theirs: ours for ours, theirs in self.counterparts.items()}}
        values = {
            key._replace(place=names[key.place]): array
            for key, array in trace.values.items()
            if key.place in names and key.part not in (WatchedPart.GRADIENTS, WatchedPart.WEIGHTS)
        }
        for part in (WatchedPart.GRADIENTS, WatchedPart.WEIGHTS):
            for name, array in self.translated(trace.part(part)).items():
                values[Key(MODEL, part, name)] = array
        return Trace(values, trace.lines)


def measure(expected: Trace, actual: Trace, noise: Noise) -> dict[Key, Gap]:
    """The gap of each tensor that both have. Two models need not pass their modules the same."""
    return {
        key: gaps.gap(
            array, actual.values[key], noise.get(key), gradient=key.part in GRADIENTS_OF.values()
        )
        for key, array in expected.values.items()
        if key in actual.values
        and (key.part == WatchedPart.OUTPUTS or _alike(array, actual.values[key]))
    }


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    """A mask may be of booleans in one model, and of floats in the other."""
    return one.shape == other.shape and (one.dtype == bool) == (other.dtype == bool)


def _widen(noises: Sequence[Noise], plain: Sequence[Trace], others: Sequence[Trace]) -> None:
    for noise, one, other in zip(noises, plain, others):
        for key in one.values.keys() & other.values.keys():
            moved = gaps.distance(one.values[key], other.values[key])
            noise[key] = moved.widened(noise.get(key, Distance()))
