"""The library's patterns, in PyTorch's ops. `query.library` says what each is.

Inductor decomposes softmax, GELU and the norms, so those are spelt out.
"""

from __future__ import annotations

from harness.ir.patterns import Pattern, op, optional, repeated, value

_PRODUCT = ("aten.mm", "aten.bmm")
_SCALE = ("aten.mul", "aten.div")
_CAST = "prims.convert_element_type"
_FUSED_ATTENTION = "aten._scaled_dot_product_flash_attention_for_cpu"


def _dense(x: Pattern) -> Pattern:
    # A weight's gradient is a product of the same activation, hence "forward".
    return op(_PRODUCT, x, during="forward") | op("aten.addmm", ..., x, during="forward")


def _cast(x: Pattern) -> Pattern:
    """Mixed precision widens around a softmax, an activation or a norm."""
    return optional(op(_CAST, x))


def _dropped(x: Pattern) -> Pattern:
    return x | op("aten.mul", op("aten.mul", x, op("aten.gt")))


def _softmax(x: Pattern) -> Pattern:
    shifted = op("aten.sub", x, op("aten.amax"))
    # Inductor moves a scale past the shift, and keeps the plain form for rows that overflow.
    powers = op("aten.exp", optional(op(_SCALE, shifted)) | op("aten.where", ..., ..., shifted))
    return op("aten._softmax", x) | op("aten.div", powers, op("aten.sum", powers))


def _activation(x: Pattern) -> Pattern:
    bend = op(("aten.erf", "aten.tanh"), op("aten.mul"))
    gelu = op("aten.mul", op("aten.mul", x), op("aten.add", bend))
    return op((), x, family="activation") | gelu


def _norm(x: Pattern) -> Pattern:
    centred = op("aten.sub", x, op("aten.var_mean"))
    # A group norm folds its weight into one scale for each channel.
    scale = op("aten.mul", op("aten.rsqrt", op("aten.add", op("aten.var_mean", x))))
    folded = op("aten.mul", x, optional(op("aten.as_strided", scale)), during="forward")
    return op("aten.mul", centred, op("aten.rsqrt"), during="forward") | folded


def _attention(query: Pattern, key: Pattern, values: Pattern) -> Pattern:
    scores = op(_PRODUCT, optional(op(_SCALE, query)), optional(op(_SCALE, key))).named("scores")
    masked = repeated(op((*_SCALE, "aten.add", _CAST), scores), at_least=0, at_most=4)
    weights = _dropped(_cast(_softmax(masked).named("softmax")))
    whole = op(_FUSED_ATTENTION, query, key, values, during="forward")
    return (op(_PRODUCT, weights, values, during="forward") | whole).named("context")


def _fused_qkv() -> Pattern:
    projection = optional(op("aten.add", _dense(value().named("input")).named("projection")))
    split = op(("aten.split", "aten.split_with_sizes", "aten.unbind"), projection)
    return _attention(*(op(("aten.slice", "aten.select"), projection) | split for _ in range(3)))


def _feed_forward() -> Pattern:
    hidden = _cast(optional(op("aten.add", _dense(value().named("input")).named("expand"))))
    return _dense(_dropped(_cast(_activation(hidden).named("activation")))).named("contract")


def _residual_norm() -> Pattern:
    x = value()
    total = _cast(op("aten.add", x.named("input"), value(after=x)).named("add"))
    branch = _norm(value(after=x)).named("norm")
    affine = repeated(op(("aten.mul", "aten.add"), branch), at_least=0, at_most=2)
    of_the_branch = op("aten.add", x.named("input"), affine, during="forward").named("add")
    return _norm(total).named("norm") | of_the_branch


def _tied_gather() -> Pattern:
    table = value().named("table").feeding(op((*_PRODUCT, "aten.addmm")))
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
