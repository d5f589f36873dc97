"""Where the results of two runs part: which sides to run against each other, and in what order."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Mapping

import msgspec
import numpy as np

from harness.child.watching import MODEL, Stage, WatchedPart
from harness.divergence import gaps
from harness.divergence.narrowing import Narrowing
from harness.divergence.record import Diagnosis, Direction, Divergence
from harness.divergence.runs import Runs, measure
from harness.divergence.sides import Key, Rerunnable, Trace
from harness.divergence.symptoms import Symptom, first_symptom
from harness.divergence.timeline import Timeline
from harness.text import listed

Progress = Callable[[str], None]

_AGAINST_EAGER = "compiled against eager"


def against_eager(side: Rerunnable, steps: int) -> Runs:
    return Runs(side, side, steps, expected_stage=Stage.MODEL)


def search_compiler(runs: Runs, progress: Progress, *, allow_nonfinite: bool) -> Divergence:
    """Where the compiled steps of `against_eager` part from the eager ones."""
    symptom = first_symptom(runs, allow_nonfinite=allow_nonfinite)
    return _narrowed(runs, symptom, _AGAINST_EAGER, progress)


def search_alone(
    side: Rerunnable, steps: int, progress: Progress, *, allow_nonfinite: bool
) -> Divergence:
    """For a run that differs from values which cannot be made again, and perhaps from eager."""
    if side.stages:
        runs, sides = against_eager(side, steps), _AGAINST_EAGER
        note = "The compiled model agrees with the eager one, so the compiler is not the cause."
    else:
        runs, sides = Runs(side, side, steps), "the model against itself"
        note = "There is no second model to run it against."
    progress(f"running {sides}")
    symptom = first_symptom(runs, allow_nonfinite=allow_nonfinite)
    if symptom is None:
        return Divergence(cause=Diagnosis.UNKNOWN, sides=sides, not_searched=[note])
    return _narrowed(runs, symptom, sides, progress)


def search_pair(
    runs: Runs,
    names: tuple[str, str],
    first_outputs: tuple[Mapping[str, np.ndarray], Mapping[str, np.ndarray]],
    progress: Progress,
    *,
    allow_nonfinite: bool,
) -> Divergence:
    """Where two models, or one on two targets or at two commits, part.

    Those that can run eagerly are first compared so, which needs no compile. If they agree, one
    of them must differ from its own compiled form, or else it is all rounding.

    Args:
        names: What to call the expected and the actual side.
        first_outputs: What the two gave in the first step of the comparison that failed.
    """
    sides = f"{names[1]} against {names[0]}"
    if found := _at_start(runs, sides):
        return found
    eager = replace(runs, expected_stage=Stage.MODEL, actual_stage=Stage.MODEL)
    suspects = {sides: runs}
    if runs.can_run_eagerly:
        suspects = {
            f"{sides}, both eager": eager,
            f"{names[1]}, {_AGAINST_EAGER}": against_eager(runs.actual, runs.steps),
            f"{names[0]}, {_AGAINST_EAGER}": against_eager(runs.expected, runs.steps),
        }
    for title, suspect in suspects.items():
        progress(f"running {title}")
        if symptom := first_symptom(suspect, allow_nonfinite=allow_nonfinite):
            return _narrowed(suspect, symptom, title, progress)
    if runs.can_run_eagerly:
        # One may round more coarsely than the other. That is no fault, but it begins somewhere.
        finer = replace(eager, either_rounding=False)
        if symptom := first_symptom(finer, allow_nonfinite=True):
            found = _narrowed(finer, symptom, f"{sides}, both eager", progress)
            return msgspec.structs.replace(found, cause=Diagnosis.ROUNDING)
        # The same model gives the same when eager, so its rounding shows only when compiled.
        runs = eager if any(gap.distance for gap in eager.result_gaps(0).values()) else runs
    if not _recurs(runs, first_outputs):
        note = (
            "The difference did not come again. The search gives both sides the same random "
            "numbers, so they may have drawn others, or may not be deterministic."
        )
        return Divergence(cause=Diagnosis.UNKNOWN, sides=sides, not_searched=[note])
    return _narrowed(runs, None, sides, progress)


def _narrowed(runs: Runs, symptom: Symptom | None, sides: str, progress: Progress) -> Divergence:
    return msgspec.structs.replace(Narrowing(runs, symptom, progress).run(), sides=sides)


def _at_start(runs: Runs, sides: str) -> Divergence | None:
    """The first module whose initial weights differ by more than a cast would make them."""
    ours = runs.actual.initial_weights
    found = {
        name: gaps.gap(array, ours[name], gaps.rounding_of(ours[name]))
        for name, array in runs.translated(runs.expected.initial_weights).items()
        if name in ours and array.shape == ours[name].shape
    }
    off = [name for name, gap in found.items() if gap.excess > 1]
    if not off:
        return None
    timeline = Timeline(runs.actual.places(0), None)
    order = list(timeline.places)
    off.sort(key=lambda name: order.index(timeline.first_user(name)))
    culprit = timeline.layer(timeline.first_user(off[0]), Direction.START, found[off[0]], None)
    note = f"No step was searched, as the initial weights already differ: {listed(off, 3)}."
    return Divergence(cause=Diagnosis.FAULT, sides=sides, culprit=culprit, not_searched=[note])


def _recurs(runs: Runs, first_outputs: tuple[Mapping[str, np.ndarray], ...]) -> bool:
    """Whether the reruns differ as much as the outputs that failed did, up to rounding."""
    expected, actual = (
        Trace({Key(MODEL, WatchedPart.OUTPUTS, slot): array for slot, array in outputs.items()})
        for outputs in first_outputs
    )
    failed = measure(expected, actual, {})
    if all(gap.excess <= 1 for gap in failed.values()):
        return True
    now = runs.measured_gaps(0)
    shared = failed.keys() & now.keys()
    return all(
        failed[key].distance <= 2 * max(now[key].allowed, now[key].distance) for key in shared
    )
