"""The contents of constants and untrained buffers."""

from __future__ import annotations

import math
from typing import Dict, Optional, Tuple, Union

import msgspec

#: Infinities and NaN are text, as JSON has none.
Number = Union[bool, int, float, str]

_SHOWN = 6
# Functions such as sin differ in the last bit between machines.
_TOLERANCE, _TOLERANCE_16_BIT = 1e-5, 1e-2


class Value(msgspec.Struct, frozen=True):
    """A small tensor's `elements`, flat. For a large one, a `digest` and a `summary` of them."""

    elements: Optional[Tuple[Number, ...]] = None
    digest: str = ""
    #: `min`, `max`, `mean`, `mean_magnitude`, and two sums that depend on the elements' order.
    summary: Dict[str, Number] = {}

    @property
    def uniform(self) -> float | None:
        """The number that every element is, if there is one."""
        if self.elements is None:
            ends = {self.summary.get("min"), self.summary.get("max")}
            numbers = set() if self.summary.get("nonfinite") else ends
        else:
            numbers = set(self.elements)
        only = numbers.pop() if len(numbers) == 1 else None
        return None if only is None else float(only)

    def is_close(self, other: Value, dtype: str | None) -> bool:
        """Whether they differ by no more than two machines can, for tensors of this dtype."""
        if self == other or (self.digest and self.digest == other.digest):
            return True
        name = (dtype or "").lower()
        # One number was typed by someone, and is the same on every machine.
        if "float" not in name or self.uniform is not None:
            return False
        tolerance = _TOLERANCE_16_BIT if "16" in name else _TOLERANCE
        if self.elements is not None and other.elements is not None:
            pairs = list(zip(self.elements, other.elements))
            alike = len(self.elements) == len(other.elements)
            return alike and all(_is_close(*pair, tolerance, 0) for pair in pairs)
        # A few elements that round the other way hardly move a mean, whatever the dtype.
        scale = _TOLERANCE * abs(float(self.summary.get("mean_magnitude", 0)))
        return self.summary.keys() == other.summary.keys() and all(
            _is_close(number, other.summary[key], tolerance * (key in ("min", "max")), scale)
            for key, number in self.summary.items()
        )

    def __str__(self) -> str:
        if self.elements is None:
            low, high, mean = (_spelt(self.summary.get(key, "?")) for key in ("min", "max", "mean"))
            return f"[{low} to {high}, mean {mean}]"
        if len(self.elements) == 1:
            return _spelt(self.elements[0])
        shown = [*map(_spelt, self.elements[:_SHOWN]), *["..."] * (len(self.elements) > _SHOWN)]
        return f"[{' '.join(shown)}]"


def _is_close(one: Number, other: Number, relative: float, absolute: float) -> bool:
    return one == other or math.isclose(
        float(one), float(other), rel_tol=relative, abs_tol=absolute
    )


def _spelt(number: Number) -> str:
    return f"{number:.7g}" if isinstance(number, float) else str(number).lower()
