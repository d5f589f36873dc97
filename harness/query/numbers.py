"""Whether a number that someone typed is the one in a program."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, Callable, Iterator

from harness.errors import QueryError
from harness.ir.dialect import Dialect
from harness.ir.flow import earlier_forms
from harness.ir.model import Op
from harness.ir.values import Value
from harness.query.index import kind_of

# A compiler may write a float32 with only six decimals.
_DECIMALS = 6
_WRITTEN_FLOAT = {"abs_tol": 5e-7, "rel_tol": 1e-7}
#: How far rounding to the dtype moves a number. Values are stored to seven digits.
_ROUNDING = {"bfloat16": 2**-8, "float16": 2**-11}
_SEVEN_DIGITS = 1e-6
_HALF_SUBNORMAL = 2**-25
#: A capture keeps only a summary of a larger tensor.
_MOST_ELEMENTS = 64
_KEEPS_A_VALUE = ("view", "copy", "cast", "stash", "restore")


def attribute_fits(actual: Any, wanted: Any, *, exact: bool) -> bool:
    """An `exact` float also answers to its six decimals, which is how it may be written."""
    if kind_of(actual) is kind_of(wanted) is tuple:
        fits = (attribute_fits(*pair, exact=exact) for pair in zip(actual, wanted))
        return len(actual) == len(wanted) and all(fits)
    if not isinstance(actual, float) or kind_of(wanted) is not float:
        return bool(actual == wanted)
    if not exact:
        return math.isclose(actual, wanted, **_WRITTEN_FLOAT)
    return math.isclose(actual, wanted, rel_tol=_SEVEN_DIGITS) or wanted == round(actual, _DECIMALS)


def constants_read(dialect: Dialect, op: Op) -> Iterator[tuple[Value, str]]:
    """Each known value among an op's operands, with its dtype. A plain number has none."""
    yield from ((Value((number,)), "") for number in dialect.literals(op))
    for tensor in op.inputs:
        first = earlier_forms(tensor, _KEEPS_A_VALUE)[-1]
        dtype = (first.dtype or "").lower()
        if first.value is not None:
            yield first.value, dtype
        elif first.producer and not first.producer.inputs:  # It fills a tensor.
            yield from ((Value((number,)), dtype) for number in dialect.literals(first.producer))


def plain(value: Value) -> Any:
    """As JSON can hold it: its one number, its elements, or a summary of a large one."""
    number = value.uniform
    if number is not None:
        return number if math.isfinite(number) else str(number)
    return str(value) if value.elements is None else list(value.elements)


def value_test(wanted: Any) -> Callable[[Value, str], bool]:
    """`wanted` is the number that fills a tensor, or its elements in nested lists."""
    wanted = wanted.tolist() if hasattr(wanted, "tolist") else wanted
    numbers = list(_flat(wanted))
    if len(numbers) > _MOST_ELEMENTS:
        raise QueryError(f"value= can list at most {_MOST_ELEMENTS} elements, as a capture does.")

    def test(value: Value, dtype: str) -> bool:
        if isinstance(wanted, Real):
            return value.uniform is not None and _is_rounded(value.uniform, numbers[0], dtype)
        elements = value.elements or ()
        fits = (_is_rounded(float(one), other, dtype) for one, other in zip(elements, numbers))
        return len(elements) == len(numbers) and all(fits)

    return test


def _flat(wanted: Any) -> Iterator[float]:
    if isinstance(wanted, Real):
        yield float(wanted)
    elif isinstance(wanted, (tuple, list)):
        yield from (number for part in wanted for number in _flat(part))
    else:
        raise QueryError(f"value= takes a number or a list of numbers, not {wanted!r}.")


def _is_rounded(actual: float, wanted: float, dtype: str) -> bool:
    if math.isnan(wanted):
        return math.isnan(actual)
    if "int" in dtype or "bool" in dtype:
        return actual == wanted
    # A small number that became 0 is no longer that number.
    slack = _HALF_SUBNORMAL if dtype == "float16" and actual else 0
    return math.isclose(actual, wanted, rel_tol=_ROUNDING.get(dtype, _SEVEN_DIGITS), abs_tol=slack)
