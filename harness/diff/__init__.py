"""What changed between two programs, whatever their names and order."""

from harness.diff.comparison import compare
from harness.diff.results import Cost, Diff, Finding, Place

__all__ = ["Cost", "Diff", "Finding", "Place", "compare"]
