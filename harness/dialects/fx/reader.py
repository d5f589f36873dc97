"""The text that the PyTorch adapter writes, to ops. `records` has the format."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any, Dict, List, Sequence, Tuple

import msgspec
from msgspec.structs import force_setattr

from harness.dialects.fx import records
from harness.dialects.fx.traits import WRAPPERS, work_of
from harness.errors import HarnessError
from harness.ir.events import Event, EventKind
from harness.ir.model import Op, OpGraph, Part

FORMAT = 2
KERNELS = "kernels"

_EVENTS_OF = {"recompiles": EventKind.RECOMPILE, "eager": EventKind.EAGER}
_NOT_IN_FORMAT_1 = dict.fromkeys((*Part, KERNELS), "an older ir-harness made this capture")


class _Header(msgspec.Struct):
    ir_harness_torch: int


class _Capture(msgspec.Struct):
    graph_breaks: int
    graphs: List[records.GraphRecord]
    settings: Dict[str, Any] = {}
    events: Tuple[Event, ...] = ()
    modules: Dict[str, str] = {}
    missing: Dict[str, str] = {}
    levels: Dict[str, msgspec.Raw] = {}


def read(text: bytes) -> OpGraph:
    version = records.decode(text, _Header).ir_harness_torch
    if version > FORMAT:
        raise HarnessError(
            f"this PyTorch IR is in format {version}, but this ir-harness reads up to "
            f"{FORMAT}. Upgrade ir-harness."
        )
    capture = records.decode(text, _Capture)
    missing = {_EVENTS_OF.get(part, part): why for part, why in capture.missing.items()}
    settings = {name: records.frozen(value) for name, value in sorted(capture.settings.items())}
    ops = records.ops_of(capture.graphs)
    _note_wrapped_attention(ops)
    if version > 1:
        _give_wrappers_scopes(ops)
        _note_copies(ops, capture.levels.get(KERNELS))
    return OpGraph(
        ops,
        scheduled=True,
        graph_breaks=capture.graph_breaks,
        settings=MappingProxyType(settings),
        chosen_settings=frozenset(settings),
        events=capture.events,
        modules=MappingProxyType(capture.modules),
        missing=MappingProxyType(missing if version > 1 else _NOT_IN_FORMAT_1),
        level_texts={name: bytes(level) for name, level in capture.levels.items()},
    )


def _note_wrapped_attention(ops: Sequence[Op]) -> None:
    for op in ops:
        if op.type in WRAPPERS and work_of(op)[0].family == "attention":
            force_setattr(op, "acts_as", "attention")


def _give_wrappers_scopes(ops: Sequence[Op]) -> None:
    """A wrapper names no module, but the ops that pick out its results do."""
    unplaced = {t: op for op in ops if op.type in WRAPPERS and not op.scope for t in op.outputs}
    for op in ops if unplaced else ():
        if op.scope and op.inputs and op.inputs[0] in unplaced:
            force_setattr(unplaced.pop(op.inputs[0]), "scope", op.scope)


def _note_copies(ops: Sequence[Op], kernels: msgspec.Raw | None) -> None:
    """A clone copies if it changes the layout, or if Inductor did not remove it."""
    clones = [op for op in ops if op.type.startswith("aten.clone") and op.inputs and op.outputs]
    graphs = records.decode(bytes(kernels), records.Level).graphs if kernels and clones else []
    kept = {name for graph in graphs for kernel in graph.ops for name in kernel.origins}
    for op in clones:
        if op.name in kept or op.inputs[0].strides != op.outputs[0].strides:
            force_setattr(op, "acts_as", "copy")
