"""Read the nodes of an ONNX model, and read and replace its initializers.

PopART has no call that does so before a device is attached. The `onnx` package is no help: an
SDK's Python need not have it, and PopART packs narrow types into their fields in its own way.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Callable, Iterator, Mapping, NamedTuple

import numpy as np

from harness.child.adapter import Unsupported
from harness.errors import HarnessError

# Field numbers and element types, from onnx.proto.
_GRAPH, _NODE, _INITIALIZER = 7, 1, 5
_GRAPH_INPUT, _GRAPH_OUTPUT, _VALUE_INFO = 11, 12, 13
_VALUE_NAME, _TYPE, _TENSOR_TYPE, _ELEMENT_TYPE, _SHAPE, _DIM, _DIM_VALUE = 1, 2, 1, 1, 2, 1, 1
_INPUT, _OUTPUT, _NODE_NAME, _OP_TYPE, _ATTRIBUTE, _DOMAIN = 1, 2, 3, 4, 5, 7
_KEY, _FLOAT, _INT, _TEXT, _TENSOR, _BODY, _FLOAT_LIST, _INT_LIST = range(1, 9)
_DIMS, _DATA_TYPE, _NAME, _RAW_DATA, _EXTERNAL_DATA = 1, 2, 8, 9, 13
_FLOATS = (4, 10)
_INTEGERS = {5: "<u4", 7: "<u8", 11: "<u8"}
_DATA = (_RAW_DATA, *_FLOATS, *_INTEGERS)
DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class _Field(NamedTuple):
    number: int
    content: memoryview
    encoded: memoryview


class Node(NamedTuple):
    type: str
    domain: str
    name: str
    inputs: list[str]
    outputs: list[str]
    #: Numbers, text, lists of numbers, and arrays. Those that start with `__` are left out.
    attributes: dict[str, Any]


class OnnxGraph(NamedTuple):
    """A model's main graph. A loop or a branch has what its bodies read among its inputs."""

    nodes: list[Node]
    inputs: list[str]
    weights: dict[str, None]
    #: Of the tensors whose sizes the model states.
    shapes: dict[str, list[int]]
    dtypes: dict[str, str]


def read_graph(model: bytes) -> OnnxGraph:
    (graph,) = _messages(memoryview(model), _GRAPH)
    nodes, inputs, shapes, dtypes = [], [], {}, {}
    for field in _fields(graph):
        if field.number == _NODE:
            *inner, node = _nodes(field.encoded)
            read = [name for each in (node, *inner) for name in each.inputs]
            nodes += [node._replace(inputs=read)] if node.outputs else []
        elif field.number in (_GRAPH_INPUT, _GRAPH_OUTPUT, _VALUE_INFO):
            name = _nested(field.content, _VALUE_NAME)[0].decode()
            inputs += [name] * (field.number == _GRAPH_INPUT)
            for tensor in _nested(field.content, _TYPE, _TENSOR_TYPE):
                sizes = _nested(tensor, _SHAPE, _DIM, _DIM_VALUE)
                if _nested(tensor, _SHAPE) and len(sizes) == len(_nested(tensor, _SHAPE, _DIM)):
                    shapes[name] = _varints(b"".join(sizes)).tolist()
                    dtypes[name] = DTYPES.get(_nested(tensor, _ELEMENT_TYPE)[0][0], "")
    weights: dict[str, None] = {}
    for fields in _initializers(model):
        name = _name(fields)
        weights[name] = None
        shapes[name] = _varints(_joined(fields, _DIMS)).tolist()
        dtypes[name] = DTYPES.get(_joined(fields, _DATA_TYPE)[0], "")
    return OnnxGraph(
        nodes, [name for name in inputs if name not in weights], weights, shapes, dtypes
    )


def read_nodes(model: bytes) -> list[Node]:
    """In order, with those of loops' and branches' bodies."""
    return [node for graph in _messages(memoryview(model), _GRAPH) for node in _nodes(graph)]


def read_weights(model: bytes) -> dict[str, Any]:
    return {_name(tensor): _array(tensor) for tensor in _initializers(model)}


def read_some_weights(model: bytes, wanted: Callable[[str, bytes], bool]) -> dict[str, Any]:
    """The readable ones that are wanted, given their names and their first bytes as encoded."""
    weights = {}
    for tensor in _initializers(model):
        head = b"".join(field.content[:4096] for field in tensor[:4096] if field.number in _DATA)
        if wanted(_name(tensor), head):
            with suppress(Unsupported):
                weights[_name(tensor)] = _array(tensor)
    return weights


def replace_weights(model: bytes, weights: Mapping[str, Any]) -> bytes:
    """Each new value must have the shape and dtype of the one that it replaces."""

    def tensor(message: memoryview) -> bytes:
        fields = list(_fields(message))
        kept = b"".join(field.encoded for field in fields if field.number not in _DATA)
        return kept + _delimited(_RAW_DATA, weights[_name(fields)].tobytes())

    def graph(message: memoryview) -> bytes:
        return b"".join(
            _delimited(f.number, tensor(f.content)) if f.number == _INITIALIZER else f.encoded
            for f in _fields(message)
        )

    return b"".join(
        _delimited(f.number, graph(f.content)) if f.number == _GRAPH else f.encoded
        for f in _fields(memoryview(model))
    )


