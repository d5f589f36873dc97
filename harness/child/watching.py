"""Reading the values within a step, for the search for where results part."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Dict, Mapping, Sequence

from harness.enums import StrEnum

#: The name of the place that is the whole model.
MODEL = ""


class Stage(StrEnum):
    """How far a model is compiled, and so where a difference enters. In order."""

    #: It is there with no compiler at all.
    MODEL = "model"
    TRACING = "tracing"
    AOT_AUTOGRAD = "AOTAutograd"
    DECOMPOSITIONS = "decompositions"
    INDUCTOR = "Inductor"


class WatchedPart(StrEnum):
    """Which of a place's tensors."""

    INPUTS = "inputs"
    OUTPUTS = "outputs"
    INPUT_GRADIENTS = "input_gradients"
    OUTPUT_GRADIENTS = "output_gradients"
    # The model alone has the rest. Its weights are those after the step.
    CHANGED_INPUTS = "changed_inputs"
    GRADIENTS = "gradients"
    WEIGHTS = "weights"


#: For each part, the one that holds its gradients.
GRADIENTS_OF = {
    WatchedPart.INPUTS: WatchedPart.INPUT_GRADIENTS,
    WatchedPart.OUTPUTS: WatchedPart.OUTPUT_GRADIENTS,
    WatchedPart.WEIGHTS: WatchedPart.GRADIENTS,
}

#: `{place: {part: {slot: array}}}`. A slot names one tensor, alike in each compile.
Watched = Dict[str, Dict[WatchedPart, Dict[str, Any]]]


@dataclass
class WatchPoint:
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


def place_name(module: str, call: int) -> str:
    return f"{module}#{call}" if call else module


class Watcher(ABC):
    """Reads the values at chosen places of a model that is compiled once."""

    #: Empty, unless it is a `Replay`.
    stages: Sequence[Stage] = ()

    @abstractmethod
    def places(self) -> list[WatchPoint]:
        """Called before compiling. In the order in which they end, so the model itself is last."""

    @abstractmethod
    def watch(self, names: Sequence[str]) -> None:
        """Called before compiling: make the values at these places readable. There may be none."""

    @abstractmethod
    def watched(self) -> Watched:
        """The last step's values and gradients, at those places and the model, as far as known."""


class Replay(Watcher):
    """A watcher that can take the steps again: eagerly, or compiled as far as any of its stages."""

    @abstractmethod
    def rewind(
        self, stage: Stage, *, shake: int = 0, float64: bool = False, survey: bool = False
    ) -> None:
        """Go back to the start with nothing watched, to take the steps as that stage leaves them.

        The rest is for eager steps. `shake` seeds other rounding errors. A `survey` finds the
        places of each step, and must come before `places` and `watch`.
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
