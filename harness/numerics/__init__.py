"""Numerical comparisons: outputs, weights, bounds and the samples that a loader gives."""

from harness.numerics.bounds import compare_bounds
from harness.numerics.mapping import WeightMap
from harness.numerics.readers import read_weights
from harness.numerics.results import Comparison
from harness.numerics.rules import Rule
from harness.numerics.samples import compare_samples
from harness.numerics.tensors import DEFAULT_MARGIN, compare_tensors
from harness.numerics.weights import compare_weights

__all__ = [
    "DEFAULT_MARGIN",
    "Comparison",
    "Rule",
    "WeightMap",
    "compare_bounds",
    "compare_samples",
    "compare_tensors",
    "compare_weights",
    "read_weights",
]
