"""Comparing two models' weights through a mapping."""

from __future__ import annotations

from typing import Any

from harness.errors import HarnessError
from harness.numerics.mapping import WeightMap
from harness.numerics.pairing import translate, without
from harness.numerics.readers import read_weights
from harness.numerics.results import Comparison
from harness.numerics.tensors import Tolerance, compare_arrays, gather
from harness.text import plural

SHOWN_NAMES = 4


def compare_weights(
    a: Any,
    b: Any,
    mapping: WeightMap | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    margin: float | None = None,
    check_dtype: bool = True,
    allow_nonfinite: bool = False,
) -> Comparison:
    """Compare two models' weights. The options are those of `compare_tensors`.

    Args:
        a, b: Anything that `read_weights` reads. `a` is what is expected.
        mapping: From the names and layout of `a` to those of `b`.

    Returns:
        A result for each weight. One with no partner fails, unless the mapping leaves it out.

    Raises:
        HarnessError: A source cannot be read, or an option is wrong.

    Example:
        >>> compare_weights({"W": 1.0}, {"weight": 1.0}, WeightMap(Rule("W", "weight")))
        <1 of 1 passed, with 100% headroom>
    """
    tolerance = Tolerance(rtol, atol, margin, check_dtype, allow_nonfinite)
    mapping = WeightMap() if mapping is None else mapping
    if not isinstance(mapping, WeightMap):
        raise HarnessError(f"a mapping must be a WeightMap, not a {type(mapping).__name__}")
    all_a, all_b = read_weights(a), read_weights(b)
    kept_a, kept_b = without(all_a, mapping.only_a), without(all_b, mapping.only_b)
    translation = translate(kept_a, mapping.rules)
    unmatched = translation.unmatched(kept_b)
    results = translation.problems + unmatched
    for name, array in translation.weights.items():
        if name in kept_b:
            results.append(compare_arrays(translation.label(name), array, kept_b[name], tolerance))
    left_out = {"A": all_a.keys() - kept_a.keys(), "B": all_b.keys() - kept_b.keys()}
    notes = [_left_out(side, sorted(names)) for side, names in left_out.items() if names]
    return gather(results, notes + (translation.idle_rules[:SHOWN_NAMES] if unmatched else []))


def _left_out(side: str, names: list[str]) -> str:
    shown = ", ".join(names[:SHOWN_NAMES]) + (", ..." if len(names) > SHOWN_NAMES else "")
    return f"{plural(len(names), 'weight')} of {side} left out by name: {shown}"
