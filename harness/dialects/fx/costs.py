"""FLOPs of PyTorch's ops: two for each multiply-add, as `torch.utils.flop_counter` counts them."""

from __future__ import annotations

import math

from harness.ir.model import Op

#: These add their product to operand 0.
_WITH_ADDEND = {"aten.addmm", "aten.baddbmm", "aten.addbmm", "aten.addmv"}


def flops(op: Op) -> int:
    """0 for other families, and where a shape is not known."""
    count = {"matmul": _matmul, "convolution": _convolution}.get(op.family)
    try:
        return 2 * count(op) if count else 0
    except LookupError:
        return 0


def _shape(op: Op, index: int) -> tuple[int, ...]:
    tensor = op.input(index)
    if tensor is None or tensor.shape is None:
        raise LookupError(index)
    return tensor.shape


def _matmul(op: Op) -> int:
    first = int(op.base_type in _WITH_ADDEND)
    left, right = _shape(op, first), _shape(op, first + 1)
    return math.prod(left) * (right[-1] if len(right) > 1 else 1)


def _convolution(op: Op) -> int:
    """Each weight is used once at each position. Each gradient costs as much again."""
    if op.base_type == "aten.convolution":
        result, image, weight, passes = op.outputs[0].shape, _shape(op, 0), _shape(op, 1), 1
    else:
        result, image, weight = (_shape(op, index) for index in range(3))
        passes = sum(map(bool, op.attributes["output_mask"][:2]))
    batch, _, *positions = (image if op.attributes.get("transposed") else result) or (0, 0)
    return passes * batch * math.prod(positions) * math.prod(weight)
