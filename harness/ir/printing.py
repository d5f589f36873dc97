"""The printed form: one op a line."""

from __future__ import annotations

from typing import Any

from harness.ir.model import Op, Tensor
from harness.text import printable

_SHORT_DTYPES = {"float": "f32", "float32": "f32", "float16": "f16", "bfloat16": "bf16"}
# On nearly every op, or implied by a body.
_ROUTINE = {"aliases", "modifies", "recomputetype", "schedulePriority", "tileSet"}


def op_line(op: Op, *, attributes: bool = False) -> str:
    """`%7 f16[4 32] = MatMul(%5, weight) ipu=1  # qkv`. `%7.1` is a second output; `?` a guess."""
    results = "".join(f" {form(t)}" for t in op.outputs if t.shape is not None)
    operands = ", ".join(_operand(t) + "?" * t.guessed for t in op.inputs)
    notes = [f"{key}={value}" for key, value in _placement(op) if value is not None]
    notes += ["recomputed"] * op.recomputed + [op.cadence] * (op.cadence != "micro_batch")
    if op.region:
        notes.append(f"in={op.region.graph}")
    shown = {k: v for k, v in op.attributes.items() if attributes and k not in _ROUTINE}
    if "tripCountValue" in op.attributes:
        shown["tripCountValue"] = op.attributes["tripCountValue"]
    notes += [f"{key}={value!r}" for key, value in shown.items()]
    name = op.name if op.name.startswith(op.scope) else f"{op.scope}/{op.name.rpartition('/')[2]}"
    line = " ".join([f"%{op.index}{results} = {op.type}({operands})", *notes])
    return printable(f"{line}  # {name}" if name else line)


def form(tensor: Tensor) -> str:
    dtype = (tensor.dtype or "?").lower()
    return f"{_SHORT_DTYPES.get(dtype, dtype)}[{' '.join(map(str, tensor.shape or ()))}]"


def _placement(op: Op) -> list[tuple[str, Any]]:
    ipu: Any = op.ipu
    if isinstance(sources := op.attributes.get("__sourceIpus"), tuple):
        ipu = f"{','.join(map(str, sources))}>{op.attributes.get('__destIpu')}"
    return [("ipu", ipu), ("stage", op.stage), ("phase", op.phase)]


def _operand(tensor: Tensor) -> str:
    producer = tensor.producer
    if producer is None:
        return tensor.name
    position = producer.outputs.index(tensor)
    return f"%{producer.index}.{position}" if position else f"%{producer.index}"
