"""What each constant of an ONNX model holds, with those that PopART folds out of others."""

from __future__ import annotations

import hashlib
from collections import Counter
from typing import Any, Callable, Iterable, Mapping

import numpy as np

from harness.child.onnx_model import DTYPES, Node
from harness.child.values import LISTED_ELEMENTS, value_of

#: They leave the elements as they are, or change only what the IR shows.
_PASSING = {"Cast", "Detach", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
_LONGEST_FORMULA = 200
#: In standard deviations. Noise of any length passes it less than once in ten thousand times.
_CORRELATED = 6


def _div(a: Any, b: Any) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _reshape(x: Any, sizes: Any = None, shape: Any = None) -> Any:
    wanted = shape if sizes is None else sizes
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(wanted)])


def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    index = [slice(None)] * x.ndim
    for at, axis in enumerate(range(len(starts)) if axes is None else axes):
        index[axis] = slice(starts[at], ends[at], None if steps is None else steps[at])
    return x[tuple(index)]


#: The ONNX ops that PopART folds, given their inputs by position and their attributes by name.
_OPS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Cast": lambda x, to: x.astype(DTYPES[to]),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Constant": lambda value: value,
    "ConstantOfShape": lambda shape, value=0.0: np.full(shape, np.ravel(value)[0]),
    "Detach": lambda x: x,
    "Div": _div,
    "Flatten": lambda x, axis=1: x.reshape(int(np.prod(x.shape[:axis])), -1),
    "Floor": np.floor,
    "Fmod": np.fmod,
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Identity": lambda x: x,
    "Mul": np.multiply,
    "Reshape": _reshape,
    "Scale": lambda x, scale: (x * scale).astype(x.dtype),
    "Slice": _slice,
    "Squeeze": lambda x, axes=(): np.squeeze(x, tuple(axes) or None),
    "Sub": np.subtract,
    "Transpose": lambda x, perm=(): np.transpose(x, perm or None),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}


class Constants:
    """Worked out only on demand: most constants are shapes, which never reach the IR."""

    def __init__(self, nodes: Iterable[Node], untrained: Mapping[str, Any]) -> None:
        made = [(name, node) for node in nodes for name in node.outputs]
        counts = Counter(name for name, _ in made)  # Two branches may use one name.
        self.producers = {name: node for name, node in made if counts[name] == 1}
        self._arrays = dict(untrained)

    def array(self, name: str) -> Any:
        """None where it depends on a weight, on an input or on random numbers."""
        if name not in self._arrays:
            self._arrays[name] = self._evaluate(self.producers.get(name))
        array = self._arrays[name]
        return None if array is None or _is_noise(array) else array

    def formula(self, name: str) -> str:
        """How it is made, such as "Mul(weight, 0.5)". A weight's name and value are no part."""
        array, node = self.array(name), self.producers.get(name)
        if array is not None:
            value = value_of(array)
            shown = value.get("elements") or [f"mean {float(np.mean(array)):.4g}"]
            return str(shown[0] if len(shown) == 1 else shown)
        if node is None or not node.inputs:
            return "weight"
        if node.type in _PASSING:
            return self.formula(node.inputs[0])
        if node.type == "Shape":
            return "shape"
        attributes = [f"{key}={value}" for key, value in sorted(node.attributes.items())]
        text = ", ".join([*map(self.formula, node.inputs), *attributes])
        if len(text) > _LONGEST_FORMULA:
            text = f"... {hashlib.sha256(text.encode()).hexdigest()[:12]}"
        return f"{node.type}({text})"

    def _evaluate(self, node: Node | None) -> Any:
        if node is None or node.type not in _OPS:
            return None
        inputs = [self.array(name) for name in node.inputs]
        if any(array is None for array in inputs):
            return None
        try:
            with np.errstate(all="ignore"):
                return np.asarray(_OPS[node.type](*inputs, **node.attributes))
        except (TypeError, ValueError, LookupError):  # An unknown form still has its formula.
            return None


def _is_noise(array: Any) -> bool:
    """Whether these look like random numbers, which another seed would change.

    A table of positions or a ramp resembles itself when shifted, and noise does not.
    """
    if array.dtype.kind != "f" or array.size <= LISTED_ELEMENTS:
        return False
    sample = array.ravel()[: 2**16].astype(np.float64)
    if not np.isfinite(sample).all() or len(np.unique(sample)) <= LISTED_ELEMENTS // 2:
        return False
    power = np.abs(np.fft.rfft(sample - sample.mean(), 2 * len(sample))) ** 2
    correlation = np.fft.irfft(power)[: len(sample)]
    return np.abs(correlation[1:]).max() * len(sample) ** 0.5 < _CORRELATED * correlation[0]
