"""Why a capture failed, which decides whether the model or the machine is blamed."""

from __future__ import annotations

from harness.errors import HarnessError


class CaptureFailed(HarnessError):
    """`kind` is "model", "compile" (an error, a crash or a hang) or "out_of_memory", which fail
    the test; "machine", which makes it broken; or "unsupported", which skips it.
    """

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message


class DeviceUnavailable(CaptureFailed):
    """The device was busy, or had an error that a fresh process may not meet."""
