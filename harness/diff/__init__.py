"""What changed between two programs, whatever their names and order."""

from harness.diff.comparison import compare
from harness.diff.findings import Cost, Finding, Kind, Place, Severity
from harness.diff.results import Diff

__all__ = ["Cost", "Diff", "Finding", "Kind", "Place", "Severity", "compare"]
