"""What the child asks of each compiler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Iterator, Mapping

from harness.child.watching import Watcher
from harness.enums import StrEnum
from harness.errors import HarnessError

#: Names packages that failed to load, so that the child refuses to import them.
BLOCKED_VARIABLE = "IR_HARNESS_BLOCKED"


class FailureKind(StrEnum):
    # These fail the test.
    MODEL = "model"
    COMPILE = "compile"  # An error, a crash or a hang.
    OUT_OF_MEMORY = "out_of_memory"
    # This skips it.
    UNSUPPORTED = "unsupported"
    # This makes it broken. The runner turns those after it into this, after any retries.
    MACHINE = "machine"
    UNUSABLE = "unusable"
    BUSY = "busy"
    RECOVERABLE = "recoverable"


class ModelError(HarnessError):
    """The model or its description is wrong, and the compiler is not to blame."""


class Unsupported(Exception):
    """This target cannot do what was asked. The check is skipped, with this reason."""


@dataclass(frozen=True)
class Device:
    kind: str  # "hardware", "model" (the IPU Model), "offline", or "cpu" for PyTorch
    architecture: str  # "ipu2", "ipu21", "ipu1" or "cpu"
    threads: int | None = None


class Adapter(ABC):
    """Drives one described model on one device. Arrays may be numpy's or torch's."""

    def __init__(self, model: Any, device: Device) -> None:
        self.model = model
        self.device = device

    @abstractmethod
    def compile_structure(self) -> str:
        """The IR text, by the cheapest route: never from a cache, never holding a device."""

    @abstractmethod
    def compile_executable(self, cache: str | None) -> bool:
        """Get ready to step, using the executable cache in that folder. True on a cache hit."""

    @abstractmethod
    def weights(self) -> dict[str, Any]:
        """A copy of the current weights. Works before compiling too."""

    @abstractmethod
    def load_weights(self, weights: Mapping[str, Any]) -> None:
        """Called before compiling. The names must be exactly those of `weights()`."""

    @abstractmethod
    def save_state(self, path: str) -> None:
        """Write weights with optimiser and scheduler state, in a form that holds no code."""

    @abstractmethod
    def load_state(self, path: str) -> None:
        """Called before compiling."""

    @abstractmethod
    def step(self, inputs: Any) -> Any:
        """One call from the host, finished when it returns. Its outputs, nested as they come."""

    @abstractmethod
    def samples_per_step(self) -> int:
        """Micro batch x accumulation x local replicas x device iterations."""

    def watcher(self) -> Watcher:
        """The same one at each call. Once a `Replay` is asked for, it takes the steps."""
        raise Unsupported("this compiler's intermediate values cannot be watched")

    def timed_inputs(self) -> Iterator[Any]:
        """The inputs of each timed step, without end. Getting them ready is not timed."""
        return repeat(self.model.inputs_at(0))

    def recompiles(self) -> list[dict[str, Any]] | None:
        """The events of compiling again in all the steps so far, from a compiler that does so."""
        return None

    def peak_bytes(self) -> int | None:
        """The most that the device's allocator held in the last round of timed steps."""
        return None

    def count_cycles(self) -> int | None:
        """Compile and take one step, for its cycle count, where the device gives one."""
        return None

    def detach(self) -> None:  # noqa: B027
        """Free the device and keep the executable. The next step attaches again."""

    def failure_kind(self, error: BaseException) -> FailureKind | None:
        """The kind of an error of this compiler's, if that is more than a failed compile."""
        return None
