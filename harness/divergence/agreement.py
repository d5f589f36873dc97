"""Whether a compiled model's steps agree with its eager ones.

The compiled side begins each step with eager's weights, and once its own gradients are read, its
optimiser applies eager's. Otherwise Adam would turn the rounding of a gradient near zero into a
whole step. A model that draws random numbers is compiled with Inductor's `fallback_random`.

A tensor passes if it is within what its dtype explains (see `gaps`). Only if one is not, the eager
model is run five more times: once in float64, and four times with the last bits of each sum shaken.
A tensor may then be off by three times the most that those runs moved it, or by six in its worst
element. Headroom is against the limit that was used, so it can be low where nothing was measured.
"""

from __future__ import annotations

from dataclasses import replace
from statistics import median
from typing import Iterator

import numpy as np

from harness.child.watching import GRADIENTS_OF, WatchedPart
from harness.divergence import gaps
from harness.divergence.runs import Runs
from harness.divergence.sides import Key
from harness.numerics.results import Comparison, TensorResult
from harness.numerics.tensors import Tolerance, compare_arrays, describe, gather

_CHECKS = {
    "outputs": (WatchedPart.OUTPUTS, WatchedPart.CHANGED_INPUTS),
    "gradients": (WatchedPart.GRADIENTS, WatchedPart.INPUT_GRADIENTS),
    "updated weights": (WatchedPart.WEIGHTS,),
}
#: A relative error that users would not guess a passing check to allow.
_WIDE = 0.01


def agreement(runs: Runs, tolerance: Tolerance) -> dict[str, Comparison]:
    """A comparison of the outputs and, where there are any, of gradients and changed weights.

    With none of `rtol`, `atol` and `margin` in the tolerance, each tensor may be as far off as
    measured rounding explains.
    """
    found = {}
    for name, parts in _CHECKS.items():
        steps = range(runs.steps)
        results = [each for step in steps for each in _results(runs, step, parts, tolerance)]
        if results or name == "outputs":
            found[name] = gather(results, [*_notes(results, tolerance), *runs.notes])
    return found


def _results(
    runs: Runs, step: int, parts: tuple[WatchedPart, ...], tolerance: Tolerance
) -> Iterator[TensorResult]:
    expected, actual = (trace.values for trace in runs.results[step])
    measured = runs.result_gaps(step) if _is_measured(tolerance) else {}
    for key in (key for key in {**expected, **actual} if key.part in parts):
        name, left, right = _name(key, step), expected.get(key), actual.get(key)
        if key.part in GRADIENTS_OF.values():  # Compiled code gives zeros in place of none.
            zeros = np.zeros_like(right if left is None else left)
            left, right = (zeros if each is None else each for each in (left, right))
        if left is None or right is None:
            side, array = ("compiled", actual[key]) if left is None else ("eager", expected[key])
            yield TensorResult(name, False, f"only when {side}: {describe(array)}")
        elif key.part == WatchedPart.WEIGHTS and _untouched(
            runs.expected.initial_weights[key.slot], left, right
        ):
            continue
        elif key in measured and _comparable(left, right, tolerance):
            yield _against_rounding(compare_arrays(name, left, right, tolerance), measured[key])
        else:
            yield compare_arrays(name, left, right, tolerance)


def _against_rounding(plain: TensorResult, gap: gaps.Gap) -> TensorResult:
    """`plain` gives the worst element."""
    limit = gap.error / gap.excess if 0 < gap.excess < np.inf else gap.limit
    note = f"relative error {gap.error:.2g}, where rounding explains {limit:.2g}"
    if gap.excess > 1 and (worst := plain.worst):
        note += f"; at {list(worst.index)}: eager {worst.expected:.7g}, compiled {worst.actual:.7g}"
    judged = replace(plain, passed=gap.excess <= 1, note=note, error=gap.error, tolerance=limit)
    return replace(judged, off=0, would_pass=()) if judged.passed else judged


def _is_measured(tolerance: Tolerance) -> bool:
    return tolerance.rtol is None and tolerance.atol is None and tolerance.margin is None


def _comparable(left: np.ndarray, right: np.ndarray, tolerance: Tolerance) -> bool:
    """Otherwise they fail whatever the tolerance."""
    if left.shape != right.shape or (tolerance.check_dtype and left.dtype != right.dtype):
        return False
    if gaps.nonfinite(left) or gaps.nonfinite(right):
        return tolerance.allow_nonfinite and not gaps.gap(left, right).unmatched
    return True


def _untouched(initial: np.ndarray, *later: np.ndarray) -> bool:
    return all(each.tobytes() == initial.tobytes() for each in later)


def _name(key: Key, step: int) -> str:
    kind = "input " if key.part in (WatchedPart.CHANGED_INPUTS, WatchedPart.INPUT_GRADIENTS) else ""
    return f"step {step}, {kind}{key.slot}"


def _notes(results: list[TensorResult], tolerance: Tolerance) -> list[str]:
    limits = [each.tolerance for each in results if each.tolerance is not None]
    if _is_measured(tolerance) and limits and (usual := median(limits)) > _WIDE:
        return [f"At this precision, a fault that moves these by less than {usual:.0%} would pass."]
    return []
