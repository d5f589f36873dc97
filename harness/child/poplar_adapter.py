"""What PopART and PopTorch have in common."""

from __future__ import annotations

import ctypes
import os
from typing import Any

from harness.child.adapter import Adapter, Device, Unsupported

_CACHE_VARIABLES = ("POPTORCH_CACHE_DIR", "POPART_CACHE_DIR", "POPXL_CACHE_DIR")
#: Neither library has an exception class for these, so their words are all there is to go by.
_KIND_BY_PHRASE = {
    "Out of memory": "out_of_memory",
    "Failed to acquire": "busy",
    "Failed to attach": "busy",
}


class PoplarAdapter(Adapter):
    def __init__(self, model: Any, device: Device) -> None:
        super().__init__(model, device)
        # The runner decides when to cache, and how long to wait for a device.
        for variable in (*_CACHE_VARIABLES, "POPTORCH_WAIT_FOR_IPU"):
            os.environ.pop(variable, None)
        for library in model.libraries:
            ctypes.CDLL(os.fspath(library))

    @property
    def on_hardware(self) -> bool:
        """Only hardware counts cycles: PopTorch refuses to compile the counter for the others."""
        return self.device.kind == "hardware"

    def usable_cache(self, cache: str | None) -> str | None:
        return None if self.device.kind == "model" else cache

    def require_device(self) -> None:
        if self.device.kind == "offline":
            raise Unsupported("an offline target compiles, but cannot run")


def kind_from_message(error: BaseException) -> str | None:
    return next((kind for phrase, kind in _KIND_BY_PHRASE.items() if phrase in str(error)), None)
