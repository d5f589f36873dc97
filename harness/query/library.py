"""Patterns that models have in common. `find` takes them by name, or as parts of your own."""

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


def name_of(pattern: object) -> str:
    return next((name for name in __all__ if globals()[name] is pattern), "")


def _dense(x: Pattern, name: str, **conditions: str) -> Pattern:
    weight = value(computed=False)
    product = op(_PRODUCT, x, weight, **conditions) | op("aten.addmm", ..., x, weight, **conditions)
    return product.named(name)


def _biased(x: Pattern) -> Pattern:
    return optional(op(("Add", "AddBias", "aten.add"), x, value(computed=False)))


def _softmax(scores: Pattern) -> Pattern:
    return op(("Softmax", "aten._softmax"), scores)


def _attention(query: Pattern, key: Pattern, values: Pattern) -> Pattern:
    scores = op(_PRODUCT, query, key).named("scores")
    adjusted = repeated(op(("Mul", "Div", "Scale", "Add"), scores), at_least=0, at_most=3)
    weights = optional(op("Dropout", _softmax(adjusted).named("softmax")))
    return op(_PRODUCT, weights, values, during="forward").named("context")


def _fused_qkv() -> Pattern:
    projection = _biased(_dense(value("x"), "projection"))
    return _attention(*(op("Slice", projection) for _ in "qkv"))


def _feed_forward() -> Pattern:
    activation = op((), _biased(_dense(value("x"), "expand")), family="activation")
    return _dense(
        optional(op("Dropout", activation.named("activation"))), "contract", during="forward"
    )


def _residual_norm() -> Pattern:
    x = value("x")
    after_the_sum = op(
        (), op("Add", x, value(after=x)).named("add"), family="norm", during="forward"
    )
    branch = op((), value(after=x), family="norm").named("norm")
    return after_the_sum.named("norm") | op("Add", x, branch, during="forward").named("add")


def _tied_gather() -> Pattern:
    table = value("table").feeding(op(_PRODUCT) | op("Slice").feeding(op("MatMul")))
    return op("PopartTiedGather", optional(op("Slice", table))).named("gather")


def _serialised_matmul() -> Pattern:
    left, right = value("left"), value("right")
    piece = (
        op("MatMul", op("Slice", left), optional(op("Slice", right)))
        | op("MatMul", left, op("Slice", right))
    ).named("pieces")
    summand = optional(op("Cast", piece))
    return op("Concat", each(piece)) | repeated(op("Add", summand, summand))


def _serialised_lamb() -> Pattern:
    weight = value("weight", computed=False)
    weight_norm = op("Sum", each(op("LambSquare", op("Slice", weight))))
    step_norm = op("Sum", each(op("LambSquare", op("AdamUpdater"))))
    return op("AdamVarUpdate", op("Slice", weight), ..., weight_norm, step_norm).named("update")


attention = _attention(value("query"), value("key"), value("value"))
fused_qkv = _fused_qkv()
feed_forward = _feed_forward()
residual_norm = _residual_norm()
tied_gather = _tied_gather()
sparse_accumulate = op(
    "PopartSparseAccumulate", value("accumulator"), op(during="backward"), value("indices")
)
serialised_matmul = _serialised_matmul()
serialised_lamb = _serialised_lamb()
gradient_all_reduce = op(
    (
        "ReplicatedAllReduce",
        "ReplicatedReduceScatter",
        "MutliReplicatedAllReduce",
    ),  # PopART's spelling
    op(during="backward"),
)
