"""What a pipeline keeps and moves: stashes, and copies between IPUs."""

from __future__ import annotations

from operator import attrgetter
from typing import Any, Callable, Hashable, TypeVar

from harness.ir.costs import Copy
from harness.ir.flow import VIEWS_AND_COPIES, earlier_forms
from harness.ir.model import Stash, Tensor
from harness.ir.printing import form, placement
from harness.query.answers import Found, joined
from harness.query.conditions import plain_dtype
from harness.text import plural, size

T = TypeVar("T", Stash, Copy)


class _Payloads(Found[T]):
    """Things that each hold one tensor."""

    _NUMBERS: tuple[str, ...]

    @property
    def bytes(self) -> int:
        return sum(item.bytes for item in self.items)

    def _heading(self) -> str:
        return ": ".join(
            filter(None, [f"{plural(len(self), *self._NOUNS)}, {size(self.bytes)}", self._question])
        )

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
    """Tensors copied between IPUs, or to another layout. `bytes` is their total size."""

    _NOUNS = ("copy", "copies")
    _NUMBERS = ("source", "destination")

    def _describe(self, copy: Copy) -> tuple[str, str]:
        route = "" if copy.op.copies else f"IPU {copy.source} to {copy.destination}"
        return joined(route, form(copy.tensor), size(copy.bytes)), copy.tensor.name


def origin(tensor: Tensor) -> str:
    """The name of the input, or else the scope and type of the op, that the value comes from.

    Unlike a tensor's own name, this does not change with the views and copies on its way.
    """
    first = earlier_forms(tensor, VIEWS_AND_COPIES)[-1]
    op = first.producer
    return first.name if op is None else f"{op.scope}/{op.base_type}".lstrip("/")
