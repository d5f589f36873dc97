"""How the compiler outlined a program: the calls that inlining has replaced."""

from __future__ import annotations

from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Callable, Hashable

from harness.query.answers import Found
from harness.text import plural


@dataclass(frozen=True)
class Call:
    """One call, written in `graph`. The callee holds `size` ops."""

    graph: str
    callee: str
    size: int


class Calls(Found[Call]):
    _NOUNS = ("call", "calls")

    def _fields(self) -> dict[str, Callable[[Call], Any]]:
        return {name: attrgetter(name) for name in ("graph", "callee", "size")}

    def _describe(self, call: Call) -> tuple[str, str]:
        return f"{call.callee}, {plural(call.size, 'op')}", f"from {call.graph}"

    def _likeness(self, call: Call) -> tuple[Hashable, Hashable]:
        # Graph numbers change from one compile to the next.
        body = tuple(op.type for op in self._program.graphs[call.callee])
        return body, (call.graph, call.callee)
