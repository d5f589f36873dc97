"""Kernels that run slower than Inductor's usual ones."""

from __future__ import annotations

from typing import Iterator

from harness.ir import Op, Program
from harness.ir.printing import place
from harness.ir.rules import Fault, HealthRule, RuleSeverity
from harness.text import listed, plural, size

_NAMED = 4


def _scalar_kernels(program: Program) -> Iterator[Fault]:
    if slow := [op for op in program.ops if op.attributes.get("vectorised") is False]:
        yield _fault(program, slow, "not vectorised", list(map(place, slow)))


def _fallbacks(program: Program) -> Iterator[Fault]:
    """Attention and convolutions are meant to be left to a library."""
    if slow := [op for op in program.ops if op.traits.kind == "fallback" and op.family == "other"]:
        operations = sorted({op.type.partition(".")[2] for op in slow})
        yield _fault(program, slow, "left to PyTorch's eager op", operations)


def _fault(program: Program, ops: list[Op], what: str, names: list[str]) -> Fault:
    moved = sum(map(program.dialect.moved_bytes, ops))
    subject = plural(len(ops), "kernel is", "kernels are")
    return Fault(f"{subject} {what} ({size(moved)} moved): {listed(names, _NAMED)}", ops, (), moved)


RULES = {
    "scalar-kernel": HealthRule(RuleSeverity.WARNING, _scalar_kernels),
    "fallback-kernel": HealthRule(RuleSeverity.WARNING, _fallbacks),
}
