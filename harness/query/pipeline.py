"""What a pipeline keeps and moves: stashes, checkpoints and copies between IPUs."""

from __future__ import annotations

import re
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Callable, Hashable, Iterator, TypeVar

from harness.ir.costs import copy_sources, home_ipu
from harness.ir.model import Op, Program, Tensor
from harness.ir.printing import form
from harness.ir.stashes import Stash
from harness.query.criteria import plain_dtype
from harness.query.flow import earlier_forms, families_through
from harness.query.found import Found, joined
from harness.query.wording import placement
from harness.text import size

if TYPE_CHECKING:
    from harness.query.program import QueryableProgram

T = TypeVar("T", "Stash", "Copy")

_CHECKPOINT_NAME = re.compile(r"(^|/)Checkpoint(:[^/]*)?$")
_VIEWS_AND_COPIES = families_through(("views", "copies"))


@dataclass(frozen=True)
class Copy:
    """One tensor going from one IPU to another. An `IpuCopy` can carry several."""

    tensor: Tensor
    source: int | None
    destination: int | None
    op: Op

    @property
    def bytes(self) -> int:
        return self.tensor.bytes


class _Payloads(Found[T]):
    """Things that each hold one tensor."""

    _NUMBERS: tuple[str, ...]

    @property
    def bytes(self) -> int:
        return sum(item.bytes for item in self.items)

    def _heading(self) -> str:
        count, colon, question = super()._heading().partition(":")
        return f"{count}, {size(self.bytes)}{colon}{question}"

    def _fields(self) -> dict[str, Callable[[T], Any]]:
        return {
            **{name: attrgetter(name) for name in (*self._NUMBERS, "bytes")},
            "tensor": attrgetter("tensor.name"),
            "origin": lambda item: origin(item.tensor),
            "shape": attrgetter("tensor.shape"),
            "dtype": lambda item: plain_dtype(item.tensor.dtype),
        }

    def _likeness(self, item: T) -> tuple[Hashable, Hashable]:
        return self._describe(item)[0], origin(item.tensor)


class Stashes(_Payloads[Stash]):
    """Stash buffers. `bytes` is their total size."""

    _NOUNS = ("stash", "stashes")
    _NUMBERS = ("ipu", "stage", "depth")

    def _describe(self, stash: Stash) -> tuple[str, str]:
        what = joined(
            placement(stash.ipu, stash.stage),
            f"{form(stash.tensor)} {stash.depth} deep",
            size(stash.bytes),
            "" if stash.restores else "never restored",
        )
        return what, stash.tensor.name


class Copies(_Payloads[Copy]):
    """Tensors copied between IPUs. `bytes` is their total size."""

    _NOUNS = ("copy", "copies")
    _NUMBERS = ("source", "destination")

    def _describe(self, copy: Copy) -> tuple[str, str]:
        route = f"IPU {copy.source} to {copy.destination}"
        return joined(route, form(copy.tensor), size(copy.bytes)), copy.tensor.name


def origin(tensor: Tensor) -> str:
    """The name of the input, or else the scope and type of the op, that the value comes from.

    Unlike a tensor's own name, this does not change with the views and copies on its way.
    """
    first = earlier_forms(tensor, _VIEWS_AND_COPIES)[-1]
    op = first.producer
    return first.name if op is None else f"{op.scope}/{op.base_type}".lstrip("/")


def find_copies(program: Program) -> Iterator[Copy]:
    for op in program.ops:
        if op.family == "copy" and op.cadence != "ramp":
            for tensor, source in zip(op.inputs, copy_sources(op)):
                yield Copy(tensor, source, home_ipu(op), op)


def is_checkpoint(program: QueryableProgram, op: Op) -> bool:
    """PopTorch's checkpoint is an identity with that name, which patterns turn into any view."""
    if program._passes[op.index][0] != "forward" or op.cadence == "ramp":
        return False
    if program.compiler == "torch":
        return any(tensor.role == "checkpoint" for tensor in op.outputs)
    return op.family == "view" and bool(_CHECKPOINT_NAME.search(op.name))
