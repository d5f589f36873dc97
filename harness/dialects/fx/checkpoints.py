"""Which of the tensors that leave a `torch.utils.checkpoint` call are its checkpoints.

A capture marks all that leave. Those include masks and position tables, which the compiler makes
once for all layers, and the operands of a random op, which it wraps so that it can be run again.
"""

from __future__ import annotations

from typing import Callable, Iterator

from harness.dialects.fx.traits import WRAPPERS, work_of
from harness.ir.dialect import FunctionCall
from harness.ir.dtypes import item_size
from harness.ir.model import Op, Tensor


def is_checkpoint(op: Op) -> bool:
    marked = (tensor for tensor in op.outputs if tensor.role == "checkpoint")
    return any(not _only_feeds_wrappers(each) and _is_activation(each) for each in marked)


def call(op: Op) -> FunctionCall | None:
    traits, first = work_of(op)
    if traits.family != "attention":
        return None
    # A wrapper has arguments by position and without defaults, where the op has them by name.
    given = (v for name, v in op.attributes.items() if name != f"argument_{first - 1}")
    arguments = [repr(value) for value in given if value]
    operands = [tensor for at, tensor in zip(op.input_indices, op.inputs) if at >= first]
    results = list(zip(op.output_indices, op.outputs))
    if first:
        items = [reader for tensor in op.outputs for reader in tensor.consumers]
        results = [(item.attributes.get("argument_1", 0), item.outputs[0]) for item in items]
        if op.type.endswith("save_rng_state"):  # It gives the state, and then all the results.
            whole = (item for item in items if item.attributes.get("argument_1") == 1)
            results = [each for item in whole for each in zip(item.output_indices, item.outputs)]
    return FunctionCall((traits.base_type, *sorted(arguments)), operands, results)


def _only_feeds_wrappers(tensor: Tensor) -> bool:
    return {op.type in WRAPPERS for op in tensor.consumers if not op.backward} == {True}


def _is_activation(tensor: Tensor) -> bool:
    """Whether it is computed from the model's data, or from what that looks up."""
    for each in _ancestors(tensor, _holds_data):
        if each.producer is None and _is_given(each):
            return True
        if each.producer and each.producer.family == "gather":
            indices = (index for index in each.producer.inputs if not _holds_data(index))
            if any(_is_given(x) for index in indices for x in _ancestors(index, lambda _: True)):
                return True
    return False


def _ancestors(tensor: Tensor, follow: Callable[[Tensor], bool]) -> Iterator[Tensor]:
    waiting, seen = [tensor], {tensor}
    while waiting:
        yield (each := waiting.pop())
        new = set(filter(follow, each.producer.inputs if each.producer else ())) - seen
        seen |= new
        waiting += new


def _holds_data(tensor: Tensor) -> bool:
    """Masks and positions are booleans and wide integers. Images can be bytes."""
    dtype = tensor.dtype or "float"
    return dtype != "bool" and ("int" not in dtype or item_size(dtype) == 1)


def _is_given(tensor: Tensor) -> bool:
    """An input, or what eager code made after a graph break."""
    return tensor.producer is None and tensor.role in ("input", "") and tensor.value is None
