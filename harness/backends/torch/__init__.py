"""PyTorch's own compiler, `torch.compile`."""

from __future__ import annotations

import sys
from importlib.util import find_spec
from typing import Iterator

from harness.backends.backend import Backend, DeviceKind
from harness.errors import HarnessError
from harness.store.records import Origin

_DEVICES = {"cpu": DeviceKind(("cpu",), on_cpu=True, forks=True), "cuda": DeviceKind()}


class Torch(Backend):
    name = builtin_name = "torch"
    devices = _DEVICES
    shares_cache = True  # Inductor's kernels serve many models.

    def find_builtin(self) -> tuple[str, str]:
        if not find_spec("torch"):
            raise HarnessError(f"PyTorch, which {sys.executable} cannot import")
        return "cpu", sys.executable

    def limitations(self, origin: Origin) -> Iterator[str]:
        if origin.hardware.get("c++") == "none":
            yield "there is no C++ compiler, so outputs and timings are skipped"
