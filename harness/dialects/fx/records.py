"""The records in which the PyTorch adapter writes the graphs of every level, and their ops.

The text is JSON, with one line for each op, kernel, setting and event. It holds no absolute path,
address, core count or vector width, so two compiles give the same bytes. This is format 2. Format 1
has only the starred keys, and what it lacks is not compared.

The whole: *ir_harness_torch, *graph_breaks, settings, events, missing (why kernels, recompiles or
    eager is not there), modules (scope to class), *graphs in the order in which they ran, and
    levels.kernels.graphs.
A graph: *name, *backward, *sources (tensors that no op makes), *saved (names of the activations
    handed to it), *ops; if backward, gradients (weight to tensor); if of kernels, results.
An op: *type, *name, *inputs (operand number to tensor name), *outputs (result number to tensor);
    where they apply, *attributes, *scope, *recomputed, *calls, *bodies, source (what the author
    called), symbols (attribute to its symbolic size).
A kernel: an op with origins (the names of the ops that it computes). Its inputs are in no order,
    and its attribute in_place lists operand numbers.
A tensor: *name; where known, *dtype, *shape, *role (weight, input, constant or checkpoint), strides
    (if not contiguous; 0 for a size of 1), symbols (one a dimension, null where fixed), value,
    trained, also (the other names of a tied weight), shares (the buffers in whose memory it lives).
A value: elements, up to 64; or else digest and summary.
An event: kind, scope, file, line, function, reason, count; for eager, whole and ops; for recompile,
    the first step, where 0 is the captured one.
"""

from __future__ import annotations

from types import MappingProxyType
from typing import Any, Dict, List, Optional, Sequence, Tuple, TypeVar

import msgspec

from harness.errors import HarnessError, NotIr
from harness.ir import limits
from harness.ir.dtypes import checked_dtype
from harness.ir.model import EMPTY, Op, Region, RegionKind, Tensor
from harness.ir.values import Value

T = TypeVar("T")
#: JSON has no such numbers, so they are text.
NOT_FINITE = ("inf", "-inf", "nan")


class _Tensor(msgspec.Struct):
    name: str
    dtype: Optional[str] = None
    shape: Optional[Tuple[int, ...]] = None
    role: str = ""
    value: Optional[Value] = None
    strides: Optional[Tuple[int, ...]] = None
    symbols: Optional[Tuple[Optional[str], ...]] = None
    shares: Tuple[str, ...] = ()
    trained: bool = False
    also: Tuple[str, ...] = ()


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
    source: str = ""
    origins: Tuple[str, ...] = ()


class _Body(msgspec.Struct):
    name: str
    ops: List[_Op]


class GraphRecord(msgspec.Struct):
    name: str
    backward: bool
    sources: List[_Tensor]
    saved: List[str]
    ops: List[_Op]
    results: List[str] = []
    gradients: Dict[str, str] = {}


class Level(msgspec.Struct):
    graphs: List[GraphRecord]


def decode(text: bytes, record: type[T]) -> T:
    try:
        return msgspec.json.decode(text.decode(errors="replace"), type=record)
    except msgspec.ValidationError as error:
        raise HarnessError(f"this is not PyTorch IR as ir-harness writes it: {error}") from None
    except msgspec.DecodeError as error:
        raise NotIr(f"this PyTorch IR is damaged: {error}") from None
    except RecursionError:
        raise HarnessError("this is nested too deeply to be PyTorch IR") from None


def ops_of(graphs: Sequence[GraphRecord]) -> tuple[Op, ...]:
    """The graphs as one dataflow, joined by their tensors' names."""
    builder = _Builder(graphs)
    for graph in graphs:
        for source in graph.sources:
            builder.define(source)
        builder.add(graph.ops, graph.backward, None)
    if not builder.ops:
        raise HarnessError("this PyTorch IR holds no op")
    if unknown := builder.saved - builder.tensors.keys():
        raise HarnessError(f"the tensor {min(unknown)!r} is saved, but nothing defines it")
    return tuple(builder.ops)


