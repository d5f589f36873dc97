"""What the search asks of a model that can be run again, whichever compiler runs it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Dict, NamedTuple, Protocol, Sequence

import numpy as np

from harness.child.watching import MODEL, Stage, WatchedPart, WatchPoint
from harness.errors import HarnessError


class OutOfTime(HarnessError):
    """Unlike any other failure of a run, it ends the search."""


class Key(NamedTuple):
    place: str
    part: WatchedPart
    slot: str


Values = Dict[Key, np.ndarray]


@dataclass(frozen=True)
class Line:
    """A source line that ran, with what it made and the gradients of that."""

    source: str
    code: str
    values: Sequence[np.ndarray]
    gradients: Sequence[np.ndarray]


@dataclass(frozen=True)
class Trace:
    """What one step gave."""

    values: Values
    lines: Sequence[Line] = ()

    def part(self, part: WatchedPart) -> dict[str, np.ndarray]:
        """The tensors of one part of the whole model, by slot."""
        return {k.slot: x for k, x in self.values.items() if (k.place, k.part) == (MODEL, part)}


@dataclass(frozen=True)
class Rerun:
    """One run from the start. All after `watch` is for a side that has stages."""

    steps: int
    #: The names of the places to read in the last step.
    watch: Sequence[str] = ()
    #: By default the last.
    stage: Stage | None = None
    #: A run whose weights and gradients each step takes over, so that no error is carried on.
    leader: Sequence[Trace] = field(default=(), repr=False)
    #: A watched place whose lines are read too: all, or only those at these sources.
    lines: str | None = None
    only_lines: Sequence[str] | None = None
    #: Eagerly with other rounding: shaken from this seed, or after such a run in float64.
    shake: int = 0
    float64: bool = False


class Rerunnable(Protocol):
    """Any of these may raise HarnessError, and the side can be used again after that."""

    @property
    def stages(self) -> Sequence[Stage]:
        """From eager execution to the whole compiler. Empty if it only runs fully compiled."""

    @property
    def initial_weights(self) -> dict[str, np.ndarray]: ...

    def places(self, step: int) -> list[WatchPoint]:
        """Those that can be watched in that step, in the order in which they end."""

    def run(self, rerun: Rerun) -> list[Trace]: ...
