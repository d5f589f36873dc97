"""Ops in a few words, for explanations. Their numbers are those that `harness show` prints."""

from __future__ import annotations

from harness.ir.model import Op


def placement(ipu: int | None, stage: int | None, phase: int | None = None) -> str:
    numbers = {"IPU": ipu, "stage": stage, "phase": phase}
    return " ".join(f"{word} {number}" for word, number in numbers.items() if number is not None)


def place(op: Op) -> str:
    return f"%{op.index}" + (f" in {op.scope}" if op.scope else "")


def mention(op: Op) -> str:
    return f"{op.type} {place(op)}"
