"""The first step whose results are wrong, and whether another run of it is wrong in that way."""

from __future__ import annotations

from dataclasses import dataclass

from harness.child.watching import WatchedPart
from harness.divergence import gaps
from harness.divergence.gaps import Gap
from harness.divergence.runs import Runs
from harness.divergence.sides import Key, Trace
from harness.divergence.timeline import GROWTH

#: A run still has the fault if it keeps this share of the error.
_KEPT = 0.5


@dataclass(frozen=True)
class Symptom:
    step: int
    #: The result that shows it best.
    key: Key
    gap: Gap
    expected: Trace
    #: Both sides have the same NaN or infinity, and are otherwise close.
    shared_nonfinite: bool = False

    @property
    def nonfinite(self) -> bool:
        return self.shared_nonfinite or self.gap.unmatched

    def is_in(self, trace: Trace, expected: Trace | None = None) -> bool:
        """Whether a rerun shows it too. `expected` is the other side's, if that was run."""
        array = trace.values.get(self.key)
        if array is None:
            return False
        if self.shared_nonfinite:
            return gaps.nonfinite(array)
        found = gaps.gap((expected or self.expected).values[self.key], array)
        return found.error >= _KEPT * self.gap.error


def first_symptom(runs: Runs, *, allow_nonfinite: bool) -> Symptom | None:
    """None if rounding explains every step's results."""
    for step, (expected, actual) in enumerate(runs.results):
        found = runs.result_gaps(step)
        if runs.can_run_eagerly:
            off = [key for key, gap in found.items() if gap.excess > 1]
        else:
            limit = GROWTH * carried_error(runs, step)
            parts = {part: [x for x in found if x.part == part] for _, part, _ in found}
            off = [
                max(keys, key=lambda key: found[key].distance)
                for keys in parts.values()
                if gaps.pooled(map(found.__getitem__, keys), limit).excess > 1
            ]
        if off:
            key = max(off, key=lambda key: (found[key].unmatched, found[key].excess))
            return Symptom(step, key, found[key], expected)
        for key in () if allow_nonfinite else found:
            held_before = key.part == WatchedPart.WEIGHTS and gaps.nonfinite(
                runs.actual.initial_weights[key.slot]
            )
            if (
                key.part != WatchedPart.INPUTS
                and not held_before
                and gaps.nonfinite(actual.values[key])
            ):
                return Symptom(step, key, found[key], expected, shared_nonfinite=True)
    return None


def carried_error(runs: Runs, step: int) -> float:
    """The relative error of the weights that a step begins with."""
    found = runs.result_gaps(step - 1) if step else {}
    return gaps.pooled(
        (gap for key, gap in found.items() if key.part == WatchedPart.WEIGHTS), 0
    ).error