class _Builder:
    def __init__(self, graphs: Sequence[GraphRecord]) -> None:
        self.saved = {name for graph in graphs for name in graph.saved}
        self.returned = {name for graph in graphs for name in graph.results}
        self.weights_of: dict[str, list[str]] = {}
        for graph in graphs:
            for weight, gradient in graph.gradients.items():
                self.weights_of.setdefault(gradient, []).append(weight)
        self.tensors: dict[str, Tensor] = {}
        self.ops: list[Op] = []
        self.operands = 0

    def define(self, written: _Tensor) -> Tensor:
        name = written.name
        if name in self.tensors:
            raise HarnessError(f"the tensor {name!r} is defined twice")
        _check(written)
        tensor = self.tensors[name] = Tensor(
            name,
            written.shape,
            written.dtype,
            written.role,
            name in self.saved,
            value=written.value,
            strides=written.strides,
            symbols=written.symbols,
            shares=tuple([self._earlier(name, "lives in", other) for other in written.shares]),
            returned=name in self.returned,
            trained=written.trained,
            also=written.also,
            gradient_of=tuple(self.weights_of.get(name, ())),
        )
        return tensor

    def add(self, ops: list[_Op], backward: bool, region: Region | None, depth: int = 0) -> None:
        limits.check_limit(depth, limits.MAX_NESTING, "levels of nested bodies")
        for written in ops:
            self.operands += len(written.inputs) + len(written.outputs) + len(written.origins)
            limits.check_limit(len(self.ops) + 1, limits.MAX_OPS, "ops")
            limits.check_limit(self.operands, limits.MAX_OPERANDS, "operands")
            inputs, outputs = sorted(written.inputs), sorted(written.outputs)
            attributes = {key: frozen(value) for key, value in sorted(written.attributes.items())}
            op = Op(
                written.type,
                written.name,
                tuple([self._earlier(written.name, "reads", written.inputs[at]) for at in inputs]),
                tuple([self.define(written.outputs[at]) for at in outputs]),
                tuple(inputs),
                tuple(outputs),
                MappingProxyType(attributes) if attributes else EMPTY,
                recomputed=written.recomputed or (region is not None and region.owner.recomputed),
                scope=written.scope,
                calls=written.calls,
                region=region,
                backward=backward,
                source=written.source,
                origins=written.origins,
            )
            self.ops.append(op)
            kind = RegionKind.BRANCH if op.type.endswith(".cond") else RegionKind.LOOP
            for body in written.bodies:
                self.add(body.ops, backward, Region(kind, body.name, op), depth + 1)

    def _earlier(self, user: str, verb: str, name: str) -> Tensor:
        if name not in self.tensors:
            raise HarnessError(f"{user!r} {verb} {name!r}, which nothing before it defines")
        return self.tensors[name]


def _check(tensor: _Tensor) -> None:
    shape = tensor.shape or ()
    if min(shape, default=0) < 0:
        raise HarnessError(f"the tensor {tensor.name!r} has a negative size")
    limits.check_shape(shape)
    checked_dtype(tensor.dtype)
    for each in (tensor.strides, tensor.symbols):
        if shape and each is not None and len(each) != len(shape):
            raise HarnessError(f"the tensor {tensor.name!r} has a layout of another rank")
    if value := tensor.value:
        texts = {n for n in (*(value.elements or ()), *value.summary.values()) if type(n) is str}
        if texts.difference(NOT_FINITE):
            raise HarnessError(f"the tensor {tensor.name!r} has a value that is no number")


def frozen(value: Any, depth: int = 0) -> Any:
    """JSON's lists and objects as tuples."""
    if not isinstance(value, (list, dict)):
        return value
    limits.check_limit(depth, limits.MAX_NESTING, "levels of nesting in an attribute")
    items = value if isinstance(value, list) else map(list, sorted(value.items()))
    return tuple(frozen(item, depth + 1) for item in items)
