"""Ops as a Graphviz graph."""

from __future__ import annotations

from typing import Iterable

from harness.ir.model import Op, Tensor
from harness.text import printable

__all__ = ["to_dot"]

#: Graphviz refuses a quoted string longer than 16 KB.
MAX_LABEL = 200


def to_dot(ops: Iterable[Op]) -> str:
    """The ops, boxed by IPU and stage, with one edge for each input.

    A tensor that comes from outside `ops` (a weight, an input, a product of an op that was left
    out) is a node of its own.
    """
    chosen = dict.fromkeys(ops)
    boxes: dict[str, list[Op]] = {}
    for op in chosen:
        place = (("IPU", op.ipu), ("stage", op.stage), ("phase", op.phase))
        title = ", ".join(f"{word} {number}" for word, number in place if number is not None)
        boxes.setdefault(title, []).append(op)

    lines = ["digraph program {", "  node [shape=box, fontname=Helvetica, fontsize=10];"]
    lines.append("  edge [fontname=Helvetica, fontsize=8];")
    for number, (title, members) in enumerate(boxes.items()):
        lines.append(f"  subgraph cluster_{number} {{ label={_label(title)};" if title else "  {")
        for op in members:
            style = ", style=dashed" if op.recomputed else ""
            lines.append(f"    op{op.index} [label={_label(op.type, op.name)}{style}];")
        lines.append("  }")

    outside: dict[Tensor, str] = {}
    for op in chosen:
        for tensor in op.inputs:
            if tensor.producer is not None and tensor.producer in chosen:
                source = f"op{tensor.producer.index}"
            elif tensor in outside:
                source = outside[tensor]
            else:
                source = outside[tensor] = f"tensor{len(outside)}"
                lines.append(f"  {source} [label={_label(tensor.name)}, shape=plaintext];")
            shape = "" if tensor.shape is None else f"{tensor.dtype}{list(tensor.shape)}"
            style = ", style=dotted" if tensor.guessed else ""
            lines.append(f"  {source} -> op{op.index} [label={_label(shape)}{style}];")
    return "\n".join([*lines, "}"]) + "\n"


def _label(*lines: str) -> str:
    """Graphviz gives meaning to backslashes and to HTML entities, even between quotes."""
    shown = (
        printable(line if len(line) <= MAX_LABEL else line[:MAX_LABEL] + "…") for line in lines
    )
    escaped = (s.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for s in shown)
    return '"' + "\\n".join(filter(None, escaped)) + '"'
