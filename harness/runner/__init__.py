"""Targets, and the child processes that compile and run cases on them."""

from harness.runner.child import Child
from harness.runner.failures import CaptureFailed
from harness.runner.recipes import Execution, Recipe
from harness.runner.runner import Runner
from harness.runner.targets import Target, resolve_targets

__all__ = ["CaptureFailed", "Child", "Execution", "Recipe", "Runner", "Target", "resolve_targets"]
