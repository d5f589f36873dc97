"""One call of a described model, forward and backward, as its owner's own loop would make it."""

from __future__ import annotations

import inspect
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Callable, Iterator

import torch

from harness.child.description import TorchModel, arguments_of, fields_of
from harness.child.torch_objects import SavedState, placed, tensors_in
from harness.child.torch_private import dynamo
from harness.child.torch_private.nodes import attribute_tables, leaves
from harness.errors import HarnessError


def compiled(model: TorchModel) -> Callable[..., Any]:
    """The module under `torch.compile`, or as it is if it is compiled or compiles its own parts."""
    if model.compile is False:
        return model.module
    if dynamo.is_compiled(model.module):
        if model.compile:
            raise HarnessError("the module is compiled already, so compile= would have no effect")
        return model.module
    arguments = dict(model.compile or {})
    if arguments.get("backend", "inductor") != "inductor":
        raise HarnessError(
            f"compile= names the backend {arguments['backend']!r}, and only Inductor is captured"
        )
    if arguments.get("options"):  # torch takes some keys out of it.
        arguments["options"] = dict(arguments["options"])
    try:
        return torch.compile(model.module, **arguments)
    except (TypeError, RuntimeError) as error:
        reason = str(error).partition(", known options")[0]
        raise HarnessError(f"torch.compile refuses compile=: {reason}") from None


@dataclass
class ModelStep:
    """The forward and backward passes of a step. The optimiser is left to the caller."""

    model: TorchModel
    #: The module, compiled or not.
    function: Callable[..., Any]
    device: str

    def signature(self) -> inspect.Signature:
        module = self.model.module
        own = dynamo.original(module) if self.model.compile is False else module
        return inspect.signature(own.forward)

    def inputs_at(self, step: int) -> Any:
        return placed(self.model.inputs_at(step), self.device)

    def forward(self, inputs: Any) -> Any:
        positional, keywords = arguments_of(inputs)
        dtype = self.model.autocast
        precision = nullcontext() if dtype is None else torch.autocast(self.device, dtype)
        with precision, torch.set_grad_enabled(self.model.optimizer is not None):
            return self.function(*positional, **keywords)

    def backward(self, outputs: Any) -> None:
        if self.model.optimizer is None:
            return
        loss = self.model.loss_in(outputs)
        if loss is None and self.model.loss is None:
            results = [each for each in leaves(fields_of(outputs)) if each is not None]
            loss = results[-1] if results else None
        if not (isinstance(loss, torch.Tensor) and loss.numel() == 1 and loss.requires_grad):
            found = f"a {type(loss).__name__}"
            if isinstance(loss, torch.Tensor):
                shape = f"of shape {list(loss.shape)}"
                found = shape if loss.numel() != 1 else "not a function of weights"
            raise HarnessError(
                "a model that trains must give its loss, one number, as the output that loss= "
                f"names, as one called `loss`, or as its last; this is {found}"
            )
        loss.backward()

    @contextmanager
    def leaving_no_trace(self, inputs: Any) -> Iterator[SavedState]:
        """Afterwards the inputs, buffers, attributes, gradients and random state are as they were.

        It gives the snapshot of the inputs and of the buffers' contents.
        """
        module = self.model.module
        snapshot = SavedState([inputs, list(module.buffers())])
        bindings = [(table, dict(table)) for table in attribute_tables(module)]
        attributes = (value for each in module.modules() for value in vars(each).values())
        unregistered = SavedState(list(filter(torch.is_tensor, attributes)))
        learning = [each for each in tensors_in(inputs).values() if each.is_leaf]
        gradients = {each: each.grad for each in (*module.parameters(), *learning)}
        for each in gradients:
            each.grad = None
        try:
            with torch.random.fork_rng(devices=[0] if self.device == "cuda" else []):
                yield snapshot
        finally:
            snapshot.restore()
            unregistered.restore()
            for table, before in bindings:
                table.clear()
                table.update(before)
            for each, gradient in gradients.items():
                each.grad = gradient
