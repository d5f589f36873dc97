"""What PopART and PopTorch have in common."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, Mapping, Sequence

from harness.child import wire
from harness.child.adapter import Adapter, Device, FailureKind, ModelError, Unsupported
from harness.child.watching import Watched, Watcher, WatchPoint

if TYPE_CHECKING:  # It needs numpy, and every child imports this module.
    from harness.child.popart_anchors import Anchors

_CACHE_VARIABLES = ("POPTORCH_CACHE_DIR", "POPART_CACHE_DIR", "POPXL_CACHE_DIR")
#: Neither library has an exception class for these, so their words are all there is to go by.
_KIND_BY_PHRASE = {
    "Out of memory": FailureKind.OUT_OF_MEMORY,
    "receives more data than it has total memory": FailureKind.OUT_OF_MEMORY,
    # These two follow "Failed to acquire", where waiting would not help.
    "No IPU detected": FailureKind.MACHINE,
    "No device found on the system": FailureKind.MACHINE,
    "Failed to acquire": FailureKind.BUSY,
    "Failed to attach": FailureKind.BUSY,
}
#: PopTorch has one class for most of Poplar's errors, and tells them apart by `type`.
_KIND_BY_TYPE = {
    "poplar_graph_memory_allocation_error": FailureKind.OUT_OF_MEMORY,
    "poplar_stream_memory_allocation_error": FailureKind.OUT_OF_MEMORY,
    "poplar_system_runtime_error": FailureKind.MACHINE,
    "poplar_unknown_runtime_error": FailureKind.MACHINE,
}
_OPTIMIZER_STATE = ("Accl", "Accl1", "Accl2", "Accl3", "Step")


class PoplarAdapter(Adapter, Watcher):
    framework: str
    counts_cycles = False

    def __init__(self, model: Any, device: Device) -> None:
        super().__init__(model, device)
        self._anchors: Anchors | None = None
        # The runner decides when to cache, and how long to wait for a device.
        for variable in (*_CACHE_VARIABLES, "POPTORCH_WAIT_FOR_IPU"):
            os.environ.pop(variable, None)
        for library in model.libraries:
            # Given a bare name, the loader would not look in the project's folder.
            ctypes.CDLL(os.path.abspath(library) if os.path.exists(library) else str(library))

    @property
    def on_hardware(self) -> bool:
        return self.device.kind == "hardware"

    def count_cycles(self) -> int | None:
        """In a compile of its own: PopTorch reads the counter with one more run after each step."""
        if not self.on_hardware:  # PopTorch refuses to compile the counter for the others.
            return None
        self.counts_cycles = True
        self.compile_executable(cache=None)
        self.step(self.model.inputs_at(0))
        return self.last_cycle_count()

    @abstractmethod
    def last_cycle_count(self) -> int: ...

    def watcher(self) -> Watcher:
        return self

    def places(self) -> list[WatchPoint]:
        return self._surveyed.places

    def watch(self, names: Sequence[str]) -> None:
        if names:
            self._surveyed.choose(names, self.compile_structure)

    def watched(self) -> Watched:
        return self._anchors.read(self.anchored) if self._anchors else {}

    @abstractmethod
    def survey(self) -> Anchors: ...

    @abstractmethod
    def anchored(self, tensor: str) -> Any:
        """A numpy array of its values in the last step."""

    @property
    def watched_tensors(self) -> list[str]:
        return self._anchors.tensors if self._anchors else []

    @property
    def _surveyed(self) -> Anchors:
        self._anchors = self._anchors or self.survey()
        return self._anchors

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

    def failure_kind(self, error: BaseException) -> FailureKind | None:
        return failure_kind(error)


def renamed_state(
    state: Mapping[str, Any], tensors: Iterable[str], weights: Iterable[str]
) -> dict[str, Any]:
    """A PopTorch optimiser's state, under the names that a program with these tensors uses.

    SDK 2.6 has `Accl1___model.body.bias` where 3.1 has `Accl1___body.bias`. PopTorch would copy
    any tensor that it does not find from a null pointer.
    """
    names = [prefix + weight for weight in weights for prefix in ("", "model.")]
    needed = {f"{kind}___{name}" for kind in _OPTIMIZER_STATE for name in names} & set(tensors)

    def renamed(part: str, old: str, new: str) -> dict[str, Any]:
        last = re.compile(f"{re.escape(old)}(?!.*___)")
        return {last.sub(new, name): value for name, value in state[part].items()}

    for old, new in (("___", "___"), ("___model.", "___"), ("___", "___model.")):
        if needed <= renamed("ipu_state", old, new).keys():
            return {**state, **{p: renamed(p, old, new) for p in ("ipu_state", "ipu_param")}}
    missing = ", ".join(sorted(needed - state["ipu_state"].keys())[:5])
    raise ModelError(f"the saved state is of another model or optimiser: it lacks {missing}")


def failure_kind(error: BaseException) -> FailureKind | None:
    """Name an error of either library. Neither is imported: one that raised is already loaded."""
    popart, poptorch = sys.modules.get("popart"), sys.modules.get("poptorch")
    if poptorch and isinstance(error, poptorch.Error):
        if isinstance(error, poptorch.RecoverableError):
            return FailureKind.RECOVERABLE
        if isinstance(error, poptorch.UnrecoverableError):
            return FailureKind.MACHINE
        return _KIND_BY_TYPE.get(getattr(error, "type", "")) or kind_from_message(error)
    if not (popart and hasattr(popart, "versionString")):  # PyPI's `popart` is unrelated.
        return None
    if isinstance(error, popart.OutOfMemoryException):
        return FailureKind.OUT_OF_MEMORY
    if isinstance(error, popart.poplar_recoverable_runtime_error):
        return FailureKind.RECOVERABLE
    if isinstance(error, popart.poplar_system_runtime_error):
        return FailureKind.MACHINE
    ours = isinstance(error, (popart.popart_exception, popart.poplar_exception))
    return kind_from_message(error) if ours else None


def kind_from_message(error: BaseException) -> FailureKind | None:
    return next((kind for phrase, kind in _KIND_BY_PHRASE.items() if phrase in str(error)), None)
