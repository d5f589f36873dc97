"""What a model function returns: a model that is described, but not yet compiled."""

from __future__ import annotations

import os
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Callable, Literal, Mapping, Sequence, Union

from harness.errors import HarnessError

COMPILER_VARIABLE = "IR_HARNESS_COMPILER"

#: The arguments of one call: a list or a tuple by position, or a dict by keyword.
Arguments = Union[Sequence[Any], Mapping[str, Any]]


def compiler() -> str:
    """Inside a model function, who will compile its result: "poplar" or "torch"."""
    return os.environ.get(COMPILER_VARIABLE, "torch")


@dataclass
class TorchModel:
    """A torch module, for PopTorch or for `torch.compile`.

    Args:
        module: Not wrapped by either compiler. If it trains, it computes its own loss.
        inputs: The arguments of one call from the host, as a list, a tuple or a dict. Or a function
            from the step number to them.
        optimizer: With one, the model trains.
        scheduler: It steps after each call.
        options: A `poptorch.Options`, even a frozen one, for PopTorch alone. The target chooses
            the device.
        libraries: Shared libraries of custom ops, loaded before compiling.
        loss: The name or index of the loss in the output. By default `torch.compile` takes the one
            called `loss`, or else the last, and PopTorch the one that the module marks.
        compile: The arguments of `torch.compile`, whose backend must be Inductor. False for a
            module that compiles its own parts.
        autocast: The dtype of a `torch.autocast` around the forward pass.
    """

    module: Any
    inputs: Arguments | Callable[[int], Arguments]
    optimizer: Any = None
    scheduler: Any = None
    options: Any = None
    libraries: Sequence[str] = ()
    loss: str | int | None = None
    compile: Mapping[str, Any] | Literal[False] | None = None
    autocast: Any = None

    def __post_init__(self) -> None:
        _refuse_single("libraries", self.libraries)
        for name in ("scheduler", "loss"):
            if getattr(self, name) is not None and self.optimizer is None:
                raise ValueError(f"a TorchModel with a {name} needs its optimizer too")
        for name in ("optimizer", "scheduler"):
            part = getattr(self, name)
            steps = part is None or (hasattr(part, "step") and not isinstance(part, type))
            _require(steps, name, part, "an object with a step()")
        _require(type(self.loss) in (str, int, type(None)), "loss", self.loss, "a name or an index")
        given = self.compile in (None, False) or isinstance(self.compile, Mapping)
        _require(given, "compile", self.compile, "a dict of torch.compile's arguments")
        reduced = self.autocast is None or (
            str(self.autocast) in ("torch.bfloat16", "torch.float16")
            and not isinstance(self.autocast, str)
        )
        _require(reduced, "autocast", self.autocast, "torch.bfloat16 or torch.float16")

    def inputs_at(self, step: int) -> Arguments:
        inputs = self.inputs(step) if callable(self.inputs) else self.inputs
        arguments_of(inputs)
        return inputs

    def loss_in(self, outputs: Any) -> Any:
        """The output that `loss` names, or without that the one called `loss`, or else None."""
        members = fields_of(outputs)
        if self.loss is None:
            return members.get("loss") if isinstance(members, dict) else None
        if isinstance(members, dict) and self.loss in members:
            return members[self.loss]
        items = list(members.values()) if isinstance(members, dict) else members
        if isinstance(self.loss, int) and -len(items) <= self.loss < len(items):
            return items[self.loss]
        has = list(members) if isinstance(members, dict) else f"{len(items)}, with no names"
        raise HarnessError(f"loss={self.loss!r} names no output of the model, which gives {has}")


def arguments_of(inputs: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """Those by position, and those by keyword."""
    if isinstance(inputs, Mapping):
        return (), inputs
    # A lone tensor would be unpacked into its rows.
    _require(
        isinstance(inputs, (list, tuple)), "inputs", inputs, "a list, tuple or dict of arguments"
    )
    return inputs, {}


def fields_of(outputs: Any) -> dict[Any, Any] | list[Any]:
    """A model's outputs by name, where they have names."""
    if isinstance(outputs, Mapping):
        return dict(outputs)
    if is_dataclass(outputs):
        return {field.name: getattr(outputs, field.name) for field in fields(outputs)}
    if isinstance(outputs, (list, tuple)):
        return outputs._asdict() if hasattr(outputs, "_asdict") else list(outputs)
    return [outputs]


@dataclass
class PopartModel:
    """A PopART graph, with everything that a session takes but its device.

    Args:
        builder: A `popart.Builder`, ONNX bytes, or the path of an ONNX file.
        outputs: The tensor ids to return. A step gives their values as a list, in this order.
        inputs: Tensor id to the data of one call from the host, or a function from the step number
            to that.
        loss, optimizer: A tensor id and a `popart.Optimizer`. With both, the model trains.
        options, patterns: A `popart.SessionOptions` and a `popart.Patterns`.
        ipus: The IPUs of one replica.
        device_iterations: The batches in one call from the host.
        micro_batch: The samples in one micro batch, for throughput. By default, the leading
            dimension of the first input.
        libraries: Shared libraries of custom ops, loaded before compiling.
    """

    builder: Any
    outputs: Sequence[str]
    inputs: Mapping[str, Any] | Callable[[int], Mapping[str, Any]]
    loss: str | None = None
    optimizer: Any = None
    options: Any = None
    patterns: Any = None
    ipus: int = 1
    device_iterations: int = 1
    micro_batch: int | None = None
    libraries: Sequence[str] = ()

    def __post_init__(self) -> None:
        if (self.loss is None) != (self.optimizer is None):
            raise ValueError("a PopartModel that trains needs both a loss and an optimizer")
        for name in ("ipus", "device_iterations", "micro_batch"):
            count = getattr(self, name)
            counts = hasattr(count, "__index__") and count > 0
            _require(counts or (name, count) == ("micro_batch", None), name, count, "1 or more")
        _refuse_single("outputs", self.outputs)
        _refuse_single("libraries", self.libraries)

    def inputs_at(self, step: int) -> Mapping[str, Any]:
        inputs = self.inputs(step) if callable(self.inputs) else self.inputs
        if not isinstance(inputs, Mapping):
            raise TypeError(f"inputs is a dict by tensor id, not a {type(inputs).__name__}")
        return inputs


def _require(holds: bool, field: str, value: Any, expected: str) -> None:
    if not holds:
        shown = isinstance(value, (int, float, str, type))
        found = repr(value) if shown else f"a {type(value).__name__}"
        raise TypeError(f"{field} is {expected}, not {found}")


def _refuse_single(field: str, value: Any) -> None:
    if isinstance(value, (str, os.PathLike)):
        raise TypeError(f"{field} is a list: write [{os.fspath(value)!r}]")
