"""How a lower level of IR relates to the first."""

from __future__ import annotations

from typing import Iterable, TypeVar

from msgspec.structs import force_setattr

from harness.errors import QueryError
from harness.ir.model import Op, OpGraph
from harness.ir.program import Program
from harness.text import printable, suggestion

P = TypeVar("P", bound=Program)


def lowest_level(program: Program) -> Program:
    """The program itself, if it has no other."""
    return [program, *program.levels.values()][-1]


def level_of(program: P, name: str | None) -> P:
    """With no name, the first level. Raises QueryError, saying why, if there is no such level."""
    if name is None or name == program.dialect.name:
        return program
    if name in program.levels:
        return program.levels[name]  # type: ignore[return-value]
    require(program, name)
    names = [program.dialect.name, *program.levels]
    hint = suggestion(str(name), {*names, *program.missing}) or f" It has {', '.join(names)}."
    raise QueryError(printable(f"This program has no level {name!r}.{hint}"))


def require(program: OpGraph, part: str) -> None:
    """`part` is a key of `missing`. A question about what was not captured has no answer."""
    if part in program.missing:
        why = program.missing[part].rstrip(".")
        what = part if part.endswith("s") else f"{part} events"
        raise QueryError(printable(f"This capture holds no {what}{': ' * bool(why)}{why}."))


def trace_origins(levels: Iterable[OpGraph], first_level: Iterable[Op]) -> None:
    """Fill in each op's `computes`. One that only repeats earlier work is `recomputed` too."""
    lower = [op for level in levels for op in level.ops if op.origins]
    named = {op.name: op for op in first_level} if lower else {}
    for op in lower:
        computes = tuple(named[name] for name in op.origins if name in named)
        force_setattr(op, "computes", computes)
        if len(computes) == 1 and computes[0].acts_as == "attention":
            force_setattr(op, "acts_as", "attention")
        force_setattr(op, "recomputed", {each.recomputed for each in computes} == {True})


def scopes_of(op: Op) -> list[str]:
    """Its own scope and, in a lower level, that of each op whose work it does."""
    return [op.scope, *(each.scope for each in op.computes if each.family != "view")]
