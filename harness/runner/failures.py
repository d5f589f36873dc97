"""Why a capture failed, which decides whether the model or the machine is blamed."""

from __future__ import annotations

from harness.child.adapter import FailureKind
from harness.errors import HarnessError


class CaptureFailed(HarnessError):
    """`kind` is one of the five that decide a test's outcome.

    `summary` is the cause in one line, with no name of a case or target. `log` is a path.
    """

    def __init__(self, kind: str, message: str, summary: str = "", log: str = "") -> None:
        super().__init__(kind, message, summary, log)
        self.kind, self.message, self.log = FailureKind(kind), message, log
        self.summary = summary or message.partition("\n")[0]

    def __str__(self) -> str:
        return f"{self.message}\nLog: {self.log}" if self.log else self.message


class DeviceUnavailable(CaptureFailed):
    """The device was busy, or had an error that a fresh process may not meet."""
