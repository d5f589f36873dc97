"""How each compiler is found and started. What runs inside its own Python is in `harness.child`."""

from __future__ import annotations

from harness.backends.backend import Backend, DeviceKind
from harness.backends.poplar import Poplar
from harness.backends.torch import Torch

#: By the name that a target's `compiler` gives. The first is the default.
BACKENDS: dict[str, Backend] = {backend.name: backend for backend in (Poplar(), Torch())}

__all__ = ["BACKENDS", "Backend", "DeviceKind"]
