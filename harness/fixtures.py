"""The classes of the pytest fixtures and of what they return, for annotating tests.

Only pytest makes them: their constructors are internal.
"""

from harness.plugin.baseline import BaselineFixture
from harness.plugin.captures import Capture, CaptureFixture
from harness.plugin.numerics import NumericsFixture
from harness.plugin.targets import TargetFixture
from harness.plugin.throughput import ThroughputFixture
from harness.runner import Execution
from harness.timing import Verdict

__all__ = [
    "BaselineFixture",
    "Capture",
    "CaptureFixture",
    "Execution",
    "NumericsFixture",
    "TargetFixture",
    "ThroughputFixture",
    "Verdict",
]
