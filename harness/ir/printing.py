"""Ops in words: one a line, as `harness show` prints them, or in passing."""

from __future__ import annotations

from typing import Any

from harness.ir.model import Cadence, Op, Tensor
from harness.text import printable

_SHORT_DTYPES = {"float": "f32", "float32": "f32", "float16": "f16", "bfloat16": "bf16"}


def op_line(op: Op, *, attributes: bool = False) -> str:
    """`%7 f16[4 32] = Type(%5, weight) ipu=1  # name`. `%7.1` is a second output; `?` a guess."""
    results = "".join(f" {form(t)}{_layout(t)}" for t in op.outputs if t.shape is not None)
    operands = ", ".join(_operand(t) + "?" * t.guessed for t in op.inputs)
    notes = [f"{key}={value}" for key, value in _placement(op) if value is not None]
    notes += ["recomputed"] * op.recomputed + [op.cadence] * (op.cadence != Cadence.MICRO_BATCH)
    if op.region:
        notes.append(f"in={op.region.graph}")
    shown = [key for key in op.attributes if attributes and key not in op.traits.never_printed]
    shown += [key for key in op.traits.always_printed if key in op.attributes and not attributes]
    notes += [f"{key}={op.attributes[key]!r}" for key in shown]
    name = op.name if op.name.startswith(op.scope) else f"{op.scope}/{op.name.rpartition('/')[2]}"
    line = " ".join([f"%{op.index}{results} = {op.type}({operands})", *notes])
    return printable(f"{line}  # {name}" if name else line)


def form(tensor: Tensor) -> str:
    dtype = (tensor.dtype or "?").lower()
    return f"{_SHORT_DTYPES.get(dtype, dtype)}[{' '.join(map(str, tensor.shape or ()))}]"


def placement(ipu: int | None, stage: int | None, phase: int | None = None) -> str:
    numbers = {"IPU": ipu, "stage": stage, "phase": phase}
    return " ".join(f"{word} {number}" for word, number in numbers.items() if number is not None)


def place(op: Op) -> str:
    return f"%{op.index}" + (f" in {op.scope}" if op.scope else "")


def mention(op: Op) -> str:
    return f"{op.type} {place(op)}"


def _placement(op: Op) -> list[tuple[str, Any]]:
    ipu: Any = op.ipu
    sources, destination = map(op.attributes.get, op.traits.route or ("", ""))
    if isinstance(sources, tuple):
        ipu = f"{','.join(map(str, sources))}>{destination}"
    return [("ipu", ipu), ("stage", op.stage), ("phase", op.phase)]


def _layout(tensor: Tensor) -> str:
    """Strides in braces, unless it is contiguous, and dynamic sizes in angle brackets."""
    strides = " ".join(map(str, tensor.strides or ()))
    symbols = " ".join(symbol or "_" for symbol in tensor.symbols or ())
    return f"{{{strides}}}" * bool(strides) + f"<{symbols}>" * bool(symbols)


def _operand(tensor: Tensor) -> str:
    producer = tensor.producer
    if producer is None:
        small = tensor.value is not None and tensor.value.elements is not None
        return tensor.name + _layout(tensor) + f"={tensor.value}" * small
    position = producer.outputs.index(tensor)
    return f"%{producer.index}.{position}" if position else f"%{producer.index}"
