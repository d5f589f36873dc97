"""Programs, ops and tensors: the one model that every compiler's IR is read into."""

from __future__ import annotations

import math
from collections import Counter
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, FrozenSet, Mapping, Tuple

import msgspec

from harness.ir.families import base_type, family, item_size
from harness.text import printable

if TYPE_CHECKING:
    import networkx
    import pandas

    from harness.ir.written import WrittenOp

EMPTY: Mapping[Any, Any] = MappingProxyType({})
#: Names and values, as text.
Written = FrozenSet[Tuple[str, str]]
Hidden = Tuple[Written, Tuple[Written, ...]]


class _NoOps(Tuple["Op", ...]):
    """msgspec hides a struct of plain values from the garbage collector, for good.

    A tensor's cycles come later, when it is linked. Holding one of these keeps it in sight.
    """


class Tensor(msgspec.Struct, frozen=True, eq=False):
    """A value. PopART writes no shape or dtype for a tensor that nothing consumes."""

    name: str
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    #: "weight", "input", "constant" or "checkpoint", where the compiler says so. PopART does not.
    role: str = ""
    #: PyTorch only: an activation kept for the backward pass.
    saved: bool = False
    #: The IR did not decide where this tensor goes in a call, or comes from. We chose.
    guessed: bool = False
    producer: Op | None = None
    #: In schedule order, once for each input that reads it.
    consumers: tuple[Op, ...] = _NoOps()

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
    """The body of a loop or one branch of an `If`. Its ops follow their owner, once."""

    kind: str  # "loop" or "branch"
    graph: str
    owner: Op
    trips: int | None = None
    #: The IR does not say which `If` owns a branch; true when names did not decide it either.
    guessed: bool = False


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
    #: "micro_batch", "update" (once a weight update), or "ramp" (filling or draining an explicit
    #: pipeline, which repeats work that its loop also holds).
    cadence: str = "micro_batch"
    #: The module path, such as "layers/1/qkv", corrected for this op's own call site.
    scope: str = ""
    #: The graphs called to reach this op, outermost first.
    calls: tuple[str, ...] = ()
    region: Region | None = None
    #: Internal, for the diff: what inlining overrides on the op, and what each call says of itself.
    hidden: Hidden = (frozenset(), ())
    #: PyTorch only; None where the compiler does not say.
    backward: bool | None = None
    #: The position in `Program.ops`.
    index: int = -1

    @property
    def base_type(self) -> str:
        """The type without its in-place suffix or overload."""
        return base_type(self.type)

    @property
    def family(self) -> str:
        """What the op does, in words that span compilers: "matmul", "view" and so on."""
        return family(self.type)

    def input(self, index: int) -> Tensor | None:
        """The operand with the compiler's number `index`."""
        if index not in self.input_indices:
            return None
        return self.inputs[self.input_indices.index(index)]

    def __repr__(self) -> str:
        return printable(f"<#{self.index} {self.type} {self.name}".rstrip() + ">")


class Program(msgspec.Struct, frozen=True, eq=False, dict=True):
    """One compiled model's IR, with calls inlined. Producers always precede their consumers."""

    compiler: str  # "poplar" or "torch"
    ops: tuple[Op, ...]
    #: The graphs as the compiler wrote them, the root first.
    graphs: Mapping[str, tuple[WrittenOp, ...]] = EMPTY
    #: The source is known to list ops in schedule order. A loose file cannot say.
    scheduled: bool = False
    #: The source listed an op before its producer, so `ops` is in an order that we chose.
    reordered: bool = False
    graph_breaks: int = 0

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple({t: None for op in self.ops for t in op.inputs + op.outputs})

    @cached_property
    def regions(self) -> tuple[Region, ...]:
        return tuple({op.region: None for op in self.ops if op.region})

    def types(self) -> dict[str, int]:
        """How many ops of each type, the commonest first."""
        counts = Counter([op.type for op in self.ops])
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    def to_networkx(self) -> networkx.MultiDiGraph:
        """One node for each op, keyed by its index; one edge for each input that an op produced."""
        from harness.ir.views import to_networkx

        return to_networkx(self)

    def ops_frame(self) -> pandas.DataFrame:
        from harness.ir.views import ops_frame

        return ops_frame(self)

    def tensors_frame(self) -> pandas.DataFrame:
        from harness.ir.views import tensors_frame

        return tensors_frame(self)

    def __str__(self) -> str:
        from harness.ir.printing import op_line

        return "\n".join(map(op_line, self.ops))

    def __repr__(self) -> str:
        return f"<Program: {len(self.ops):,} {self.compiler} ops>"
