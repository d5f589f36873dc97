"""How far one array is from another of the same shape, measured in one pass."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

#: Elements at a time. The float64 working copies then fit in cache, whatever the tensor's size.
CHUNK = 1 << 15


@dataclass
class Deviation:
    """Positions are flat indices. Elements that are not finite count only in their own fields."""

    off: int = 0
    #: The element that uses most of its allowance, `atol + rtol * abs(expected)`.
    worst: int = 0
    error: float = 0.0
    allowance: float = 0.0
    #: The least `atol` that passes with the given `rtol`, and the other way round.
    atol: float = 0.0
    rtol: float = 0.0
    nonfinite: int = 0
    first_nonfinite: int = 0
    #: Of the non-finite elements, those where the two sides do not hold the same thing.
    unmatched: int = 0
    first_unmatched: int = 0
    squared_relative_error: float = 0.0


@np.errstate(all="ignore")
def measure(expected: np.ndarray, actual: np.ndarray, *, rtol: float, atol: float) -> Deviation:
    found = Deviation(allowance=atol)
    rank = (-1.0, 0.0)
    squares = np.zeros(3)
    expected, actual = expected.reshape(-1), actual.reshape(-1)
    for start in range(0, expected.size, CHUNK):
        parts = expected[start : start + CHUNK], actual[start : start + CHUNK]
        left, right = (x.astype(complex if x.dtype.kind == "c" else float) for x in parts)
        _set_aside_nonfinite(left, right, start, found)
        both_integers = all(x.dtype.kind in "iu" for x in parts)
        error = _integer_distance(*parts) if both_integers else np.abs(left - right)
        size = np.abs(left)
        squares += [np.square(x).sum() for x in (error, size, np.abs(right))]
        allowance = atol + rtol * size
        # Where nothing is allowed every error uses infinitely much, so the largest is the worst.
        used = np.divide(error, allowance, out=np.zeros_like(error), where=error > 0)
        at = int(used.argmax())
        if math.isinf(used[at]):
            at = int(np.where(np.isinf(used), error, 0).argmax())
        if (used[at], error[at]) > rank:
            rank = (used[at], error[at])
            found.worst = start + at
            found.error, found.allowance = float(error[at]), float(allowance[at])
        off = error > allowance
        if off.any():
            error, size = error[off], size[off]
            found.off += error.size
            found.atol = max(found.atol, float((error - rtol * size).max()))
            found.rtol = max(found.rtol, float(((error - atol) / size).max()))
    if squares[0]:
        scale = math.sqrt(squares[1]) * math.sqrt(squares[2]) + 1e-8
        # An overflowed denominator would turn any error into none.
        found.squared_relative_error = float(squares[0] / scale) if scale < math.inf else math.inf
    return found


def _set_aside_nonfinite(left: np.ndarray, right: np.ndarray, start: int, found: Deviation) -> None:
    finite = np.isfinite(left) & np.isfinite(right)
    if finite.all():
        return
    unmatched = ~(finite | (left == right) | (np.isnan(left) & np.isnan(right)))
    if not found.nonfinite:
        found.first_nonfinite = start + int(finite.argmin())
    if not found.unmatched:
        found.first_unmatched = start + int(unmatched.argmax())
    found.nonfinite += int((~finite).sum())
    found.unmatched += int(unmatched.sum())
    left[~finite] = right[~finite] = 0


def _integer_distance(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """In two halves, because float64 cannot tell large neighbouring integers apart."""
    left, right = (x.astype(np.uint64 if x.dtype.kind == "u" else np.int64) for x in (left, right))
    halves = [np.array(np.divmod(x, x.dtype.type(1 << 32)), float) for x in (left, right)]
    high, low = halves[0] - halves[1]
    return np.abs(high * (1 << 32) + low)
