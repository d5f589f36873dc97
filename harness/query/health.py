"""Rules that need no baseline: errors that no compiler should make, and warnings of waste."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Iterable, Iterator, List, Mapping, Tuple

import msgspec

from harness.errors import HarnessError
from harness.ir.costs import copy_sources, home_ipu
from harness.ir.model import Op, Program, Tensor
from harness.ir.stashes import find_stashes
from harness.query import waste
from harness.query.wording import mention
from harness.text import printable, suggestion

__all__ = ["Problem", "examine"]

#: A summary, the ops concerned, and the bytes wasted.
Fault = Tuple[str, Iterable[Op], int]


@dataclass(frozen=True)
class Problem:
    rule: str
    severity: str  # "error" or "warning"
    summary: str
    ops: tuple[Op, ...]
    #: What a warning costs. The summary says in what way.
    bytes: int = 0


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    ignore: List[str] = []


def examine(program: Program, *, ignore: Iterable[str] = ()) -> tuple[Problem, ...]:
    """Errors first. `ignore` names rules to leave out."""
    ignored = _known_rules(ignore)
    return tuple(
        Problem(rule, severity, printable(summary), tuple(ops), wasted)
        for rule, (severity, find) in RULES.items()
        if rule not in ignored
        for summary, ops, wasted in find(program)
    )


def ignored_rules(table: Mapping[str, Any]) -> frozenset[str]:
    """Read `[tool.ir-harness.health]`."""
    from harness.settings import convert_table

    return _known_rules(convert_table(table, _Table, "health").ignore)


def _known_rules(names: Iterable[str]) -> frozenset[str]:
    rules = frozenset([names] if isinstance(names, str) else names)
    for rule in sorted(rules - RULES.keys()):
        hint = suggestion(rule, RULES) or f" The rules are {', '.join(RULES)}."
        raise HarnessError(f"There is no health rule {rule!r}.{hint}")
    return rules


def _unrestored_stashes(program: Program) -> Iterator[Fault]:
    for stash in find_stashes(program) if program.compiler == "poplar" else ():
        if not stash.restores:
            summary = (
                f"{stash.tensor.name} is stashed by {mention(stash.writes[0])}, never restored"
            )
            yield summary, stash.writes, 0


def _missing_copies(program: Program) -> Iterator[Fault]:
    for tensor in program.tensors:
        uses = [(op, ipu) for op in tensor.consumers if (ipu := _read_on(op, tensor)) is not None]
        home = None if _spans_ipus(tensor.producer) else home_ipu(tensor.producer)
        if home is None and uses:
            home = uses[0][1]  # A weight or an input lives where it is first read.
        strays = [(op, ipu) for op, ipu in uses if ipu != home]
        if strays:
            op, ipu = strays[0]
            summary = f"{tensor.name} is on IPU {home}, but {mention(op)} reads it on IPU {ipu}"
            ops = [tensor.producer, *(op for op, _ in strays)]
            yield f"{summary} without a copy", dict.fromkeys(filter(None, ops)), 0


def _read_on(op: Op, tensor: Tensor) -> int | None:
    if op.family == "copy":
        return copy_sources(op)[op.inputs.index(tensor)]
    return None if _spans_ipus(op) else op.ipu


def _spans_ipus(op: Op | None) -> bool:
    if op is None:
        return False
    return op.family == "control" or op.type in ("MultiExchange", "AllReduce", "AllReduceGrad")


def _early_uses(program: Program) -> Iterator[Fault]:
    if not (program.scheduled and program.reordered):
        return
    by_name = {tensor.name: tensor for tensor in program.tensors}
    for graph, ops in program.graphs.items():
        made_at = {out.name: (place, op) for place, op in enumerate(ops) for out in op.outputs}
        for place, op in enumerate(ops):
            for name in dict.fromkeys(operand.name for operand in op.inputs):
                if name in made_at and made_at[name][0] > place:
                    later, producer = made_at[name]
                    tensor = by_name.get(name, Tensor(name))
                    yield (
                        f"{op.type} reads {name} at position {place} of {graph}, "
                        f"before {producer.type} makes it at position {later}",
                        filter(None, [tensor.producer, *tensor.consumers[:1]]),
                        0,
                    )


RULES: dict[str, tuple[str, Callable[[Program], Iterable[Fault]]]] = {
    "unrestored-stash": ("error", _unrestored_stashes),
    "missing-copy": ("error", _missing_copies),
    "use-before-producer": ("error", _early_uses),
    "pipelined-constant": ("warning", waste.pipelined_constants),
    "relayed-copy": ("warning", waste.relayed_copies),
    "undone-cast": ("warning", waste.undone_casts),
    "float32-matmul": ("warning", waste.float32_matmuls),
}
