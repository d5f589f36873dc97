"""Ops and tensors: the one model that every compiler's IR is read into."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, FrozenSet, Mapping, Tuple

import msgspec

from harness.enums import StrEnum
from harness.ir.dtypes import item_size
from harness.ir.events import Event
from harness.ir.traits import Traits
from harness.ir.values import Value
from harness.text import printable

EMPTY: Mapping[Any, Any] = MappingProxyType({})
#: Attributes' names and values, as text.
RawAttributes = FrozenSet[Tuple[str, str]]
#: What inlining overrides on an op, and what each call on the way to it says of itself.
Hidden = Tuple[RawAttributes, Tuple[RawAttributes, ...]]


class Cadence(StrEnum):
    """How often an op runs."""

    MICRO_BATCH = "micro_batch"
    UPDATE = "update"
    #: Filling or draining an explicit pipeline, which repeats work that its loop also holds.
    RAMP = "ramp"


class Pass(StrEnum):
    """A part of a training step."""

    FORWARD = "forward"
    BACKWARD = "backward"
    RECOMPUTED = "recomputed"
    UPDATE = "update"


class Part(StrEnum):
    """What a capture can hold besides its ops and its levels."""

    SETTINGS = "settings"
    VALUES = "values"
    #: Strides and dynamic sizes.
    LAYOUTS = "layouts"
    EVENTS = "events"


class RegionKind(StrEnum):
    LOOP = "loop"
    BRANCH = "branch"


class _NoOps(Tuple["Op", ...]):
    """msgspec hides a struct of plain values from the garbage collector, for good.

    A tensor's cycles come later, when it is linked. Holding one of these keeps it in sight.
    """


class Tensor(msgspec.Struct, frozen=True, eq=False):
    """A value. Its shape and dtype are None where the compiler does not write them."""

    name: str
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    #: "weight", "input", "constant" or "checkpoint", where the compiler says so.
    role: str = ""
    #: An activation that is handed to the backward pass as it is, with no op to stash it.
    saved: bool = False
    #: The IR did not decide where this tensor goes in a call, or comes from. We chose.
    guessed: bool = False
    producer: Op | None = None
    #: In schedule order, once for each input that reads it.
    consumers: tuple[Op, ...] = _NoOps()
    #: The contents of a constant or an untrained buffer, where they were captured.
    value: Value | None = None
    #: In elements. None where it is contiguous, or layouts were not captured.
    strides: tuple[int, ...] | None = None
    #: For a dynamic shape, each size's expression, or None for a fixed one.
    symbols: tuple[str | None, ...] | None = None
    #: The earlier tensors in whose memory it lives, where its op's traits do not say.
    shares: tuple[Tensor, ...] = ()
    #: A graph hands it back to its caller.
    returned: bool = False
    #: Of a weight, where the capture says: whether it is trained, and its other names if tied.
    trained: bool = False
    also: tuple[str, ...] = ()
    #: The names of the weights whose gradient it is, where the capture says.
    gradient_of: tuple[str, ...] = ()

    @property
    def elements(self) -> int:
        return 0 if self.shape is None else math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.elements * item_size(self.dtype)

    def __repr__(self) -> str:
        shape = "" if self.shape is None else f" {self.dtype}{list(self.shape)}"
        return printable(f"<{self.name}{shape}>")


class Region(msgspec.Struct, frozen=True, eq=False):
    """The body of a loop or one branch of a conditional. Its ops follow their owner, once."""

    kind: RegionKind
    graph: str
    owner: Op
    trips: int | None = None
    #: The IR did not decide which op owns this branch. We chose.
    guessed: bool = False
    #: The compiler's loop over micro batches or steps, and no loop of the model's own.
    is_step_loop: bool = False


class Op(msgspec.Struct, frozen=True, eq=False):
    """One op that runs. An op in a called graph appears once for each call."""

    type: str
    #: As written. In a called graph it is the name that the op had at one of the call sites.
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    #: The compiler's operand numbers, which can have gaps.
    input_indices: tuple[int, ...]
    output_indices: tuple[int, ...]
    attributes: Mapping[str, Any] = EMPTY
    ipu: int | None = None
    stage: int | None = None
    phase: int | None = None
    recomputed: bool = False
    cadence: Cadence = Cadence.MICRO_BATCH
    #: The module path, such as "layers/1/qkv", corrected for this op's own call site.
    scope: str = ""
    #: The graphs called to reach this op, outermost first.
    calls: tuple[str, ...] = ()
    region: Region | None = None
    hidden: Hidden = (frozenset(), ())
    #: None where the compiler does not say.
    backward: bool | None = None
    #: The position in `Program.ops`.
    index: int = -1
    traits: Traits = Traits("")
    #: Where a capture knew some attributes better than the IR's text: all as that text has them.
    written: Mapping[str, Any] | None = None
    #: The names of those better known attributes.
    exact: frozenset[str] = frozenset()
    #: The function that the model's author called, where the compiler says.
    source: str = ""
    #: In a lower level, the names of the first level's ops that it computes.
    origins: tuple[str, ...] = ()
    #: Those ops themselves, once both levels are read.
    computes: tuple[Op, ...] = ()
    #: Its family, where its type does not tell. Dataflow and matching still go by its traits.
    acts_as: str = ""

    @property
    def base_type(self) -> str:
        """The type without its in-place suffix or overload."""
        return self.traits.base_type

    @property
    def family(self) -> str:
        """What the op does, in words that span compilers: "matmul", "view" and so on."""
        return self.acts_as or self.traits.family

    @property
    def copies(self) -> bool:
        """Whether it is of a type that can be a mere view, but writes all its elements anew."""
        return self.acts_as == "copy"

    def input(self, index: int) -> Tensor | None:
        """The operand with the compiler's number `index`."""
        if index not in self.input_indices:
            return None
        return self.inputs[self.input_indices.index(index)]

    def __repr__(self) -> str:
        return printable(f"<#{self.index} {self.type} {self.name}".rstrip() + ">")


