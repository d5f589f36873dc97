"""The order in which a chain of reshapes and transposes presents a tensor's elements."""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import groupby
from typing import Sequence, Tuple

Shape = Tuple[int, ...]
#: Nested loops over the original's flat elements, outermost first: each one's size and stride.
#: Empty for the original order. A reshape changes no order, so only transposes come here.
Order = Tuple[Tuple[int, int], ...]


@lru_cache(maxsize=1024)
def squeezed(shape: Shape | None) -> Shape:
    return tuple([size for size in shape or () if size != 1])


@lru_cache(maxsize=1024)
def evident_permutation(shape: Shape | None, result: Shape | None) -> Shape | None:
    """The permutation from one shape to the other, where their sizes allow only one."""
    if shape is None or result is None or sorted(shape) != sorted(result):
        return None
    if len(set(squeezed(shape))) < len(squeezed(shape)):
        return None
    ones = (axis for axis, size in enumerate(shape) if size == 1)
    return tuple(next(ones) if size == 1 else shape.index(size) for size in result)


@lru_cache(maxsize=1024)
def permuted(order: Order, shape: Shape, permutation: Shape) -> Order | None:
    """The order after a transpose of `shape`. None where the axes cut across the loops."""
    if sorted(permutation) != list(range(len(shape))) or 0 in shape:
        return None
    loops = list(order or [(math.prod(shape), 1)])
    axes: list[list[tuple[int, int]]] = []
    for size in reversed(shape):
        axes.insert(0, [])
        while size > 1:
            length, stride = loops.pop() if loops else (0, 0)
            step = min(size, length)
            if not step or max(size, length) % step:
                return None
            axes[0].insert(0, (step, stride))
            loops += [(length // step, stride * step)] * (length > step)
            size //= step
    merged: list[tuple[int, int]] = []
    for size, stride in (loop for axis in permutation for loop in axes[axis]):
        if merged and merged[-1][1] == size * stride:
            size *= merged.pop()[0]
        merged.append((size, stride))
    return tuple(merged) if len(merged) > 1 else ()


def alignment(shapes: Sequence[Shape], marked: frozenset[int] = frozenset()) -> object:
    """Which elements of the operands meet when they are broadcast, whatever their ranks.

    `marked` are axes, counted from the end, that the op treats apart, as when it sums over them.
    """
    axes = []
    for axis in range(-max(map(len, shapes), default=0), 0):
        sizes = [shape[axis] if -axis <= len(shape) else 1 for shape in shapes]
        if max(sizes) != 1:
            axes.append(((axis in marked, *(size != 1 for size in sizes)), max(sizes)))
    runs = groupby(axes, key=lambda axis: axis[0])
    return [(kind, math.prod(size for _, size in run)) for kind, run in runs]
