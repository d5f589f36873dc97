"""The contents of a constant, as a capture stores them."""

from __future__ import annotations

import hashlib
import math
from typing import Any

import numpy as np

LISTED_ELEMENTS = 64
_DIGITS = 7


def value_of(array: Any) -> dict[str, Any]:
    """A few elements in full. Of more, a digest, and a summary that rounding hardly moves."""
    flat = np.ravel(array)
    if flat.size <= LISTED_ELEMENTS:
        return {"elements": [rounded(each) for each in flat.tolist()]}
    wide = flat.astype(np.float64)
    finite = np.nan_to_num(wide, posinf=0, neginf=0)
    # Weights between 0 and 1 with no period, so that moving elements about changes the mean.
    weights = (np.arange(1, flat.size + 1) * (math.sqrt(5) - 1) / 2) % 1
    summary = {
        "min": finite.min(),
        "max": finite.max(),
        "mean": finite.mean(),
        "mean_magnitude": np.abs(finite).mean(),
        "weighted_mean": (finite * weights).mean(),
        "nonfinite": (weights * ~np.isfinite(wide)).sum(),
    }
    return {
        "digest": hashlib.sha256(flat.tobytes()).hexdigest()[:12],
        "summary": {name: rounded(float(number)) for name, number in summary.items()},
    }


def rounded(number: Any) -> Any:
    """A float without the last bits, in which machines differ. JSON has no `inf`: it is text."""
    if not isinstance(number, float):
        return number
    return float(f"{number:.{_DIGITS}g}") if math.isfinite(number) else repr(number)
