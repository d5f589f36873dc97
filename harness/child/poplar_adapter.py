"""What PopART and PopTorch have in common."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

from harness.child import wire
from harness.child.adapter import Adapter, Device, Unsupported

_CACHE_VARIABLES = ("POPTORCH_CACHE_DIR", "POPART_CACHE_DIR", "POPXL_CACHE_DIR")
#: Neither library has an exception class for these, so their words are all there is to go by.
_KIND_BY_PHRASE = {
    "Out of memory": "out_of_memory",
    "Failed to acquire": "busy",
    "Failed to attach": "busy",
}


class PoplarAdapter(Adapter):
    framework: str

    def __init__(self, model: Any, device: Device) -> None:
        super().__init__(model, device)
        # The runner decides when to cache, and how long to wait for a device.
        for variable in (*_CACHE_VARIABLES, "POPTORCH_WAIT_FOR_IPU"):
            os.environ.pop(variable, None)
        for library in model.libraries:
            # Given a bare name, the loader would not look in the project's folder.
            ctypes.CDLL(os.path.abspath(library) if os.path.exists(library) else str(library))

    @property
    def on_hardware(self) -> bool:
        """Only hardware counts cycles: PopTorch refuses to compile the counter for the others."""
        return self.device.kind == "hardware"

    def usable_cache(self, cache: str | None) -> str | None:
        return None if self.device.kind == "model" else cache

    def require_device(self) -> None:
        if self.device.kind == "offline":
            raise Unsupported("an offline target compiles, but cannot run")

    def write_state(self, path: str, state: Any) -> None:
        Path(path).write_bytes(self.framework.encode() + wire.pack(state))

    def read_state(self, path: str) -> Any:
        saved, label = Path(path).read_bytes(), self.framework.encode()
        if not saved.startswith(label):
            raise Unsupported(f"{self.framework} cannot resume another framework's optimiser state")
        return wire.unpack(saved[len(label) :], wire.as_torch)

    def failure_kind(self, error: BaseException) -> str | None:
        return failure_kind(error)


def failure_kind(error: BaseException) -> str | None:
    """Name an error of either library. Neither is imported: one that raised is already loaded."""
    popart, poptorch = sys.modules.get("popart"), sys.modules.get("poptorch")
    if poptorch and isinstance(error, poptorch.Error):
        if isinstance(error, poptorch.RecoverableError):
            return "recoverable"
        return (
            "machine"
            if isinstance(error, poptorch.UnrecoverableError)
            else kind_from_message(error)
        )
    if not (popart and hasattr(popart, "versionString")):  # PyPI's `popart` is unrelated.
        return None
    if isinstance(error, popart.OutOfMemoryException):
        return "out_of_memory"
    if isinstance(error, popart.poplar_recoverable_runtime_error):
        return "recoverable"
    if isinstance(error, popart.poplar_system_runtime_error):
        return "machine"
    ours = isinstance(error, (popart.popart_exception, popart.poplar_exception))
    return kind_from_message(error) if ours else None


def kind_from_message(error: BaseException) -> str | None:
    return next((kind for phrase, kind in _KIND_BY_PHRASE.items() if phrase in str(error)), None)
