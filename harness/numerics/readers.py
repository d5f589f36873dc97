"""Reading weights, each format with its own library. No code in a file is ever run."""

from __future__ import annotations

import math
import os
import re
import zipfile
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping, Tuple

import ml_dtypes
import numpy as np

from harness.errors import HarnessError
from harness.numerics.arrays import leaves, to_array
from harness.text import printable

Named = Iterable[Tuple[str, Any]]

FORMATS = "ONNX, safetensors, .npz, torch.save, a TensorFlow checkpoint or a frozen graph (.pb)"
#: Before this, `torch.load(weights_only=True)` could be made to run code (CVE-2025-32434).
SAFE_TORCH = (2, 6)
SAFETENSORS_DTYPES = {
    **{f"{c}{bits}": f"<{c.lower()}{bits // 8}" for c in "IU" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    "BOOL": np.bool_,
    "C64": "<c8",
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
}
POPART_PACKED_DTYPES = {
    name.upper(): np.dtype(name).newbyteorder("<")
    for name in ("float16", "bool", "int8", "uint8", "int16", "uint16", "uint32")
}


def read_weights(source: Any) -> dict[str, np.ndarray]:
    """Read a model's weights.

    A file can be from `torch.save`, holding only tensors; safetensors; `.npz`, without object
    arrays; or ONNX, whose external, sparse and subgraphs' initializers are read too. A TensorFlow
    checkpoint goes by its prefix, any of its files, its folder or its SavedModel. A frozen graph,
    `.pb` or `.pbtxt`, gives its constants, less the scalars and index vectors that were never
    variables.

    Args:
        source: A path, a torch module, a state dict, or an ONNX model or its bytes.

    Returns:
        Arrays by name, with nested names joined by dots. They may share memory with the source.

    Raises:
        HarnessError: The source is damaged, of no known format, or needs a library that is absent.

    Example:
        >>> list(read_weights({"dense": {"weight": np.ones(2)}}))
        ['dense.weight']
    """
    if isinstance(source, (str, os.PathLike)):
        path = Path(source)
        return _collect(str(path), lambda: _reader(path)(path))
    if isinstance(source, Mapping):
        return _collect("the weights", lambda: _nested(source))
    if hasattr(source, "state_dict"):
        return _collect("the module", lambda: _nested(source.state_dict()))
    if isinstance(source, bytes) or type(source).__name__ == "ModelProto":
        return _collect("the ONNX model", lambda: _onnx(source))
    raise HarnessError(
        "expected weights as a path, a torch module, a state dict or an ONNX model, "
        f"found {type(source)}"
    )


def _collect(origin: str, read: Callable[[], Named]) -> dict[str, np.ndarray]:
    weights = {}
    try:
        for name, value in read():
            if name in weights:
                raise HarnessError(f"two weights are named {name!r}")
            weights[name] = to_array(value, name)
    except Exception as error:  # Each library has its own errors for a damaged file.
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        if not isinstance(error, (HarnessError, OSError)):
            cause = f"cannot be read: {cause.strip() or type(error).__name__}"
        raise HarnessError(printable(f"{origin}: {cause.splitlines()[0]}")) from error
    return weights


def _reader(path: Path) -> Callable[[Path], Named]:
    """By content where the format has a signature. Protocol buffers have none."""
    if path.is_dir() or _checkpoint_prefix(path):
        return _tensorflow_checkpoint
    with path.open("rb") as file:
        head = file.read(64)
    if not head:
        raise HarnessError("the file is empty")
    if head.startswith(b"version https://git-lfs"):
        raise HarnessError("this is a Git LFS pointer, not the weights. Run `git lfs pull`.")
    if head[8:9] == b"{" and head[5:8] == bytes(3):
        return _safetensors
    if head.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            pickled = any(name.endswith("/data.pkl") for name in archive.namelist())
        return _torch_file if pickled else _npz
    if head.startswith(b"\x80"):
        return _torch_file
    suffix = path.suffix.lower()
    if suffix == ".onnx" or head.startswith(b"\x08"):  # An ONNX model opens with its IR version.
        return _saved_model if path.name == "saved_model.pb" else _onnx
    if suffix in (".pb", ".pbtxt"):
        return _frozen_graph
    raise HarnessError(f"expected {FORMATS}")


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise HarnessError(f"reading it needs {name} ({error}). Run: pip install {name}") from error


def _nested(state: Mapping[Any, Any]) -> Named:
    """A checkpoint's text and empty slots are not weights. Its numbers, such as a step, count."""
    for path, value in leaves(state):
        if value is not None and not isinstance(value, str):
            yield ".".join(map(str, path)), value


def _npz(path: Path) -> Named:
    with np.load(path, allow_pickle=False) as archive:
        for name in archive.files:
            array = archive[name]
            if not isinstance(array, np.ndarray):
                raise HarnessError(f"a zip file, but not of arrays ({name}). Expected {FORMATS}")
            if array.dtype.kind == "V":
                raise HarnessError(f"{name}: .npz loses dtypes such as bfloat16. Use safetensors.")
            yield name, array


def _safetensors(path: Path) -> Named:
    # The library's numpy loader has no bfloat16 on Python 3.8, and its torch loader needs torch.
    tensors = _library("safetensors").deserialize(path.read_bytes())
    for name, tensor in sorted(tensors, key=lambda item: item[0]):
        dtype = SAFETENSORS_DTYPES.get(tensor["dtype"])
        if dtype is None:
            raise HarnessError(f"{name}: dtype {tensor['dtype']} is not supported")
        yield name, np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])


