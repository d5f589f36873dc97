"""Capturing what a test compiled by itself, in the test's own process."""

from __future__ import annotations

import inspect
from typing import Any, Callable

import torch

from harness.child import torch_origin
from harness.child.adapter import Device
from harness.child.description import TorchModel, arguments_of
from harness.child.torch_adapter import TorchAdapter, compiling
from harness.child.torch_objects import tensors_in
from harness.child.torch_step import ModelStep
from harness.child.torch_structure import capture
from harness.errors import HarnessError


def capture_in_process(compiled: Any, inputs: Any) -> tuple[str, dict[str, Any]]:
    """The IR text, and the fields of its origin.

    `compiled` is a function or a module that has `torch.compile` somewhere in it, and `inputs` are
    the arguments of one call. Or it is a `TorchModel`, which has its own.
    """
    if isinstance(compiled, TorchModel):
        if inputs is not None:
            raise HarnessError("a TorchModel has its own inputs, so leave out inputs=")
        device = _device(compiled)
        text = TorchAdapter(compiled, device).compile_structure()
    else:
        if inputs is None:
            raise HarnessError(
                "torch.compile keeps no graph, so baseline.check must call what it returned. "
                "Give the arguments of one call as inputs=(x, y) or inputs={'x': x}"
            )
        model = TorchModel(_modules_used(compiled, inputs), inputs, compile=False)
        device = _device(model)
        with compiling():
            text = capture(_OwnStep(model, compiled, device.kind))
    fixed = {"compiler": "torch", "architecture": device.architecture, "device": device.kind}
    return text, {**fixed, **torch_origin.describe(device)}


class _OwnStep(ModelStep):
    """The call as the test would make it, and a backward pass if its outputs have gradients."""

    def signature(self) -> inspect.Signature:
        if self.function is self.model.module:
            return super().signature()
        return inspect.signature(self.function)

    def forward(self, inputs: Any) -> Any:
        positional, keywords = arguments_of(inputs)
        return self.function(*positional, **keywords)

    def backward(self, outputs: Any) -> None:
        loss = self.model.loss_in(outputs)
        results = tensors_in(outputs if loss is None else loss).values()
        if ends := [each for each in results if each.grad_fn is not None]:
            torch.autograd.backward(ends, [torch.ones_like(each) for each in ends])


def _modules_used(function: Callable[..., Any], inputs: Any) -> torch.nn.Module:
    """A function's modules go by the names of its variables."""
    original = inspect.unwrap(function)
    for candidate in (function, getattr(original, "__self__", None)):
        if isinstance(candidate, torch.nn.Module):
            return candidate
    positional, keywords = arguments_of(inputs)
    variables = dict(inspect.signature(function).bind(*positional, **keywords).arguments)
    if inspect.isfunction(original):
        outer = inspect.getclosurevars(original)
        variables = {**outer.globals, **outer.nonlocals, **variables}
    holder = torch.nn.Module()
    for name, value in sorted(variables.items()):
        if isinstance(value, torch.nn.Module):
            holder.add_module(f"{name}_" if hasattr(holder, name) else name, value)
    return holder


def _device(model: TorchModel) -> Device:
    tensors = (*model.module.parameters(), *tensors_in(model.inputs_at(0)).values())
    kind = "cuda" if any(each.is_cuda for each in tensors) else "cpu"
    return Device(kind, kind)
