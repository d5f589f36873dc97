"""What a model function returns: a model that is described, but not yet compiled."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, Callable, Mapping, Sequence

COMPILER_VARIABLE = "IR_HARNESS_COMPILER"


def compiler() -> str:
    """Inside a model function, who will compile its result: "poplar" or "torch"."""
    return os.environ.get(COMPILER_VARIABLE, "torch")


@dataclass
class TorchModel:
    """A torch module, for PopTorch or for `torch.compile`."""

    module: Any
    #: The arguments of one call from the host, or a function from the step number to them.
    inputs: Sequence[Any] | Callable[[int], Sequence[Any]]
    #: With an optimizer the model trains, and its loss is its output, or its last output.
    optimizer: Any = None
    scheduler: Any = None
    #: A `poptorch.Options`. The target chooses the device. `torch.compile` ignores it.
    options: Any = None
    #: Shared libraries of custom ops, loaded before compiling.
    libraries: Sequence[str] = ()

    def __post_init__(self) -> None:
        _refuse_single("libraries", self.libraries)
        if self.scheduler is not None and self.optimizer is None:
            raise ValueError("a TorchModel with a scheduler needs its optimizer too")

    def inputs_at(self, step: int) -> Sequence[Any]:
        inputs = self.inputs(step) if callable(self.inputs) else self.inputs
        # A lone tensor would be unpacked into its rows, and a dict into its keys.
        if not isinstance(inputs, (list, tuple)):
            found = type(inputs).__name__
            raise TypeError(f"inputs is a list or tuple of the module's arguments, not a {found}")
        return inputs


@dataclass
class PopartModel:
    """A PopART graph, with everything that a session takes but its device."""

    #: A `popart.Builder`, ONNX bytes, or the path of an ONNX file.
    builder: Any
    #: The tensor ids to return. A step gives their values as a list, in this order.
    outputs: Sequence[str]
    #: Tensor id to the data of one call from the host, or a function from the step number to that.
    inputs: Mapping[str, Any] | Callable[[int], Mapping[str, Any]]
    loss: str | None = None
    optimizer: Any = None
    options: Any = None
    patterns: Any = None
    #: The IPUs of one replica.
    ipus: int = 1
    device_iterations: int = 1
    #: The samples in one micro batch. By default, the leading dimension of the first input.
    micro_batch: int | None = None
    #: Shared libraries of custom ops, loaded before compiling.
    libraries: Sequence[str] = ()

    def __post_init__(self) -> None:
        if (self.loss is None) != (self.optimizer is None):
            raise ValueError("a PopartModel that trains needs both a loss and an optimizer")
        _refuse_single("outputs", self.outputs)
        _refuse_single("libraries", self.libraries)

    def inputs_at(self, step: int) -> Mapping[str, Any]:
        inputs = self.inputs(step) if callable(self.inputs) else self.inputs
        if not isinstance(inputs, Mapping):
            raise TypeError(f"inputs is a dict by tensor id, not a {type(inputs).__name__}")
        return inputs


def _refuse_single(field: str, value: Any) -> None:
    if isinstance(value, (str, os.PathLike)):
        raise TypeError(f"{field} is a list: write [{os.fspath(value)!r}]")
