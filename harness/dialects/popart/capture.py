"""Reads a capture: PopART's IR, with the settings and values that it leaves out.

A capture is one JSON object, or in older baselines PopART's bare JSON. Its keys are:

ir_harness_popart: the format, which comes first.
settings, changed, some_settings: all settings; the names of those not at the SDK's default; true if
    some could not be read.
values, formulas: by the name of a tensor that no op produces.
attributes: by an op's first output. In a called graph they hold for every call.
ir: PopART's text, as received.
"""

from __future__ import annotations

import re
from types import MappingProxyType
from typing import Any, Dict, FrozenSet, Mapping, Optional

import msgspec
from msgspec.structs import force_setattr, replace

from harness.dialects.popart.inlining import inline
from harness.dialects.popart.schema import Graphs, decode_graphs
from harness.errors import HarnessError, NotIr
from harness.ir.model import Op, OpGraph, Part, Tensor
from harness.ir.values import Value

FORMAT = 1
_VERSION = re.compile(rb'"ir_harness_popart"\s*:\s*(\d{1,9})')
#: An attribute of ours that follows an op through inlining, and says which exact ones are its.
_MARK = "__exact"


class _Capture(msgspec.Struct):
    ir: str
    settings: Optional[Dict[str, Any]] = None
    changed: FrozenSet[str] = frozenset()
    some_settings: bool = False
    values: Optional[Dict[str, Value]] = None
    formulas: Dict[str, str] = {}
    attributes: Dict[str, Dict[str, Any]] = {}


def read(text: bytes) -> OpGraph:
    """Of a capture, or of PopART's bare JSON."""
    version = _VERSION.search(text)
    if not version:
        return inline(decode_graphs(text))
    if int(version[1]) > FORMAT:
        raise HarnessError(
            f"this capture has format {int(version[1])}, and this ir-harness reads only {FORMAT}. "
            "Upgrade it"
        )
    try:
        capture = msgspec.json.decode(text, type=_Capture)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise NotIr(f"this PopART capture is truncated or damaged: {error}") from None
    graphs = decode_graphs(capture.ir.encode())
    graph = _inline_with_values(graphs, capture)
    held = {Part.SETTINGS: capture.settings, Part.VALUES: capture.values}
    missing = {part.value: "" for part, content in held.items() if content is None}
    if capture.some_settings:
        missing[Part.SETTINGS] = "a session that is already built gives back only some"
    return replace(
        graph,
        graphs=MappingProxyType({name: graphs[name] for name in graph.graphs}),
        scheduled=True,
        settings=MappingProxyType(_frozen(capture.settings or {})),
        chosen_settings=capture.changed,
        missing=missing,
    )


def _inline_with_values(graphs: Graphs, capture: _Capture) -> OpGraph:
    numbers: dict[bytes, int] = {}

    def marked(op: Any) -> Any:
        exact = op.outputs and capture.attributes.get(op.outputs[0].name)
        if not exact:
            return op
        number = numbers.setdefault(msgspec.json.encode(exact), len(numbers))
        attributes = bytes(op.attributes_json).strip()[1:]
        mark = f'{{"{_MARK}":"{number}"{"," * (attributes.strip() != b"}")}'.encode()
        return replace(op, attributes_json=msgspec.Raw(mark + attributes))

    graph = inline({name: tuple(map(marked, ops)) for name, ops in graphs.items()})
    exacts = [_frozen(msgspec.json.decode(text)) for text in numbers]
    produced = {tensor for op in graph.ops for tensor in op.outputs}
    values = capture.values or {}
    # Ops that shared their attributes still do, so that a diff looks at each set once.
    shared: dict[Any, tuple[Any, ...]] = {}
    for op in graph.ops:
        formulas = {}
        for index, tensor in zip(op.input_indices, op.inputs):
            if tensor not in produced:
                name = _name_as_written(tensor, op)
                force_setattr(tensor, "value", tensor.value or values.get(name))
                if name in capture.formulas:
                    formulas[f"input {index}"] = capture.formulas[name]
        if formulas or _MARK in op.attributes:
            key = id(op.attributes), *formulas.items()
            if key not in shared:
                exact = exacts[op.attributes[_MARK]] if _MARK in op.attributes else {}
                shared[key] = *_merged(op.attributes, {**exact, **formulas}), op.attributes
            for field, value in zip(("attributes", "written", "exact"), shared[key]):
                force_setattr(op, field, value)
    return graph


def _merged(marked: Mapping[str, Any], exact: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    written = {key: value for key, value in marked.items() if key != _MARK}
    merged = dict(sorted({**written, **exact}.items()))
    return MappingProxyType(merged), MappingProxyType(written), frozenset(exact)


def _name_as_written(tensor: Tensor, reader: Op) -> str:
    """Inlining takes the graph's name from a tensor of a loop or a branch, and numbers it."""
    local = re.fullmatch(r"(.*)#\d+", tensor.name, re.DOTALL)
    return f"{reader.region.graph}/{local[1]}" if local and reader.region else tensor.name


def _frozen(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}