def _torch_file(path: Path) -> Named:
    torch = _library("torch")
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < SAFE_TORCH:
        raise HarnessError(
            f"it is a pickle, which torch {torch.__version__} cannot read without the risk of "
            "running code. Use torch 2.6 or later, or save the weights as safetensors."
        )
    try:
        with path.open("rb") as file:  # Given a name, torch goes by its extension.
            state = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:
        raise HarnessError(
            "it is damaged, or holds more than tensors, and code is never unpickled. "
            "Save `model.state_dict()`."
        ) from error
    if not isinstance(state, Mapping):
        raise HarnessError(f"expected a state dict, found {type(state)}")
    return _nested(state)


def _onnx(source: Any) -> Named:
    onnx = _library("onnx")
    if isinstance(source, Path):
        source = onnx.load(str(source), format="protobuf")
    elif isinstance(source, bytes):
        source = onnx.load_from_string(source)
    if not source.HasField("graph"):
        raise HarnessError("not an ONNX model: it has no graph")
    return _initializers(partial(_onnx_array, onnx, _written_by_popart(source)), source.graph, "")


def _initializers(read: Callable[[Any], np.ndarray], graph: Any, scope: str) -> Named:
    for tensor in graph.initializer:
        yield scope + tensor.name, read(tensor)
    for sparse in graph.sparse_initializer:
        values, indices = read(sparse.values), read(sparse.indices)
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        flat = indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)
        dense.flat[flat] = values
        yield scope + sparse.values.name, dense
    # Two branches may use one name, so a subgraph's weights are named after their node.
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                inner = f"{scope}{node.name or node.output[0]}/{attribute.name}/"
                yield from _initializers(read, attribute.g, inner)


def _onnx_array(onnx: Any, by_popart: bool, tensor: Any) -> np.ndarray:
    if onnx.external_data_helper.uses_external_data(tensor):
        raise HarnessError(f"{tensor.name} is in an external file, so give the model's path")
    unpacked = _unpacked(onnx, tensor, by_popart)
    if unpacked is not None:
        return unpacked
    array = onnx.numpy_helper.to_array(tensor)
    # Before 1.19, onnx gives the dtypes that numpy lacks as integers with a named field.
    field = (array.dtype.names or ("",))[0]
    dtype = getattr(ml_dtypes, field, None) or getattr(ml_dtypes, f"float8_{field}", None)
    return array.view(dtype) if dtype else array


def _written_by_popart(model: Any) -> bool:
    marked = any(entry.key.startswith("__debug_id/") for entry in model.metadata_props)
    return not model.producer_name and (marked or model.graph.name.startswith("BuilderGraph_"))


def _unpacked(onnx: Any, tensor: Any, by_popart: bool) -> np.ndarray | None:
    """ONNX gives each narrow value a whole integer. PopART copies its memory into the field."""
    dtype = POPART_PACKED_DTYPES.get(onnx.TensorProto.DataType.Name(tensor.data_type))
    if dtype is None:
        return None
    field, word = (tensor.uint64_data, "<u8") if dtype == "<u4" else (tensor.int32_data, "<i4")
    count = math.prod(tensor.dims)
    # Only its float16 fields are short. It pads the others, which then look like anyone's.
    if not field or not (by_popart or len(field) < count):
        return None
    return np.array(field, word).view(dtype)[:count].reshape(tuple(tensor.dims))


def _checkpoint_prefix(path: Path) -> str | None:
    """A checkpoint is several files. It goes by their common prefix, or by any one of them."""
    for prefix in (str(path), re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(path))):
        if os.path.isfile(f"{prefix}.index"):
            return prefix
    return None


def _saved_model(path: Path) -> Named:
    return _tensorflow_checkpoint(path.parent)


def _tensorflow_checkpoint(path: Path) -> Named:
    prefix = _checkpoint_prefix(path)
    if prefix is None:
        indices = sorted([*path.glob("*.index"), *path.glob("variables/variables.index")])
        if len(indices) != 1:
            names = ", ".join(index.stem for index in indices) or "none"
            raise HarnessError(f"a folder must hold one TensorFlow checkpoint. It has: {names}")
        prefix = str(indices[0].with_suffix(""))
    # Absolute, so that TensorFlow cannot take the name for a URL.
    reader = _library("tensorflow").train.load_checkpoint(os.path.abspath(prefix))
    for name, dtype in sorted(reader.get_variable_to_dtype_map().items()):
        if dtype.name != "string":  # The object graph, and other bookkeeping.
            yield name.replace("/.ATTRIBUTES/VARIABLE_VALUE", ""), reader.get_tensor(name)


def _frozen_graph(path: Path) -> Named:
    """Constants, less the scalars and index vectors that were never variables."""
    tensorflow = _library("tensorflow")
    graph = tensorflow.compat.v1.GraphDef()
    if path.suffix.lower() == ".pbtxt":
        import_module("google.protobuf.text_format").Parse(path.read_text("utf-8-sig"), graph)
    else:
        graph.ParseFromString(path.read_bytes())
    if not graph.node:
        raise HarnessError("not a TensorFlow graph: it has no nodes")
    reads = (n for n in graph.node if re.search(r"(/read|ReadVariableOp(_\d+)?)$", n.name))
    variables = {name for node in reads for name in node.input}
    for node in graph.node:
        if node.op in ("Variable", "VariableV2", "VarHandleOp"):
            raise HarnessError(f"not frozen: {node.name} is a variable. Give its checkpoint.")
        if node.op == "Const":
            array = tensorflow.make_ndarray(node.attr["value"].tensor)
            incidental = array.ndim == 0 or (array.ndim == 1 and array.dtype in ("int32", "int64"))
            if array.dtype.kind != "O" and (node.name in variables or not incidental):
                yield node.name, array
