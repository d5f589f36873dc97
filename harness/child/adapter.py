"""What the child asks of each compiler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Iterator, Mapping, Sequence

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


@dataclass
class Place:
    """A part of a step whose values can be read: one call of a module, or a name scope."""

    #: Unique in the step. The model itself is "".
    name: str
    #: The name of the place that encloses it. None for the model itself.
    parent: str | None
    #: Its dotted path, which its other calls share.
    module: str
    #: Counted from 0.
    call: int = 0
    #: Its class, or its op's type.
    kind: str = ""
    #: As "file:line".
    source: str = ""
    #: The weights that it reads itself, and not through a place within it.
    weights: list[str] = field(default_factory=list)
    #: Of its outputs, where they are known.
    shapes: list[list[int]] = field(default_factory=list)


class Replay(ABC):
    """What a compiler that can also run a model eagerly adds to the watching of places."""

    #: Eager execution, then each stage after which the compiler can be stopped.
    stages: Sequence[str]

    @abstractmethod
    def rewind(
        self, stage: str, *, shake: int = 0, float64: bool = False, survey: bool = False
    ) -> None:
        """Go back to the start with nothing watched, to take the steps as that stage leaves them.

        The rest is for eager steps. `shake` seeds other rounding errors. A `survey` finds the
        places of each step.
        """

    @abstractmethod
    def follow(self, weights: Mapping[str, Any], gradients: Mapping[str, Any]) -> None:
        """Begin the next step with these weights, and end it by applying these gradients."""

    @abstractmethod
    def watch_lines(self, name: str, only: Sequence[str] | None) -> None:
        """Also watch the source lines of a watched place: all, or `only` those at these sources."""

    @abstractmethod
    def lines(self) -> list[dict[str, Any]]:
        """Each watched line that ran: its "source" and "code", its "values" and "gradients"."""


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

    def skip_compiling(self) -> None:
        """In place of `compile_executable`: get ready to step the model as it is."""
        raise Unsupported("only under torch.compile can a model also be run eagerly")

    def places(self) -> list[Place]:
        """Called before compiling. In the order in which they end, so the model itself is last."""
        raise Unsupported("this compiler's intermediate values cannot be watched")

    def watch(self, names: Sequence[str]) -> None:
        """Called before compiling: make the values at these places readable. There may be none."""
        raise Unsupported("this compiler's intermediate values cannot be watched")

    def watched(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The last step's values, as `{place: {part: {slot: array}}}`. Any may be left out.

        The parts are "inputs", "outputs", "input_gradients" and "output_gradients". A slot names
        one tensor, alike in each compile: "0", "1" and so on will do.
        """
        return {}

    def gradients(self) -> dict[str, Any]:
        """After `watch`: the last step's gradients, by their weights' names, as far as known."""
        return {}

    def replay(self) -> Replay | None:
        """Called before compiling. From then on, the steps are those of the replay."""
        return None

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

    def failure_kind(self, error: BaseException) -> str | None:
        """The `FailureKind` of an error of this compiler's that has one of its own."""
        return None
