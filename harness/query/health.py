"""Rules that need no baseline: errors that no compiler should make, and warnings of waste."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterable, List, Mapping

import msgspec

from harness.dialects import DIALECTS
from harness.errors import HarnessError
from harness.ir import Op, Program
from harness.ir.rules import Fault, HealthRule, RuleSeverity
from harness.query import waste
from harness.settings import convert_table
from harness.text import printable, suggestion

_FOR_EVERY_DIALECT = {
    "eager-module": HealthRule(RuleSeverity.WARNING, waste.eager_modules),
    "pipelined-constant": HealthRule(RuleSeverity.WARNING, waste.pipelined_constants),
    "relayed-copy": HealthRule(RuleSeverity.WARNING, waste.relayed_copies),
    "undone-cast": HealthRule(RuleSeverity.WARNING, waste.undone_casts),
    "float32-matmul": HealthRule(RuleSeverity.WARNING, waste.float32_matmuls),
}
RULES = {
    **{name: rule for dialect in DIALECTS.values() for name, rule in dialect.rules.items()},
    **_FOR_EVERY_DIALECT,
}


@dataclass(frozen=True)
class Problem:
    rule: str
    severity: RuleSeverity
    summary: str
    ops: tuple[Op, ...]
    #: What a warning costs. The summary says in what way.
    bytes: int = 0


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    ignore: List[str] = []


def examine(program: Program, *, ignore: Iterable[str] = ()) -> tuple[Problem, ...]:
    """Errors first. `ignore` names rules to leave out. Nothing that rests on a guess is given."""
    ignored = _known_rules(ignore)
    rules = {**program.dialect.rules, **_FOR_EVERY_DIALECT}
    problems = [
        Problem(name, rule.severity, printable(fault.summary), tuple(fault.ops), fault.bytes)
        for name, rule in rules.items()
        if name not in ignored
        for fault in rule.find(program)
        if not _rests_on_a_guess(fault)
    ]
    return tuple(sorted(problems, key=lambda problem: problem.severity != RuleSeverity.ERROR))


def _rests_on_a_guess(fault: Fault) -> bool:
    readers = (op for tensor in fault.tensors for op in tensor.consumers)
    in_guessed_branch = any(op.region and op.region.guessed for op in readers)
    return in_guessed_branch or any(tensor.guessed for tensor in fault.tensors)


def ignored_rules(table: Mapping[str, Any]) -> frozenset[str]:
    """Read `[tool.ir-harness.health]`."""
    return _known_rules(convert_table(table, _Table, "health").ignore)


def _known_rules(names: Iterable[str]) -> frozenset[str]:
    rules = frozenset([names] if isinstance(names, str) else names)
    for rule in sorted(rules - RULES.keys()):
        hint = suggestion(rule, RULES) or f" The rules are {', '.join(RULES)}."
        raise HarnessError(f"There is no health rule {rule!r}.{hint}")
    return rules
