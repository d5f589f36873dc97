"""The library's patterns, in PyTorch's ops. `query.library` says what each is.

Inductor takes softmax, the norms and most activations apart, and every model has its own way to
scale, mask and drop. So the patterns fix the products, and allow any elementwise ops between.
"""

from __future__ import annotations

from typing import Any

from harness.dialects.fx.traits import ATTENTION, WRAPPERS
from harness.ir.flow import VIEWS, earlier_forms, origin, users
from harness.ir.model import Op, Tensor
from harness.ir.patterns import Pattern, op, optional, repeated, value


def _aten(names: str) -> tuple[str, ...]:
    return tuple(f"aten.{name}" for name in names.split())


_PRODUCT = _aten("mm bmm")
_BIASED_PRODUCT = _aten("addmm baddbmm")
_SCALE = _aten("mul div")
_CAST = "prims.convert_element_type"
_CUT = _aten("slice select index")
_SPLIT = _aten("split split_with_sizes unbind")
_LINEAR = (*_SCALE, *_aten("add sub neg"), _CAST)
_NONLINEAR = _aten(
    "relu gelu silu elu leaky_relu tanh sigmoid erf exp expm1 log log1p pow abs reciprocal "
    "clamp_min clamp_max maximum minimum where gt ge lt le"
)
_ELEMENTWISE = (*_LINEAR, *_NONLINEAR)
_LONGEST_CHAIN = 12


def _then(types: tuple[str, ...], x: Pattern, at_least: int = 0) -> Pattern:
    """A chain of such ops from `x`, which can enter each by any operand."""
    return repeated(op(types, x, commutative=True), at_least=at_least, at_most=_LONGEST_CHAIN)


def _dense(x: Pattern) -> Pattern:
    # A weight's gradient is a product of the same activation, hence "forward".
    return op(_PRODUCT, x, during="forward") | op(_BIASED_PRODUCT, ..., x, during="forward")


def _cast(x: Pattern) -> Pattern:
    """Mixed precision widens around a softmax, an activation or a norm."""
    return optional(op(_CAST, x))


def _biased(x: Pattern) -> Pattern:
    return _cast(optional(op("aten.add", x)))


def _dropped(x: Pattern) -> Pattern:
    return x | op("aten.mul", op("aten.mul", x, op("aten.gt"))) | op("aten.native_dropout", x)


def _softmax(x: Pattern) -> Pattern:
    shifted = op("aten.sub", x, op("aten.amax"))
    # Inductor moves a scale past the shift, and keeps the plain form for rows that overflow.
    powers = op("aten.exp", optional(op(_SCALE, shifted)) | op("aten.where", ..., ..., shifted))
    return op("aten._softmax", x) | op("aten.div", powers, op("aten.sum", powers))


def _norm(x: Pattern) -> Pattern:
    """Over a batch, layer or group, by the root mean square, or by running statistics."""
    mean = op(_aten("var_mean mean")) | _cast(value(computed=False))
    centred = optional(op("aten.sub", _cast(x), mean))
    variance = op(_aten("add mean var var_mean"))
    deviation = op("aten.sqrt", variance)
    inverse = op("aten.rsqrt", variance) | op("aten.reciprocal", deviation)
    # A group norm folds its weight into the scale.
    scale = repeated(op(("aten.mul", "aten.as_strided", _CAST), inverse), at_least=0, at_most=2)
    scaled = op("aten.mul", centred, scale, where=_is_used_forward)
    return scaled | op("aten.div", centred, deviation, where=_is_used_forward)


def _is_used_forward(norm: Op) -> bool:
    """The partitioner may compute a norm a second time, only to save it."""
    readers = [reader for tensor in norm.outputs for reader in users(tensor, VIEWS)]
    return not norm.backward and {reader.backward for reader in readers} != {True}


def _affine(x: Pattern) -> Pattern:
    return _cast(repeated(op(_aten("mul add"), _cast(x)), at_least=0, at_most=2))


def _attention(query: Pattern, key: Pattern, values: Pattern) -> Pattern:
    operands = optional(op(_SCALE, query)), optional(op(_SCALE, key))
    scores = (op(_PRODUCT, *operands) | op("aten.baddbmm", ..., *operands)).named("scores")
    softmax = _softmax(_then(_ELEMENTWISE, scores)).named("softmax")
    weights = _then(("aten.mul", "aten.where", "aten.native_dropout", _CAST), softmax)
    in_parts = op(_PRODUCT, weights, values, during="forward").where(_sums_by_the_softmax)
    whole = op((*ATTENTION, *WRAPPERS), query, key, values, family="attention", during="forward")
    return (in_parts | whole).named("context")


