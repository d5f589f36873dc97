"""Which operation each of PyTorch's ops is."""

from __future__ import annotations

from harness.ir.model import Op
from harness.ir.operations import Operation, operations_of

_OPERATIONS = operations_of(
    add="aten.add",
    subtract="aten.sub aten.rsub",
    multiply="aten.mul",
    divide="aten.div",
    negate="aten.neg",
    invert="aten.reciprocal",
    power="aten.pow",
    root="aten.sqrt aten.rsqrt",
    exp="aten.exp",
    erf="aten.erf",
    tanh="aten.tanh",
    sigmoid="aten.sigmoid",
    sum="aten.sum",
    mean="aten.mean",
    variance="aten.var aten.var_mean",
    largest="aten.amax",
    compare="aten.eq aten.ne aten.lt aten.le aten.gt aten.ge aten.any aten.logical_not "
    "aten.logical_and aten.logical_or aten.bitwise_not aten.bitwise_and aten.bitwise_or",
    choose="aten.where aten.masked_fill",
    fill="aten.full aten.scalar_tensor prims.iota",
    softmax="aten._softmax",
    relu="aten.relu",
    silu="aten.silu",
    gelu="aten.gelu",
    layer_norm="aten.native_layer_norm",
    group_norm="aten.native_group_norm",
    batch_norm="aten.native_batch_norm aten._native_batch_norm_legit_functional",
)


def operation(op: Op) -> Operation | None:
    found = _OPERATIONS.get(op.base_type)
    is_tanh_form = found == Operation.GELU and op.attributes.get("approximate") == "tanh"
    return Operation.TANH_GELU if is_tanh_form else found
