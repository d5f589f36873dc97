"""Compiler IR as a graph of typed ops and tensors. What the ops mean is a `Dialect`'s to say."""

from harness.ir.model import Op, Region, Tensor
from harness.ir.program import Program

__all__ = ["Op", "Program", "Region", "Tensor"]
