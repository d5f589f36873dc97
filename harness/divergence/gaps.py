"""How far apart two tensors are, beside how far rounding alone would put them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Iterable, NamedTuple

import numpy as np

#: A gap may be this many times the largest that other rounding gave. Two runs that are each as
#: far from the exact result are 1.4 times as far from each other.
NOISE_FACTOR = 3.0
#: A relative error that is rounding, whatever was measured: one epsilon of a narrow type, and of
#: the others what a sum of a thousand terms loses.
_FLOORS = {
    "bfloat16": 2**-7,
    "float16": 2**-10,
    "float32": 2**-18,
    "complex64": 2**-18,
    "float64": 2**-44,
    "complex128": 2**-44,
}
#: A gradient is a long sum whose terms cancel. In a narrow type, that sum is made in float32.
_GRADIENT_FLOORS = 8
#: An attention mask's elements are at most this, and would drown all others in a norm.
_MASKED, _HUGE = -1e4, 1e30


class Distance(NamedTuple):
    l2: float = 0.0
    largest: float = 0.0

    def widened(self, other: Distance) -> Distance:
        return Distance(max(self.l2, other.l2), max(self.largest, other.largest))


@dataclass(frozen=True)
class Gap:
    #: In the L2 norm. It is infinite where the shapes, or the elements that are not finite, differ.
    distance: float
    #: The expected tensor's norm.
    norm: float
    #: The distance over what rounding explains, in whichever norm makes that more.
    excess: float
    #: The most distance that rounding explains.
    allowed: float
    #: One side has a NaN or an infinity that the other lacks.
    unmatched: bool = False

    @property
    def error(self) -> float:
        return self._relative(self.distance)

    @property
    def limit(self) -> float:
        return self._relative(self.allowed)

    def _relative(self, distance: float) -> float:
        """Where nothing was expected, any amount is all of it."""
        scale = self.norm or max(self.distance, self.allowed)
        return distance / scale if 0 < scale < math.inf else distance


def floor(array: np.ndarray) -> float:
    return _FLOORS.get(array.dtype.name, 0.0)


def distance(one: np.ndarray, other: np.ndarray) -> Distance:
    """Over the elements that are finite in both."""
    return _norms(_differences(one, other)[0]) if one.shape == other.shape else Distance()


def rounding_of(array: np.ndarray) -> Distance:
    """The noise that its dtype alone stands for."""
    size, share = _norms(_differences(array, array)[1]), floor(array) / NOISE_FACTOR
    return Distance(size.l2 * share, size.largest * share)


def gap(
    expected: np.ndarray,
    actual: np.ndarray,
    noise: Distance | None = None,
    *,
    gradient: bool = False,
) -> Gap:
    """`noise` is the furthest that other rounding moved this tensor."""
    if expected.shape != actual.shape:
        return Gap(math.inf, 0.0, math.inf, 0.0)
    differences, sizes, unmatched = _differences(expected, actual)
    found, size, noise = _norms(differences), _norms(sizes), noise or Distance()
    # The noise of a few elements is often small by luck.
    factor = NOISE_FACTOR * (1 + 1 / math.sqrt(max(expected.size, 1)))
    least = floor(expected) * (_GRADIENT_FLOORS if gradient and expected.itemsize >= 4 else 1)
    allowed = max(factor * noise.l2, least * size.l2)
    if unmatched:
        return Gap(math.inf, size.l2, math.inf, allowed, unmatched=True)
    # One wrong element hides in the norm of a large tensor.
    in_one = 2 * max(factor * noise.largest, least * size.largest)
    excess = max(_ratio(found.l2, allowed), _ratio(found.largest, in_one))
    return Gap(found.l2, size.l2, excess, allowed)


def pooled(gaps: Iterable[Gap], limit: float) -> Gap:
    """Several tensors as one, which may have that relative error or what their dtypes explain."""
    gaps = list(gaps)
    found, norm, allowed = (
        math.hypot(*(getattr(each, name) for each in gaps))
        for name in ("distance", "norm", "allowed")
    )
    allowed = max(NOISE_FACTOR * allowed, limit * norm)
    return Gap(found, norm, _ratio(found, allowed), allowed, any(x.unmatched for x in gaps))


def nonfinite(array: np.ndarray) -> bool:
    return not np.isfinite(_wide(array)).all()


def only_masked(array: np.ndarray) -> bool:
    """All that is not finite in it is minus infinity, as in masked scores."""
    wide = _wide(array)
    return bool((np.isfinite(wide) | (wide == -np.inf)).all())


@np.errstate(all="ignore")
def _differences(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each element's difference and size, and whether one side alone is not finite somewhere."""
    if one.dtype.kind in "biu" and other.dtype.kind in "biu":  # Indices are right or wrong.
        return (one != other).astype(float), np.ones(one.shape), False
    left, right = _wide(one), _wide(other)
    finite = np.isfinite(left) & np.isfinite(right)
    masked = (np.maximum(left.real, right.real) < -_HUGE) | (
        (left == right) & (left.real <= _MASKED)
    )
    matched = finite | masked | (left == right) | (np.isnan(left) & np.isnan(right))
    counted = finite & ~masked
    differences = np.where(counted, abs(left - right), 0)
    return differences, np.where(counted, abs(left), 0), not matched.all()


def _wide(array: np.ndarray) -> np.ndarray:
    return array.astype(complex if array.dtype.kind == "c" else float)


def _norms(sizes: np.ndarray) -> Distance:
    largest = float(sizes.max(initial=0))
    # Scaled, lest the squares overflow.
    return Distance(
        largest * math.sqrt(np.square(sizes / largest).sum()) if largest else 0, largest
    )


def _ratio(found: float, allowed: float) -> float:
    return found / allowed if allowed else math.inf if found else 0.0
