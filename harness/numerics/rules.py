"""One correspondence between weights: a rename, with a transpose, a split or a join."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

import numpy as np

from harness.errors import HarnessError
from harness.numerics.names import patterns


@dataclass(frozen=True, init=False)
class Rule:
    """A weight of model A is a weight of model B.

    Args:
        a, b: Its names, which may hold `{i}` for a number and `*` for any text. Either may be a
            list: the parts of a split weight.
        transpose: True to reverse the axes, or their new order, going from `a` to `b`.
        axis: Where the parts lie, in the weight as `a` holds it.
        sizes: The parts' lengths, if they are not equal.

    Raises:
        HarnessError: These contradict each other.

    Example:
        >>> print(Rule("Layer{i}/QK", ["layers.{i}.q", "layers.{i}.k"], axis=1))
        rule Layer{i}/QK = layers.{i}.q + layers.{i}.k
    """

    a: tuple[str, ...]
    b: tuple[str, ...]
    transpose: bool | tuple[int, ...]
    axis: int
    sizes: tuple[int, ...] | None

    def __init__(
        self,
        a: str | Sequence[str],
        b: str | Sequence[str],
        *,
        transpose: bool | Sequence[int] = False,
        axis: int = 0,
        sizes: Sequence[int] | None = None,
    ) -> None:
        vars(self).update(
            a=tuple(pattern.text for pattern in patterns(a)),
            b=tuple(pattern.text for pattern in patterns(b)),
            transpose=transpose if isinstance(transpose, bool) else tuple(transpose),
            axis=axis,
            sizes=None if sizes is None else tuple(sizes),
        )
        problem = _problem(self)
        if problem:
            raise HarnessError(f"{self}: {problem}")

    def __str__(self) -> str:
        return f"rule {' + '.join(self.a)} = {' + '.join(self.b)}"


def inverse(rule: Rule) -> Rule:
    order = rule.transpose
    if isinstance(order, bool):
        axis = -1 - rule.axis if order else rule.axis
        return Rule(rule.b, rule.a, transpose=order, axis=axis, sizes=rule.sizes)
    back = [order.index(axis) for axis in range(len(order))]
    return Rule(rule.b, rule.a, transpose=back, axis=back[rule.axis], sizes=rule.sizes)


def apply(rule: Rule, parts: list[np.ndarray]) -> list[np.ndarray]:
    """From the arrays of `rule.a` to those of `rule.b`. ValueError when they do not fit."""
    if len(rule.a) > 1:
        whole = np.concatenate(parts, rule.axis)
        if len({part.dtype.name for part in parts}) > 1:
            raise ValueError("the parts differ in dtype")
        # Otherwise the way back would cut in other places.
        if [part.shape[rule.axis] for part in parts] != _lengths(rule, whole):
            raise ValueError(f"expected parts of {_lengths(rule, whole)} along axis {rule.axis}")
        parts = [whole]
    elif len(rule.b) > 1:
        parts = np.split(parts[0], np.cumsum(_lengths(rule, parts[0]))[:-1], rule.axis)
    if isinstance(rule.transpose, bool):
        return [part.T if rule.transpose else part for part in parts]
    return [part.transpose(rule.transpose) for part in parts]


def _lengths(rule: Rule, whole: np.ndarray) -> list[int]:
    if not -whole.ndim <= rule.axis < whole.ndim:
        raise ValueError(f"there is no axis {rule.axis}")
    length, count = whole.shape[rule.axis], max(len(rule.a), len(rule.b))
    lengths = list(rule.sizes or [length // count] * count)
    if sum(lengths) != length:
        wanted = f"parts of {lengths}" if rule.sizes else f"{count} equal parts; give their sizes"
        raise ValueError(f"axis {rule.axis}, of {length}, does not divide into {wanted}")
    return lengths


def _problem(rule: Rule) -> str:
    fewest, count = sorted([len(rule.a), len(rule.b)])
    if fewest != 1:
        return "one side must be a single name, and neither may be empty"
    if len({pattern.placeholders for pattern in patterns(rule.a + rule.b)}) > 1:
        return "every name must have the same placeholders"
    if len(set(rule.a)) < len(rule.a) or len(set(rule.b)) < len(rule.b):
        return "the parts must have different names"
    if rule.sizes is not None and (len(rule.sizes) != count or min(rule.sizes) < 1):
        return f"expected {count} sizes above 0, found {list(rule.sizes)}"
    if not isinstance(rule.transpose, bool):
        rank = len(rule.transpose)
        if sorted(rule.transpose) != list(range(rank)) or not -rank <= rule.axis < rank:
            return f"{list(rule.transpose)} is not an order of axes that includes {rule.axis}"
    return ""
