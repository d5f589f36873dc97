"""A program: ops and tensors, with the dialect that says what they mean."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Mapping

from harness.ir import export
from harness.ir.dialect import Dialect
from harness.ir.model import EMPTY, OpGraph, Pass, Stash
from harness.ir.printing import op_line

if TYPE_CHECKING:
    import networkx
    import pandas


class Program(OpGraph, frozen=True, kw_only=True):
    """One compiled model's IR, with calls inlined. Producers always precede their consumers."""

    dialect: Dialect
    #: By name, the same compile at each lower level of IR that was captured.
    levels: Mapping[str, Program] = EMPTY

    @property
    def compiler(self) -> str:
        return self.dialect.compiler

    @cached_property
    def stash_buffers(self) -> tuple[Stash, ...]:
        return tuple(self.dialect.stashes(self))

    @cached_property
    def passes(self) -> list[tuple[Pass, ...]]:
        """By op index, the passes that the op runs in."""
        return self.dialect.passes(self)

    def types(self) -> dict[str, int]:
        """How many ops of each type, the commonest first."""
        counts = Counter([op.type for op in self.ops])
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    def to_networkx(self) -> networkx.MultiDiGraph:
        """One node for each op, keyed by its index; one edge for each input that an op produced."""
        return export.to_networkx(self.ops)

    def ops_frame(self) -> pandas.DataFrame:
        """One row for each op, indexed by its number."""
        return export.ops_frame(self.ops, self.dialect.flops)

    def tensors_frame(self) -> pandas.DataFrame:
        """One row for each tensor, with the numbers of its producer and its consumers."""
        return export.tensors_frame(self.tensors)

    def __str__(self) -> str:
        return "\n".join(map(op_line, self.ops))

    def __repr__(self) -> str:
        return f"<Program: {len(self.ops):,} {self.compiler} ops>"
