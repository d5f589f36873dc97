"""Which operation each of PopART's ops is."""

from __future__ import annotations

from harness.ir.model import Op
from harness.ir.operations import Operation, operations_of

_OPERATIONS = operations_of(
    add="Add Sum",
    subtract="Sub",
    multiply="Mul Scale",
    divide="Div",
    negate="Neg",
    invert="Reciprocal",
    power="Pow Square",
    root="Sqrt",
    exp="Exp",
    erf="Erf",
    tanh="Tanh",
    sigmoid="Sigmoid",
    sum="ReduceSum",
    mean="ReduceMean",
    largest="ReduceMax",
    compare="Equal Greater Less Not And Or",
    choose="Where",
    dropout="Dropout",
    softmax="Softmax",
    relu="Relu",
    silu="Swish",
    gelu="GeluErf",
    tanh_gelu="Gelu",
    group_norm="GroupNormalization",
    batch_norm="BatchNormalization",
)


def operation(op: Op) -> Operation | None:
    found = _OPERATIONS.get(op.base_type)
    is_one_group = found == Operation.GROUP_NORM and op.attributes.get("num_groups") == 1
    return Operation.LAYER_NORM if is_one_group else found
