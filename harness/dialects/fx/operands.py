"""What ops do with their operands: give one back as it is, permute it, or take a plain number."""

from __future__ import annotations

from typing import Iterator, Sequence

from harness.dialects.fx.records import NOT_FINITE
from harness.ir.dialect import Change, Harmless
from harness.ir.flow import earlier_forms
from harness.ir.model import Op, Tensor

#: The second operand that leaves the first as it is, and its name when it is a plain number.
_NEUTRAL = {
    "aten.add": (0, "other"),
    "aten.sub": (0, "other"),
    "aten.mul": (1, "other"),
    "aten.div": (1, "other"),
    "aten.pow": (1, "exponent"),
}
#: These change nothing unless they change the shape or the dtype.
_COPIES = {
    *("aten.clone", "aten.alias", "aten.detach", "aten.lift_fresh_copy", "aten._to_copy"),
    *("prims.convert_element_type", "aten.expand", "aten.repeat", "aten.slice"),
    *("aten.view", "aten.reshape", "aten._unsafe_view", "aten.squeeze"),
}
_FILLED = {"aten.full": "fill_value", "aten.full_like": "fill_value", "aten.scalar_tensor": "s"}
#: The arguments in which a plain number can stand for a tensor.
_NUMBERS = ("self", "other", "exponent", "value", "min", "max", *set(_FILLED.values()))


def literals(op: Op) -> Iterator[float]:
    for name, number in op.attributes.items():
        if name in _NUMBERS and (isinstance(number, (int, float)) or number in NOT_FINITE):
            yield float(number) if isinstance(number, str) else number


def harmless(changes: Sequence[Change], op: Op) -> Iterator[Harmless]:
    """A number that goes between 2 and 2.0. If the result's dtype changes, that is a finding."""
    for change in changes:
        name, was, now = change
        if name in (*_NUMBERS, "alpha", "beta") and (was == f"{now}.0" or now == f"{was}.0"):
            yield Harmless((change,))  # Not symmetric, or its released id would change.


def permutation(op: Op) -> Sequence[int] | None:
    shape = op.inputs[0].shape if op.traits.permutes and op.inputs else None
    if shape is None:
        return None
    axes = list(range(len(shape)))
    try:
        if op.base_type == "aten.permute":
            order = [axes[dim] for dim in op.attributes["dims"]]
            return order if sorted(order) == axes else None
        one, other = op.attributes.get("dim0", 0), op.attributes.get("dim1", -1)
        axes[one], axes[other] = axes[other], axes[one]
    except (LookupError, TypeError):
        return None
    return axes


def unchanged_operand(op: Op) -> int | None:
    if len(op.outputs) != 1 or op.outputs[0].shape is None:
        return None
    result = op.outputs[0]
    for position, operand in enumerate(op.inputs[:2]):
        if (operand.shape, operand.dtype) == (result.shape, result.dtype) and _keeps(op, position):
            return position
    return None


def _keeps(op: Op, position: int) -> bool:
    if op.base_type not in _NEUTRAL:
        if op.traits.permutes:
            order = permutation(op)
            return order is not None and list(order) == sorted(order)
        if op.base_type == "aten.constant_pad_nd":
            return set(op.attributes.get("pad", (1,))) <= {0}
        joins_one = op.base_type == "aten.cat" and len(op.inputs) == 1
        return position == 0 and (op.base_type in _COPIES or joins_one)
    neutral, name = _NEUTRAL[op.base_type]
    is_first = op.input_indices[position] == 0
    if op.attributes.get("rounding_mode") or not (
        is_first or (op.traits.commutative and op.attributes.get("alpha", 1) == 1)
    ):
        return False
    if len(op.inputs) == 1:
        return bool(op.attributes.get(name) == neutral)
    return _uniform(op.inputs[1 - position]) == neutral


def _uniform(tensor: Tensor) -> object:
    """The number that fills the tensor, or None."""
    tensor = earlier_forms(tensor)[-1]
    while tensor.producer and tensor.producer.traits.broadcasts and tensor.producer.inputs:
        tensor = earlier_forms(tensor.producer.inputs[0])[-1]
    if tensor.producer is None:
        return tensor.value.uniform if tensor.value else None
    return tensor.producer.attributes.get(_FILLED.get(tensor.producer.base_type, ""))
