"""Which source line of a module the difference begins in."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from harness.divergence import gaps
from harness.divergence.record import Direction
from harness.divergence.sides import Line


def culprit_line(
    expected: Sequence[Line], actual: Sequence[Line], direction: Direction, limit: float
) -> Line | None:
    """The actual line that first makes values, or gradients, with a relative error past the limit.

    Lines are known by their text, since an edit moves their numbers. A line that only the actual
    side runs is cleared if the expected side has its values anywhere.
    """
    backward = direction == Direction.BACKWARD
    known = {line.code for line in expected}

    def is_off(line: Line) -> bool:
        others = [each for each in expected if each.code == line.code] or expected
        theirs = [x for each in others for x in (each.gradients if backward else each.values)]
        ours = line.gradients if backward else line.values
        return bool(theirs) and not all(has_match(array, theirs, limit) for array in ours)

    if backward:
        # The gradient of a line's result is the work of a later line, which reads that result.
        later: list[Line] = []
        for line in reversed(actual):
            if line.code in known and is_off(line):
                break
            later.insert(0, line)
        new = [line for line in later if line.code not in known]
        return next(iter(new or [line for line in later if line.gradients]), None)
    # A rewritten line may differ harmlessly, so blame those that were not followed by agreement.
    suspect, extends = None, False
    for line in actual:
        off = is_off(line)
        if off and line.code in known:
            return suspect or line
        if off and not extends:
            suspect = line
        extends = off
    return suspect


def first_nonfinite(lines: Sequence[Line], direction: Direction) -> Line | None:
    """The line that makes the first NaN or infinity, other than a mask's."""
    if direction == Direction.BACKWARD:
        sound = None
        for line in (each for each in reversed(lines) if each.gradients):
            if any(map(gaps.nonfinite, line.gradients)):
                break
            sound = line
        return sound
    first = first_lasting([line.values for line in lines])
    return None if first is None else lines[first]


def first_lasting(series: Sequence[Sequence[np.ndarray]]) -> int | None:
    """The index of the first group with a NaN or an infinity. Minus infinity must lead to one."""
    start = None
    for index, arrays in enumerate(series):
        found = [array for array in arrays if gaps.nonfinite(array) and not _is_mask(array)]
        start = (index if start is None else start) if found else None
        if not all(map(gaps.only_masked, found)):
            break
    return start


def _is_mask(array: np.ndarray) -> bool:
    wide = array.real.astype(float)
    return bool(((wide == 0) | (wide == -np.inf)).all() and (wide == 0).any())


def has_match(array: np.ndarray, others: Sequence[np.ndarray], limit: float) -> bool:
    alike = (other.reshape(array.shape) for other in others if other.size == array.size)
    return any(gaps.gap(other, array).error <= limit for other in alike)
