"""Compiler IR as a graph of typed ops and tensors. Imports no compiler."""

from harness.ir.loading import load
from harness.ir.model import Op, Program, Region, Tensor

__all__ = ["Op", "Program", "Region", "Tensor", "load"]
