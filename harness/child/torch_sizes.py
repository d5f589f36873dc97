"""Symbolic sizes: what they are in the example, and names for them that torch did not generate."""

from __future__ import annotations

import math
from typing import Any, Iterator, Sequence

import sympy
import torch

from harness.child.torch_private.nodes import SYMBOLIC, expressions


class Sizes:
    """The symbols of one run of one graph, and of its backward graph."""

    def __init__(self) -> None:
        self._values: dict[sympy.Symbol, Any] = {}
        self._names: dict[sympy.Symbol, sympy.Symbol] = {}

    def bind(self, traced: Any, real: Any) -> None:
        """Learn from an argument, as it was traced and as it was passed."""
        pairs = [(traced, real)]
        if isinstance(traced, torch.Tensor) and isinstance(real, torch.Tensor):
            pairs = list(zip(traced.shape, real.shape))
        for size, value in pairs:
            for symbol in expressions(size) if isinstance(size, SYMBOLIC) else ():
                if symbol.is_Symbol:
                    self._values.setdefault(symbol, sympy.sympify(value))

    def name(self, size: Any, name: str) -> None:
        """Give this name to a size that is a single symbol, unless it already has one."""
        symbol = _expression(size)
        if symbol in self._values and symbol not in self._names:
            self._names[symbol] = sympy.Symbol(name if " " not in name else f"({name})")

    def name_the_rest(self, names: Iterator[str]) -> None:
        for symbol in self._values:
            if symbol not in self._names:
                self._names[symbol] = sympy.Symbol(next(names))

    def value(self, size: Any) -> Any:
        """The size in this run, or None if it depends on a tensor's contents."""
        if isinstance(size, (int, float)):
            return size
        value = sympy.sympify(_expression(size).xreplace(self._values))
        if value.free_symbols:
            return None
        if isinstance(size, torch.SymBool):
            return bool(value)
        return float(value) if isinstance(size, torch.SymFloat) else int(value)

    def symbol(self, size: Any) -> str | None:
        """As `2*x.size(0)`. None for a size that is fixed."""
        if isinstance(size, (int, float)) or not _expression(size).free_symbols:
            return None
        return str(_expression(size).xreplace(self._names))

    def layout(self, shape: Sequence[Any], strides: Sequence[Any]) -> dict[str, list[Any]]:
        """A tensor's `shape`, and its `symbols` and `strides` where they say more."""
        sizes = [self.value(size) for size in shape]
        if None in sizes:
            return {}
        layout = {"shape": sizes}
        if any(symbols := [self.symbol(size) for size in shape]):
            layout["symbols"] = symbols
        # A dimension of one element can have any stride.
        steps = [self.value(stride) if size > 1 else 0 for size, stride in zip(sizes, strides)]
        dense = [math.prod(sizes[at + 1 :]) if size > 1 else 0 for at, size in enumerate(sizes)]
        if steps and steps != dense and None not in steps and 0 not in sizes:
            layout["strides"] = steps
        return layout


def _expression(size: Any) -> Any:
    return expressions(size)[0] if isinstance(size, SYMBOLIC) else size
