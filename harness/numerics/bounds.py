"""Keeping a loss or an accuracy within bounds."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from harness.errors import HarnessError
from harness.numerics.arrays import flatten, path_name
from harness.numerics.results import Comparison, TensorResult
from harness.numerics.tensors import gather
from harness.text import plural


def compare_bounds(
    values: Any, *, at_least: float | None = None, at_most: float | None = None
) -> Comparison:
    """Check that every element of `values` is finite and within the bounds, which are inclusive.

    Returns:
        A result for each tensor. Headroom is the distance to the nearer bound, as a share of that
        bound (of 1, if it is 0).

    Raises:
        HarnessError: There is no finite bound, or the two are out of order.

    Example:
        >>> compare_bounds({"loss": 0.25}, at_most=0.5)
        <1 of 1 passed, with 50% headroom>
    """
    bounds = [bound for bound in (at_least, at_most) if bound is not None]
    if not bounds or not all(map(math.isfinite, bounds)) or bounds != sorted(bounds):
        raise HarnessError(
            "expected a finite at_least or at_most, or both in that order; "
            f"found at_least={at_least}, at_most={at_most}"
        )
    arrays = flatten(values).items()
    return gather([_bounded(path_name(path), x, at_least, at_most) for path, x in arrays], [])


def _bounded(name: str, array: np.ndarray, low: float | None, high: float | None) -> TensorResult:
    if not array.size:
        return TensorResult(name, True, "no elements")
    # A float32 accuracy of 0.9 is a little less than the double 0.9, and must meet that bound.
    narrow = array.dtype if array.dtype == np.float32 else np.dtype(float)
    array = array.astype(float)
    sides = [(low, -1, "at least"), (high, 1, "at most")]
    verdicts = []
    for bound, sign, words in sides:
        if bound is None:
            continue
        excess = np.where(np.isfinite(array), sign * (array - bound), np.inf)
        with np.errstate(over="ignore"):
            excess = np.where(np.isfinite(array) & (array == narrow.type(bound)), 0.0, excess)
        index = np.unravel_index(excess.argmax(), array.shape)
        off, scale = int((excess > 0).sum()), abs(float(bound)) or 1.0
        note = f"{array[index]:.7g}, and must be {words} {bound:g}"
        if array.ndim:
            note = f"at {list(map(int, index))}: {note}"
            note += f"; {off:,} of {plural(array.size, 'element')} off" if off else ""
        error = max(0.0, scale + float(excess[index]))
        verdicts.append(
            TensorResult(name, not off, note, error, scale, off=off, elements=array.size)
        )
    return min(verdicts, key=lambda verdict: (verdict.passed, verdict.headroom))
