"""Nested outputs, from numpy or torch, as flat numpy arrays."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any, Hashable, Iterable, Iterator, Mapping, Tuple

import ml_dtypes
import numpy as np

from harness.child import wire
from harness.errors import HarnessError

Path = Tuple[Hashable, ...]


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Everything that is not a container, with the keys and positions that lead to it."""
    children: Iterable[tuple[Hashable, Any]]
    if isinstance(value, Mapping):
        children = value.items()
    elif dataclasses.is_dataclass(value):
        children = ((f.name, getattr(value, f.name)) for f in dataclasses.fields(value))
    elif isinstance(value, (list, tuple, range, Iterator, type({}.values()))):
        items = list(value)
        if items and all(type(item) in (bool, int, float, complex) for item in items):
            yield path, items
            return
        children = enumerate(items)
    else:
        yield path, value
        return
    for key, child in children:
        yield from leaves(child, (*path, key))


def flatten(value: Any) -> dict[Path, np.ndarray]:
    """`None` stands for an output that is absent."""
    return {path: to_array(x, path_name(path)) for path, x in leaves(value) if x is not None}


def path_name(path: Path) -> str:
    """`logits`, `[0]` or `layers[2].weight`."""
    steps = [f".{key}" if isinstance(key, str) else f"[{key!r}]" for key in path]
    if path and isinstance(path[0], str):
        steps[0] = path[0]
    return "".join(steps) or "value"


def to_array(value: Any, name: str) -> np.ndarray:
    torch = sys.modules.get("torch")
    try:
        is_torch = torch is not None and isinstance(value, torch.Tensor)
        array = _from_torch(value) if is_torch else np.asarray(value)
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise HarnessError(f"{name}: its values cannot be read: {error}") from error
    if not is_numeric(array.dtype):
        kind = f"an array of {array.dtype}" if isinstance(value, np.ndarray) else type(value)
        raise HarnessError(f"{name}: expected a tensor or a number, found {kind}")
    return array


def is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind in "biufc" or hasattr(ml_dtypes, dtype.name)


def _from_torch(tensor: Any) -> np.ndarray:
    array, dtype = wire.from_torch(tensor)
    return array if array.dtype.name == dtype else wire.as_ml_dtypes(array, dtype)
