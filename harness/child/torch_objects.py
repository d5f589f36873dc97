"""The tensors inside inputs and outputs, which may be any objects: a KV cache, a dataclass."""

from __future__ import annotations

import copy
import dataclasses
from types import ModuleType
from typing import Any, Callable, Iterator, Mapping

import numpy
import torch

from harness.child.torch_private.nodes import map_leaves


def tensors_in(value: Any) -> dict[str, torch.Tensor]:
    """By path, as `layers/0/keys`. A lone tensor has the path ""."""
    return {"/".join(path): each for path, each in _walk(value) if isinstance(each, torch.Tensor)}


def placed(inputs: Any, device: str) -> Any:
    """numpy's arrays become tensors, and all tensors go to the device. Objects change in place."""

    def place(value: Any) -> Any:
        if isinstance(value, numpy.ndarray):
            value = torch.from_numpy(value.copy())
        if isinstance(value, torch.Tensor):
            return value if value.device.type == device else like(value, lambda x: x.to(device))
        for _, holder in _walk(value) if device != "cpu" else ():
            for name, member in vars(holder).items() if _is_object(holder) else ():
                vars(holder)[name] = map_leaves(place, member)
        return value

    return map_leaves(place, inputs)


def like(tensor: torch.Tensor, make: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """A copy that keeps what `mark_dynamic` and its like wrote on the tensor."""
    made = make(tensor.detach()).requires_grad_(tensor.requires_grad)
    vars(made).update(vars(tensor))
    return made


def plain(value: Any) -> Any:
    """Outputs as detached tensors in dicts, lists and tuples. Of another object, its tensors."""
    if isinstance(value, torch.Tensor):
        return value.detach()
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    if isinstance(value, Mapping) or dataclasses.is_dataclass(value):
        return {key: plain(member) for key, member in _members(value).items()}
    return plain(tensors_in(value)) if _is_object(value) else value


class SavedState:
    """The state of some objects and tensors, to go back to after a step has changed it."""

    def __init__(self, value: Any) -> None:
        found = [each for _, each in _walk(value)]
        tensors = (each for each in found if isinstance(each, torch.Tensor) and not each.is_meta)
        self._tensors = [(each, each.detach().clone()) for each in tensors]
        holders = [vars(each) for each in found if _is_object(each)]
        holders += [each for each in found if type(each) in (dict, list)]
        self._holders = [(holder, copy.copy(holder)) for holder in holders]

    def restore(self) -> None:
        for holder, before in self._holders:
            holder.clear()
            (holder.update if isinstance(holder, dict) else holder.extend)(before)
        for tensor, before in self._tensors:
            # Writing to one that has not changed would make it look changed to autograd.
            if tensor.layout == torch.strided and not torch.equal(tensor, before):
                tensor.detach().copy_(before)


def objects_in(value: Any) -> list[Any]:
    return [each for _, each in _walk(value) if _is_object(each)]


def _walk(value: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    seen: set[int] = set()
    pending: list[tuple[tuple[str, ...], Any]] = [((), value)]
    while pending:
        path, each = pending.pop()
        if id(each) not in seen:
            seen.add(id(each))
            yield path, each
            pending += reversed([((*path, str(k)), v) for k, v in _members(each).items()])


def _members(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return vars(value) if _is_object(value) else {}


def _is_object(value: Any) -> bool:
    """One that holds data. Modules and functions are the model's code."""
    others = (torch.Tensor, ModuleType, Mapping, list, tuple, str, int, float)
    return hasattr(value, "__dict__") and not callable(value) and not isinstance(value, others)
