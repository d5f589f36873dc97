"""Patterns that models have in common. `find` takes them by name, or as parts of your own.

Each has PopART's form and, where the thing exists there, PyTorch's. Inductor decomposes softmax,
GELU and the norms, so those are spelt out.
"""

from __future__ import annotations

from harness.query.patterns import Pattern, each, op, optional, repeated, value

__all__ = [
    "attention",
    "feed_forward",
    "fused_qkv",
    "gradient_all_reduce",
    "residual_norm",
    "serialised_lamb",
    "serialised_matmul",
    "sparse_accumulate",
    "tied_gather",
]

_PRODUCT = ("MatMul", "aten.mm", "aten.bmm")
_ADD = ("Add", "aten.add")
_SCALE = ("Mul", "Div", "Scale", "aten.mul", "aten.div")
_SLICE = ("Slice", "aten.slice", "aten.select")
_SPLIT = ("Split", "aten.split", "aten.split_with_sizes", "aten.unbind")
_CAST = ("Cast", "prims.convert_element_type")
_NORM = ("GroupNormalization", "BatchNormalization", "InstanceNormalization")
_FUSED_ATTENTION = "aten._scaled_dot_product_flash_attention_for_cpu"


def _dense(x: Pattern) -> Pattern:
    # A weight's gradient is a product of the same activation, hence "forward".
    return op(_PRODUCT, x, during="forward") | op("aten.addmm", ..., x, during="forward")


def _biased(x: Pattern) -> Pattern:
    return optional(op((*_ADD, "AddBias"), x))


def _cast(x: Pattern) -> Pattern:
    """Mixed precision widens around a softmax, an activation or a norm."""
    return optional(op(_CAST, x))


def _dropped(x: Pattern) -> Pattern:
    masked = op("aten.mul", op("aten.mul", x, op("aten.gt")))
    return x | op("Dropout", x) | masked


def _softmax(x: Pattern) -> Pattern:
    shifted = op("aten.sub", x, op("aten.amax"))
    # Inductor moves a scale past the shift, and keeps the plain form for rows that overflow.
    powers = op("aten.exp", optional(op(_SCALE, shifted)) | op("aten.where", ..., ..., shifted))
    return op(("Softmax", "aten._softmax"), x) | op("aten.div", powers, op("aten.sum", powers))


def _activation(x: Pattern) -> Pattern:
    bend = op(("aten.erf", "aten.tanh"), op("aten.mul"))
    gelu = op("aten.mul", op("aten.mul", x), op("aten.add", bend))
    return op((), x, family="activation") | gelu


def _norm(x: Pattern) -> Pattern:
    centred = op("aten.sub", x, op("aten.var_mean"))
    # A group norm folds its weight into one scale for each channel.
    scale = op("aten.mul", op("aten.rsqrt", op("aten.add", op("aten.var_mean", x))))
    return (
        op(_NORM, x, during="forward")
        | op("aten.mul", centred, op("aten.rsqrt"), during="forward")
        | op("aten.mul", x, optional(op("aten.as_strided", scale)), during="forward")
    )


def _attention(query: Pattern, key: Pattern, values: Pattern) -> Pattern:
    scores = op(_PRODUCT, optional(op(_SCALE, query)), optional(op(_SCALE, key))).named("scores")
    masked = repeated(op((*_SCALE, *_ADD, *_CAST), scores), at_least=0, at_most=4)
    weights = _dropped(_cast(_softmax(masked).named("softmax")))
    whole = op(_FUSED_ATTENTION, query, key, values, during="forward")
    return (op(_PRODUCT, weights, values, during="forward") | whole).named("context")


def _fused_qkv() -> Pattern:
    projection = _biased(_dense(value().named("input")).named("projection"))
    split = op(_SPLIT, projection)
    query, key, values = (op(_SLICE, projection) | split for _ in range(3))
    return _attention(query, key, values)


def _feed_forward() -> Pattern:
    hidden = _cast(_biased(_dense(value().named("input")).named("expand")))
    return _dense(_dropped(_cast(_activation(hidden).named("activation")))).named("contract")


def _residual_norm() -> Pattern:
    x = value()
    of_the_sum = _norm(_cast(op(_ADD, x.named("input"), value(after=x)).named("add"))).named("norm")
    branch = _norm(value(after=x)).named("norm")
    affine = repeated(op(("aten.mul", "aten.add"), branch), at_least=0, at_most=2)
    return of_the_sum | op(_ADD, x.named("input"), affine, during="forward").named("add")


def _tied_gather() -> Pattern:
    product = op((*_PRODUCT, "aten.addmm"))
    table = value().named("table").feeding(product | op("Slice").feeding(op("MatMul")))
    return op(
        ("PopartTiedGather", "aten.embedding"), optional(op("Slice", table)), during="forward"
    )


def _sparse_accumulate() -> Pattern:
    accumulator, gradient = value().named("accumulator"), op(during="backward")
    scatter = ("aten._unsafe_masked_index_put_accumulate", "aten.embedding_dense_backward")
    return (
        op("PopartSparseAccumulate", accumulator, gradient)
        | op(scatter, during="backward")
        | op("aten.index_put", accumulator, during="backward", attributes={"accumulate": True})
    )


def _serialised_matmul() -> Pattern:
    left, right = value().named("left"), value().named("right")

    def piece() -> Pattern:
        product = op("MatMul", op("Slice", left), optional(op("Slice", right)))
        return _cast((product | op("MatMul", left, op("Slice", right))).named("pieces"))

    return op("Concat", each(piece())) | repeated(op("Add", piece(), piece()))


def _serialised_lamb() -> Pattern:
    weight_norm = op("Sum", each(op("LambSquare", op("Slice", value().named("weight")))))
    step_norm = op("Sum", each(op("LambSquare", op("AdamUpdater"))))
    return op("AdamVarUpdate", ..., ..., weight_norm.named("weight_norm"), step_norm)


def _gradient_all_reduce() -> Pattern:
    reductions = ("ReplicatedAllReduce", "ReplicatedReduceScatter")
    merged = [f"Mutli{name}" for name in reductions]  # PopART's spelling
    return op((*reductions, *merged), op(during="backward").named("gradient"))


#: softmax(query x key) x value, with any scaling, mask and dropout.
attention = _attention(value().named("query"), value().named("key"), value().named("value"))
#: Attention whose query, key and value are cut from one product.
fused_qkv = _fused_qkv()
#: A dense layer, an activation, and another dense layer.
feed_forward = _feed_forward()
#: norm(x + f(x)), or x + norm(f(x)).
residual_norm = _residual_norm()
#: A lookup in a table that is also a product's weight. One match for each split.
tied_gather = _tied_gather()
#: A lookup's gradient, added only to the rows that were looked up.
sparse_accumulate = _sparse_accumulate()
#: A product done in pieces, which are then concatenated or summed.
serialised_matmul = _serialised_matmul()
#: A LAMB update of one slice of a weight, with norms that are summed over all the slices.
serialised_lamb = _serialised_lamb()
#: A gradient summed over replicas.
gradient_all_reduce = _gradient_all_reduce()

_NAMES = {globals()[name]: name for name in __all__}