def _initializers(model: bytes) -> Iterator[list[_Field]]:
    for graph in _messages(memoryview(model), _GRAPH):
        yield from (list(_fields(tensor)) for tensor in _messages(graph, _INITIALIZER))


def _nodes(graph: memoryview) -> Iterator[Node]:
    for message in _messages(graph, _NODE):
        node = list(_fields(message))
        attributes = {}
        for attribute in (field.content for field in node if field.number == _ATTRIBUTE):
            if attribute[2:4] == b"__":  # Most are these: placement and debug information.
                continue
            fields = list(_fields(attribute))
            for body in _messages(attribute, _BODY):
                yield from _nodes(body)
            with suppress(Unsupported):
                attributes[_joined(fields, _KEY).decode()] = _attribute(fields)
        type_, domain, name = (_joined(node, n).decode() for n in (_OP_TYPE, _DOMAIN, _NODE_NAME))
        inputs, outputs = (
            [str(field.content, "utf-8") for field in node if field.number == number]
            for number in (_INPUT, _OUTPUT)
        )
        yield Node(type_, domain, name, inputs, outputs, attributes)


def _attribute(fields: list[_Field]) -> Any:
    number = next((field.number for field in fields if _KEY < field.number <= _INT_LIST), _INT_LIST)
    data = _joined(fields, number)
    if number == _TEXT:
        return data.decode(errors="replace")
    if number == _TENSOR:
        return _array(list(_fields(memoryview(data))))
    if number == _BODY:
        raise Unsupported("a graph is no value")
    is_float = number in (_FLOAT, _FLOAT_LIST)
    numbers = (np.frombuffer(data, "<f4") if is_float else _varints(data).view(np.int64)).tolist()
    return numbers[0] if number in (_FLOAT, _INT) else numbers


def _messages(message: memoryview, number: int) -> Iterator[memoryview]:
    return (field.content for field in _fields(message) if field.number == number)


def _nested(message: bytes | memoryview, *numbers: int) -> list[bytes]:
    """The contents at a path of fields."""
    found = [memoryview(message)]
    for number in numbers:
        found = [inner for outer in found for inner in _messages(outer, number)]
    return list(map(bytes, found))


def _name(tensor: list[_Field]) -> str:
    return _joined(tensor, _NAME).decode()


def _array(tensor: list[_Field]) -> Any:
    present = {field.number for field in tensor}
    if _EXTERNAL_DATA in present:
        # Asking PopART for trained weights would overwrite the file that they came from.
        raise Unsupported(f"weight {_name(tensor)} is stored outside the ONNX model")
    (code,) = _varints(_joined(tensor, _DATA_TYPE))
    if code not in DTYPES:
        raise Unsupported(f"weight {_name(tensor)} has ONNX type {code}, which numpy lacks")
    number = next((number for number in _DATA if number in present), _RAW_DATA)
    data = _joined(tensor, number)
    if number in _INTEGERS:
        # PopART takes the field's memory as it lies: two float16 values to an int32, say.
        data = _varints(data).astype(_INTEGERS[number]).tobytes()
    shape = _varints(_joined(tensor, _DIMS)).tolist()
    return np.frombuffer(data, DTYPES[code], int(np.prod(shape))).reshape(shape).copy()


def _joined(fields: list[_Field], number: int) -> bytes:
    """A repeated field reads the same this way whether or not it was packed."""
    return b"".join(field.content for field in fields if field.number == number)


def _fields(message: memoryview) -> Iterator[_Field]:
    end = 0
    while end < len(message):
        first = end
        key, start = _varint(message, first)
        number, kind = divmod(key, 8)
        if kind == _VARINT:
            _, end = _varint(message, start)
        elif kind == _DELIMITED:
            size, start = _varint(message, start)
            end = start + size
        elif kind in _FIXED_SIZES:
            end = start + _FIXED_SIZES[kind]
        else:
            raise HarnessError("not an ONNX model")
        if end > len(message):
            raise HarnessError("the ONNX model is cut short")
        yield _Field(number, message[start:end], message[first:end])


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise HarnessError("the ONNX model is cut short")


def _varints(data: bytes) -> Any:
    """All at once, because a float16 model holds millions."""
    octets = np.frombuffer(data, np.uint8)
    lasts = np.flatnonzero(octets < 0x80)
    sizes = np.diff(lasts, prepend=-1)
    values = np.zeros(len(lasts), np.uint64)
    for back in range(sizes.max(initial=0)):
        longer = sizes > back
        values[longer] = values[longer] << np.uint64(7) | octets[lasts[longer] - back] & 0x7F
    return values


def _delimited(number: int, content: bytes) -> bytes:
    header, size = bytearray([number * 8 + _DELIMITED]), len(content)
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return b"".join([header, bytes([size]), content])
