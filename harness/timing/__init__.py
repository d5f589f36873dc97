"""Verdicts on timings, and changepoints in a series. Nothing here reads a clock."""

from harness.timing.changepoints import find_changepoints
from harness.timing.estimates import Trial
from harness.timing.verdicts import Conclusion, Rules, Verdict, judge, settle

__all__ = ["Conclusion", "Rules", "Trial", "Verdict", "find_changepoints", "judge", "settle"]
