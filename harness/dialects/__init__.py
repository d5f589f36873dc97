"""The kinds of IR that the harness reads: one folder for each, and `load` for any of them."""

from harness.dialects.loading import load
from harness.dialects.registry import DIALECTS

__all__ = ["DIALECTS", "load"]