def _sums_by_the_softmax(match: Any) -> bool:
    """A softmax that only scales whole rows, as a router's does, is no attention."""
    return bool(match.root.inputs[0].elements == match.latest("softmax").outputs[0].elements)


def _fused_qkv() -> Pattern:
    projection = _biased(_dense(value().named("input")).named("projection"))
    split = op(_SPLIT, projection)
    # Rotary positions, scaling, and keys repeated for grouped queries.
    between = (*_LINEAR, *_CUT, *_aten("cat expand"))
    return _attention(*(_then(between, op(_CUT, projection) | split) for _ in range(3)))


def _feed_forward() -> Pattern:
    expand = _dense(value().named("input")).named("expand")
    # Both halves of a gated layer can be cut from one product.
    hidden = optional(op((*_CUT, *_SPLIT), _biased(expand)))
    activation = _then(_ELEMENTWISE, hidden, at_least=1).named("activation").where(_is_activation)
    gated = op("aten.mul", _cast(activation), _biased(_dense(value())))
    inner = _cast(_dropped(_cast(gated | activation)))
    return _dense(inner).named("contract").where(_is_a_block)


def _is_activation(match: Any) -> bool:
    """Whether it is a nonlinear function of the expanded tensor, and of no other activation."""
    expand, waiting, seen = match.latest("expand"), [match.latest("activation")], set()
    while waiting:
        each = waiting.pop()
        if each is None or each is expand or each in seen or not each.inputs:
            continue
        if each.base_type not in (*_ELEMENTWISE, *_CUT, *_SPLIT):
            return False
        seen.add(each)
        waiting += [earlier_forms(tensor)[-1].producer for tensor in each.inputs]
    return any(each.base_type in _NONLINEAR for each in seen)


def _is_a_block(match: Any) -> bool:
    """Not a pooler and the classifier after it, nor a product of two activations."""
    expand, contract = match.latest("expand"), match.latest("contract")
    weight = origin(contract.inputs[-1]).producer
    if weight and weight.family == "matmul":
        return False
    width, hidden, result = map(_width, (expand.inputs[-2], *expand.outputs, *contract.outputs))
    feeder = origin(match.latest("input")).producer
    pooled = feeder is not None and feeder.base_type in ("aten.select", "aten.mean")
    return not (pooled and width == hidden != result)


def _width(tensor: Tensor) -> tuple[int, ...]:
    return (tensor.shape or ())[-1:]


def _residual_norm() -> Pattern:
    x = value()
    # Two branches side by side are added one after the other.
    so_far = x.named("input") | op("aten.add", x.named("input"))
    total = op("aten.add", so_far, value(after=x)).named("add")
    # Where the shape changes, the shortcut is a normalised convolution of x.
    pooled = optional(op("aten.avg_pool2d", _cast(x.named("input"))))
    shortcut = x.named("input") | _affine(_norm(op("aten.convolution", pooled)))
    branch = _affine(_norm(value(after=x)).named("norm"))
    of_the_branch = op("aten.add", shortcut, branch, during="forward").named("add")
    return _norm(total).named("norm") | of_the_branch


def _tied_gather() -> Pattern:
    product = op((*_PRODUCT, *_BIASED_PRODUCT))
    table = value().named("table").feeding(product | op(_CAST).feeding(product))
    return op("aten.embedding", table, during="forward")


def _sparse_accumulate() -> Pattern:
    accumulator = value().named("accumulator")
    scatter = ("aten._unsafe_masked_index_put_accumulate", "aten.embedding_dense_backward")
    put = op("aten.index_put", accumulator, during="backward", attributes={"accumulate": True})
    return op(scatter, during="backward") | put


PATTERNS = {
    "attention": _attention(value().named("query"), value().named("key"), value().named("value")),
    "fused_qkv": _fused_qkv(),
    "feed_forward": _feed_forward(),
    "residual_norm": _residual_norm(),
    "tied_gather": _tied_gather(),
    "sparse_accumulate": _sparse_accumulate(),
}
