"""Comparing tensors, alone or nested."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from harness.errors import HarnessError
from harness.numerics.arrays import flatten, path_name
from harness.numerics.deviation import Deviation, measure
from harness.numerics.results import Comparison, Element, TensorResult
from harness.text import plural

#: The default margin of graphcore/examples: a relative L2 error of about 1.2e-4.
DEFAULT_MARGIN = 1.5e-8

#: (rtol, atol), as in `torch.testing.assert_close`. Any other dtype must be exact.
DEFAULT_TOLERANCES = {
    "bfloat16": (1.6e-2, 1e-5),
    "float16": (1e-3, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}


@dataclass(frozen=True)
class Tolerance:
    rtol: float | None = None
    atol: float | None = None
    margin: float | None = None
    check_dtype: bool = True
    allow_nonfinite: bool = False

    def __post_init__(self) -> None:
        for name in ("rtol", "atol", "margin"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise HarnessError(f"{name} must be a finite number, 0 or more, not {value!r}")

    @property
    def elementwise(self) -> bool:
        return self.margin is None or self.rtol is not None or self.atol is not None

    def limits(self, *dtypes: np.dtype) -> tuple[float, float]:
        """(rtol, atol). What was not given is the default of the least precise dtype."""
        rtol, atol = max(DEFAULT_TOLERANCES.get(dtype.name, (0.0, 0.0)) for dtype in dtypes)
        return (
            rtol if self.rtol is None else float(self.rtol),
            atol if self.atol is None else float(self.atol),
        )


def compare_tensors(
    expected: Any,
    actual: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    margin: float | None = None,
    check_dtype: bool = True,
    allow_nonfinite: bool = False,
) -> Comparison:
    """Compare tensors or numbers, nested in any sequences, mappings and dataclasses.

    Args:
        rtol, atol: An element passes when `abs(actual - expected) <= atol + rtol * abs(expected)`.
            Their defaults depend on the dtype.
        margin: Limits each tensor's `sum((a - b)**2) / (sqrt(sum(a**2) * sum(b**2)) + 1e-8)`
            instead. With `rtol` or `atol` as well, both must hold.
        check_dtype: Dtypes must be the same. If not, the less precise one's defaults apply.
        allow_nonfinite: NaN and infinity pass where both sides hold the same one.

    Returns:
        A result for each tensor. One that either side lacks fails, as does comparing nothing.

    Raises:
        HarnessError: A tolerance is negative or not finite, or a value is not numeric.

    Example:
        >>> compare_tensors([1.0, 2.0], [1.0, 2.25], atol=0.5, rtol=0)
        <1 of 1 passed, with 50% headroom>
    """
    tolerance = Tolerance(rtol, atol, margin, check_dtype, allow_nonfinite)
    left, right = flatten(expected), flatten(actual)
    results = []
    for path in {**left, **right}:
        name = path_name(path)
        if path not in right:
            results.append(TensorResult(name, False, f"missing; expected {describe(left[path])}"))
        elif path not in left:
            results.append(TensorResult(name, False, f"unexpected {describe(right[path])}"))
        else:
            results.append(compare_arrays(name, left[path], right[path], tolerance))
    counts = f"expected {plural(len(left), 'tensor')}, found {len(right):,}"
    return gather(results, [counts] if len(left) != len(right) else [])


def gather(results: list[TensorResult], notes: list[str]) -> Comparison:
    if all(result.passed and not result.elements for result in results):
        results = [TensorResult("nothing was compared", False, "neither side holds a value")]
    return Comparison(tuple(results), tuple(notes))


def describe(array: np.ndarray) -> str:
    return f"{array.dtype.name}{list(array.shape)}"


def compare_arrays(
    name: str, expected: np.ndarray, actual: np.ndarray, tolerance: Tolerance
) -> TensorResult:
    kinds = f"expected {describe(expected)}, found {describe(actual)}"
    same_dtype = expected.dtype.name == actual.dtype.name
    if expected.shape != actual.shape:
        transposed = " (transposed?)" if expected.shape == actual.shape[::-1] else ""
        return TensorResult(name, False, f"shapes differ: {kinds}{transposed}")
    if tolerance.check_dtype and not same_dtype:
        return TensorResult(name, False, f"dtypes differ: {kinds}")
    if not expected.size:
        return TensorResult(name, True, f"no elements: {describe(expected)}")

    rtol, atol = tolerance.limits(expected.dtype, actual.dtype)
    found = measure(expected, actual, rtol=rtol, atol=atol)
    size = expected.size
    if found.unmatched or (found.nonfinite and not tolerance.allow_nonfinite):
        count = found.unmatched if tolerance.allow_nonfinite else found.nonfinite
        at = found.first_unmatched if found.unmatched else found.first_nonfinite
        worst = _element(expected, actual, at)
        note = f"NaN or infinity in {count:,} of {plural(size, 'element')}, as {_spelt(worst)}"
        return TensorResult(name, False, note, math.nan, atol, worst, count, size)

    worst = _element(expected, actual, found.worst)
    measures = [(found.error, found.allowance)] if tolerance.elementwise else []
    if tolerance.margin is not None:
        measures.append((found.squared_relative_error, float(tolerance.margin)))
    error, limit = max(measures, key=lambda pair: _share(*pair))
    cures = _cures(found, tolerance)
    notes = [] if same_dtype else [kinds]
    if found.nonfinite:
        notes.append(f"the same NaN or infinity in {plural(found.nonfinite, 'element')}")
    if cures is not None:
        if tolerance.margin is not None:
            relative = found.squared_relative_error
            notes.append(f"squared relative error {relative:.3g}, margin {tolerance.margin:g}")
        notes.append(
            f"{found.off:,} of {plural(size, 'element')} off (rtol={rtol:g}, atol={atol:g})"
        )
        notes.append(f"worst {_spelt(worst)}")
        options = (", ".join(f"{key}={value:g}" for key, value in cure.items()) for cure in cures)
        notes.append(f"would pass with {' or '.join(options)}" if cures else "no tolerance passes")
    note = "; ".join(notes)
    return TensorResult(
        name, cures is None, note, error, limit, worst, found.off, size, cures or ()
    )


def _cures(found: Deviation, tolerance: Tolerance) -> tuple[dict[str, float], ...] | None:
    """The changes of tolerance that would pass, or None when none is needed."""
    cures: list[dict[str, float]] = [{}]
    if tolerance.elementwise and found.off:
        cures = [{"atol": found.atol}, {"rtol": found.rtol}]
    if tolerance.margin is not None and not found.squared_relative_error <= tolerance.margin:
        cures = [{**cure, "margin": found.squared_relative_error} for cure in cures]
    if cures == [{}]:
        return None
    rounded = [{key: _rounded_up(value) for key, value in cure.items()} for cure in cures]
    return tuple(cure for cure in rounded if all(map(math.isfinite, cure.values())))


def _rounded_up(value: float) -> float:
    """To two digits, and strictly up, so that what is printed passes despite rounding errors."""
    if not math.isfinite(value):
        return value
    digits, exponent = f"{value:.8e}".split("e")
    return float(f"{int(digits[0] + digits[2]) + 1}e{int(exponent) - 1}")


def _share(error: float, limit: float) -> float:
    return error / limit if limit else math.inf if error else 0.0


def _element(expected: np.ndarray, actual: np.ndarray, flat: int) -> Element:
    index = tuple(map(int, np.unravel_index(flat, expected.shape)))
    return Element(index, _number(expected[index]), _number(actual[index]))


def _number(scalar: Any) -> complex:
    kinds = {"b": int, "i": int, "u": int, "c": complex}
    return kinds.get(scalar.dtype.kind, float)(scalar)


def _spelt(element: Element) -> str:
    values = element.expected, element.actual
    expected, actual = (f"{x}" if isinstance(x, int) else f"{x:.7g}" for x in values)
    if expected == actual:
        expected, actual = map(str, values)
    return f"at {list(element.index)}: expected {expected}, found {actual}"
