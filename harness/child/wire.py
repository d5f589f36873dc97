"""Nested values and arrays as bytes. Nothing is pickled, so reading never runs code.

The layout is a prefix (magic, version, header length), a JSON header, then raw buffers. In the
header every JSON object is a tag with one key, so user data cannot be mistaken for one.
"""

from __future__ import annotations

import json
import math
import os
import struct
import sys
from typing import Any, Callable, Mapping

VERSION = 1
#: What precedes each message between the runner and a child.
LENGTH = struct.Struct("<Q")
_MAGIC = b"IRHV"
_PREFIX = struct.Struct("<4sHQ")
#: Types that numpy lacks. torch and ml_dtypes spell them alike.
_NARROW_FLOATS = ("bfloat16", "float8_")

#: Turns the raw bits of an array into the named narrow float type.
Reinterpret = Callable[[Any, str], Any]


def pack(value: Any) -> bytes:
    """Raises TypeError for anything but None, numbers, text, bytes, arrays and containers."""
    buffers: list[bytes] = []
    tree = _encode(value, buffers)
    header = json.dumps([tree, [len(b) for b in buffers]], separators=(",", ":")).encode()
    return b"".join([_PREFIX.pack(_MAGIC, VERSION, len(header)), header, *buffers])


def unpack(data: bytes | bytearray, reinterpret: Reinterpret | None = None) -> Any:
    """Arrays come back as numpy's. Raises ValueError for data that `pack` did not write."""
    if len(data) < _PREFIX.size or data[:4] != _MAGIC:
        raise ValueError("not packed values")
    _, version, length = _PREFIX.unpack_from(data)
    if version > VERSION:
        raise ValueError(f"packed in format {version}, but this ir-harness reads up to {VERSION}")
    try:
        offset = _PREFIX.size + length
        tree, sizes = json.loads(data[_PREFIX.size : offset])
        buffers = []
        for size in sizes:
            buffers.append(memoryview(data)[offset : offset + size])
            offset += size
        if offset != len(data):
            raise ValueError(f"expected {offset} bytes, found {len(data)}")
        return _decode(tree, buffers, reinterpret or as_ml_dtypes)
    except (TypeError, LookupError, AttributeError, ValueError) as error:
        raise ValueError(f"damaged packed values: {error}") from None


def as_ml_dtypes(bits: Any, dtype: str) -> Any:
    import ml_dtypes

    return bits.view(getattr(ml_dtypes, dtype))


def as_torch(bits: Any, dtype: str) -> Any:
    """For the child: an SDK's Python seldom has ml_dtypes, and torch cannot read those arrays."""
    try:
        import torch
    except ImportError:
        return as_ml_dtypes(bits, dtype)
    return torch.from_numpy(bits).view(getattr(torch, dtype))


def _encode(value: Any, buffers: list[bytes]) -> Any:
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return _array(*from_torch(value), buffers)
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)) and not isinstance(value, str):
        return _array(numpy.asarray(value), value.dtype.name, buffers)
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (bytes, bytearray)):
        buffers.append(bytes(value))
        return {"bytes": len(buffers) - 1}
    if isinstance(value, Mapping):
        return {"dict": [[_encode(k, buffers), _encode(v, buffers)] for k, v in value.items()]}
    if isinstance(value, (list, tuple)):
        items = [_encode(item, buffers) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    raise TypeError(
        f"a {type(value).__name__} cannot be stored or sent to another process: "
        "use numbers, text, bytes, arrays, lists, tuples and dicts"
    )


def from_torch(tensor: Any) -> tuple[Any, str]:
    """A dense numpy array, and its dtype's name. For a dtype that numpy lacks, it has the bits."""
    torch, tensor = sys.modules["torch"], tensor.detach().cpu()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    tensor = tensor.resolve_conj().resolve_neg()
    dtype = str(tensor.dtype).rpartition(".")[2]
    if dtype.startswith(_NARROW_FLOATS):
        tensor = tensor.view(torch.int16 if tensor.element_size() == 2 else torch.int8)
    return tensor.numpy(), dtype


def _array(array: Any, name: str, buffers: list[bytes]) -> Any:
    if name.startswith(_NARROW_FLOATS):
        dtype, narrow = f"<i{array.itemsize}", name
    elif array.dtype.kind in "biufcSU":
        dtype, narrow = array.dtype.str, ""
    else:
        raise TypeError(f"an array of {array.dtype} cannot be stored or sent to another process")
    buffers.append(array.tobytes())
    return {"array": [len(buffers) - 1, dtype, narrow, list(array.shape)]}


def _decode(node: Any, buffers: list[memoryview], reinterpret: Reinterpret) -> Any:
    if isinstance(node, list):
        return [_decode(item, buffers, reinterpret) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, body),) = node.items()
    if tag == "float":
        return float(body)
    if tag == "bytes":
        return bytes(buffers[body])
    if tag == "tuple":
        return tuple(_decode(body, buffers, reinterpret))
    if tag == "dict":
        return dict(_decode(body, buffers, reinterpret))
    if tag != "array":
        raise ValueError(f"unknown tag {tag!r}")
    import numpy

    index, dtype, narrow, shape = body
    # The copy is aligned and writable, as torch and PopART need.
    array = numpy.frombuffer(buffers[index], dtype).reshape(shape).copy()
    return reinterpret(array, narrow) if narrow else array
