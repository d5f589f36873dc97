"""Verdicts on timings, and steps in a series. Nothing here reads a clock."""

from harness.timing.estimates import Trial
from harness.timing.steps import find_steps
from harness.timing.verdicts import Rules, Verdict, judge, settle

__all__ = ["Rules", "Trial", "Verdict", "find_steps", "judge", "settle"]
