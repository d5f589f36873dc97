"""The text that the PyTorch adapter writes, to ops. docs/formats.md has the format."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any, Dict, List, Optional, Tuple

import msgspec

from harness.errors import HarnessError
from harness.ir import limits
from harness.ir.model import EMPTY, Op, OpGraph, Region, RegionKind, Tensor

FORMAT = 2


class _Header(msgspec.Struct):
    ir_harness_torch: int


class _Tensor(msgspec.Struct):
    name: str
    dtype: Optional[str] = None
    shape: Optional[Tuple[int, ...]] = None
    role: str = ""


class _Op(msgspec.Struct):
    type: str
    name: str
    inputs: Dict[int, str]
    outputs: Dict[int, _Tensor]
    attributes: Dict[str, Any] = {}
    scope: str = ""
    recomputed: bool = False
    calls: Tuple[str, ...] = ()
    bodies: List[_Body] = []


class _Body(msgspec.Struct):
    name: str
    ops: List[_Op]


class _Graph(msgspec.Struct):
    name: str
    backward: bool
    sources: List[_Tensor]
    saved: List[str]
    ops: List[_Op]


class _Capture(msgspec.Struct):
    graph_breaks: int
    graphs: List[_Graph]
    levels: Dict[str, msgspec.Raw] = {}


def read(text: bytes) -> OpGraph:
    capture = _decode(text.decode(errors="replace"))
    builder = _Builder({name for graph in capture.graphs for name in graph.saved})
    for graph in capture.graphs:
        for source in graph.sources:
            builder.define(source)
        builder.add(graph.ops, graph.backward, None)
    if not builder.ops:
        raise HarnessError("this PyTorch IR holds no op")
    if unknown := builder.saved - builder.tensors.keys():
        raise HarnessError(f"the tensor {min(unknown)!r} is saved, but nothing defines it")
    levels = {name: bytes(level) for name, level in capture.levels.items()}
    return OpGraph(
        tuple(builder.ops), scheduled=True, graph_breaks=capture.graph_breaks, level_texts=levels
    )


def _decode(text: str) -> _Capture:
    try:
        version = msgspec.json.decode(text, type=_Header).ir_harness_torch
        if version > FORMAT:
            raise HarnessError(
                f"this PyTorch IR is in format {version}, but this ir-harness reads up to "
                f"{FORMAT}. Upgrade ir-harness."
            )
        return msgspec.json.decode(text, type=_Capture)
    except msgspec.ValidationError as error:
        raise HarnessError(f"this is not PyTorch IR as ir-harness writes it: {error}") from None
    except msgspec.DecodeError as error:
        raise HarnessError(f"this PyTorch IR is damaged: {error}") from None
    except RecursionError:
        raise HarnessError("this is nested too deeply to be PyTorch IR") from None


class _Builder:
    def __init__(self, saved: set[str]) -> None:
        self.saved = saved
        self.tensors: dict[str, Tensor] = {}
        self.ops: list[Op] = []
        self.operands = 0

    def define(self, written: _Tensor) -> Tensor:
        name = written.name
        if name in self.tensors:
            raise HarnessError(f"the tensor {name!r} is defined twice")
        if min(written.shape or (0,)) < 0:
            raise HarnessError(f"the tensor {name!r} has a negative size")
        limits.check_shape(written.shape or ())
        tensor = Tensor(name, written.shape, written.dtype, written.role, name in self.saved)
        self.tensors[name] = tensor
        return tensor

    def add(self, ops: list[_Op], backward: bool, region: Region | None, depth: int = 0) -> None:
        limits.check_limit(depth, limits.MAX_NESTING, "levels of nested bodies")
        for written in ops:
            self.operands += len(written.inputs) + len(written.outputs)
            limits.check_limit(len(self.ops) + 1, limits.MAX_OPS, "ops")
            limits.check_limit(self.operands, limits.MAX_OPERANDS, "operands")
            inputs, outputs = sorted(written.inputs), sorted(written.outputs)
            attributes = {key: _frozen(value) for key, value in sorted(written.attributes.items())}
            op = Op(
                written.type,
                written.name,
                tuple(self._operand(written, index) for index in inputs),
                tuple(self.define(written.outputs[index]) for index in outputs),
                tuple(inputs),
                tuple(outputs),
                MappingProxyType(attributes) if attributes else EMPTY,
                recomputed=written.recomputed or (region is not None and region.owner.recomputed),
                scope=written.scope,
                calls=written.calls,
                region=region,
                backward=backward,
            )
            self.ops.append(op)
            kind = RegionKind.BRANCH if op.type == "higher_order.cond" else RegionKind.LOOP
            for body in written.bodies:
                self.add(body.ops, backward, Region(kind, body.name, op), depth + 1)

    def _operand(self, op: _Op, index: int) -> Tensor:
        name = op.inputs[index]
        if name not in self.tensors:
            raise HarnessError(f"{op.name!r} reads {name!r}, which nothing before it defines")
        return self.tensors[name]


def _frozen(value: Any, depth: int = 0) -> Any:
    if not isinstance(value, (list, dict)):
        return value
    limits.check_limit(depth, limits.MAX_NESTING, "levels of nesting in an attribute")
    items = value if isinstance(value, list) else map(list, sorted(value.items()))
    return tuple(_frozen(item, depth + 1) for item in items)
