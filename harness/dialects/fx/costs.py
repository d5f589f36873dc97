"""FLOPs of PyTorch's ops: two for each multiply-add, as `torch.utils.flop_counter` counts them."""

from __future__ import annotations

import math
import re

from harness.dialects.fx.traits import work_of
from harness.ir.model import Op

#: These add their product to operand 0.
_WITH_ADDEND = re.compile(r"addb?m[mv]")
#: Their weight is packed or transposed, so only the result tells its width.
_PACKED = re.compile(r"pack_mm|linear")
#: Work that grows faster than its operands.
_HEAVY = re.compile(
    r"(?<![a-z])(\w*mm|matmul|conv(?!ert)\w*|attention|rnn|lstm|gru|(tri|bi)?linear|[cp]dist|fft"
    r"|linalg|cholesky|\w*solve|svd|lu|qr|ormqr|geqrf|transformer)(?![a-z0-9])"
)
_OWN_NAMESPACES = ("aten.", "prims.", "python.", "_c10d_functional.", "inductor.", "output")


def flops(op: Op) -> int:
    """0 for light work, and where the cost is unknown."""
    return _counted(op) or 0


def has_unknown_cost(op: Op) -> bool:
    if op.family in _FORMULAS:
        return _counted(op) is None
    name = work_of(op)[0].base_type
    if name.startswith(_OWN_NAMESPACES):
        return _HEAVY.search(name) is not None
    return op.family != "control"


def _counted(op: Op) -> int | None:
    formula = _FORMULAS.get(op.family)
    try:
        return 2 * formula(op) if formula else None
    except (LookupError, TypeError, ValueError):
        return None


def _shape(op: Op, index: int) -> tuple[int, ...]:
    tensor = op.input(work_of(op)[1] + index)
    if tensor is None or tensor.shape is None:
        raise LookupError(index)
    return tensor.shape


def _result(op: Op) -> tuple[int, ...]:
    if op.outputs[0].shape is None:
        raise LookupError("result")
    return op.outputs[0].shape


def _matmul(op: Op) -> int:
    if _PACKED.search(op.base_type):
        return math.prod(_shape(op, 0)) * _result(op)[-1]
    first = int(bool(_WITH_ADDEND.search(op.base_type)))
    left, right = _shape(op, first), _shape(op, first + 1)
    if "grouped" in op.base_type and len(left) > len(right):  # The groups share out the columns.
        left = left[1:]
    return math.prod(left) * (right[-1] if len(right) > 1 else 1)


def _convolution(op: Op) -> int:
    """Each weight is used once at each position. Each gradient costs as much again."""
    if op.base_type == "aten.convolution_backward":
        result, image, weight = (_shape(op, index) for index in range(3))
        passes = sum(map(bool, op.attributes["output_mask"][:2]))
    else:
        addends = op.traits.overload == "binary"
        result, image, weight, passes = _result(op), _shape(op, 0), _shape(op, 1 + addends), 1
    batch, _, *positions = image if op.attributes.get("transposed") else result
    return passes * batch * math.prod(positions) * math.prod(weight)


def _attention(op: Op) -> int:
    """Of every pair of positions, whatever the mask."""
    name = work_of(op)[0].base_type
    backward = name.endswith("_backward")
    first = int(backward and "flex" not in name)  # The result's gradient comes before the query.
    query, key, value = (_shape(op, first + index) for index in range(3))
    _, heads, length, _ = key
    if name.startswith(("aten._flash", "aten._efficient")):  # These have the heads second to last.
        length = heads
    scores = math.prod(query[:-1]) * length
    # The backward op computes the scores again, then the gradients of both products' operands.
    return scores * (3 * query[-1] + 2 * value[-1] if backward else query[-1] + value[-1])


_FORMULAS = {"matmul": _matmul, "convolution": _convolution, "attention": _attention}
