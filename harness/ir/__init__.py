"""Compiler IR as a graph of typed ops and tensors. What the ops mean is a `Dialect`'s to say."""

from typing import Any

from harness.ir.model import Op, Region, Tensor
from harness.ir.program import Program

__all__ = ["Op", "Program", "Region", "Tensor"]


def __getattr__(name: str) -> Any:  # SHIM
    if name != "load":
        raise AttributeError(name)
    from harness.dialects import load

    return load
