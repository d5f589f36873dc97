"""One of PopART's graphs as written, with its tensors listed once for every step of inlining."""

from __future__ import annotations

from functools import cached_property
from typing import Iterable, Sequence

from harness.dialects.popart.schema import RawInput, RawOp


class Body:
    def __init__(self, name: str, ops: Sequence[RawOp]) -> None:
        self.name, self.ops = name, ops
        #: By name, each tensor that is read. Only a reader gives its shape and dtype.
        self.read = {operand.name: operand for op in ops for operand in op.inputs}
        self.produced = [output.name for op in ops for output in op.outputs]

    @cached_property
    def free(self) -> list[str]:
        """What it reads but does not produce, in order of first use."""
        produced = set(self.produced)
        return [name for name in self.read if name not in produced]


def local_names(tensors: Iterable[str], graph: str) -> list[str]:
    """The names without their graph's prefix."""
    prefix = graph + "/"
    return [name[len(prefix) :] if name.startswith(prefix) else name for name in tensors]


def fits(first: RawInput | None, second: RawInput | None) -> bool:
    """Whether they can be one tensor. None is one that nothing reads, whose form is unknown."""
    return (
        first is None or second is None or (first.shape, first.type) == (second.shape, second.type)
    )