@dataclass(frozen=True)
class Stash:
    """One buffer that keeps a tensor for the backward pass, however often it is written."""

    tensor: Tensor
    ipu: int | None
    stage: int | None
    #: How many micro batches it holds.
    depth: int
    writes: tuple[Op, ...]
    restores: tuple[Op, ...]

    @property
    def bytes(self) -> int:
        return self.depth * self.tensor.bytes


class OpGraph(msgspec.Struct, frozen=True, eq=False, dict=True):
    """What a dialect reads from IR text: ops, with calls inlined."""

    ops: tuple[Op, ...]
    #: The graphs as the compiler wrote them, the root first.
    graphs: Mapping[str, tuple[Any, ...]] = EMPTY
    #: The source is known to list ops in schedule order. A loose file cannot say.
    scheduled: bool = False
    #: The source listed an op before its producer, so `ops` is in an order that we chose.
    reordered: bool = False
    graph_breaks: int = 0
    #: How it was compiled, and which of those settings are not the compiler's default.
    settings: Mapping[str, Any] = EMPTY
    chosen_settings: frozenset[str] = frozenset()
    events: tuple[Event, ...] = ()
    #: The class of each module, by scope.
    modules: Mapping[str, str] = EMPTY
    #: What its dialect can hold and this capture does not, each with why, if that is known.
    #: A key is a `Part`, an `EventKind` or a level's name.
    missing: Mapping[str, str] = EMPTY
    #: By name, the IR text of each lower level that the same compile gave.
    level_texts: Mapping[str, bytes] = EMPTY

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple({t: None for op in self.ops for t in op.inputs + op.outputs})

    @cached_property
    def _by_family(self) -> dict[str, list[Op]]:
        found: dict[str, list[Op]] = {}
        for op in self.ops:
            found.setdefault(op.acts_as or op.traits.family, []).append(op)
        return found

    def of_family(self, *families: str) -> list[Op]:
        """The ops of each family in turn, from an index. For a graph that is linked."""
        return [op for family in families for op in self._by_family.get(family, ())]

    @cached_property
    def regions(self) -> tuple[Region, ...]:
        return tuple({op.region: None for op in self.ops if op.region})
