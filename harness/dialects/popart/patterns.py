"""The library's patterns, in PopART's ops. `query.library` says what each is."""

from __future__ import annotations

from harness.ir.patterns import Pattern, each, op, optional, repeated, value

_SCALE = ("Mul", "Div", "Scale")
_NORM = ("GroupNormalization", "BatchNormalization", "InstanceNormalization")


def _dense(x: Pattern) -> Pattern:
    # A weight's gradient is a product of the same activation, hence "forward".
    return op("MatMul", x, during="forward")


def _biased(x: Pattern) -> Pattern:
    return optional(op(("Add", "AddBias"), x))


def _cast(x: Pattern) -> Pattern:
    """Mixed precision widens around a softmax, an activation or a norm."""
    return optional(op("Cast", x))


def _dropped(x: Pattern) -> Pattern:
    return x | op("Dropout", x)


def _attention(query: Pattern, key: Pattern, values: Pattern) -> Pattern:
    scores = op("MatMul", optional(op(_SCALE, query)), optional(op(_SCALE, key))).named("scores")
    masked = repeated(op((*_SCALE, "Add", "Cast"), scores), at_least=0, at_most=4)
    weights = _dropped(_cast(op("Softmax", masked).named("softmax")))
    return op("MatMul", weights, values, during="forward").named("context")


def _fused_qkv() -> Pattern:
    projection = _biased(_dense(value().named("input")).named("projection"))
    split = op("Split", projection)
    return _attention(*(op("Slice", projection) | split for _ in range(3)))


def _feed_forward() -> Pattern:
    hidden = _cast(_biased(_dense(value().named("input")).named("expand")))
    activation = op((), hidden, family="activation").named("activation")
    return _dense(_dropped(_cast(activation))).named("contract")


def _residual_norm() -> Pattern:
    x = value()
    total = _cast(op("Add", x.named("input"), value(after=x)).named("add"))
    branch = op(_NORM, value(after=x), during="forward").named("norm")
    of_the_sum = op(_NORM, total, during="forward").named("norm")
    return of_the_sum | op("Add", x.named("input"), branch, during="forward").named("add")


def _tied_gather() -> Pattern:
    table = value().named("table").feeding(op("MatMul") | op("Slice").feeding(op("MatMul")))
    return op("PopartTiedGather", optional(op("Slice", table)), during="forward")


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


PATTERNS = {
    "attention": _attention(value().named("query"), value().named("key"), value().named("value")),
    "fused_qkv": _fused_qkv(),
    "feed_forward": _feed_forward(),
    "residual_norm": _residual_norm(),
    "tied_gather": _tied_gather(),
    "sparse_accumulate": op(
        "PopartSparseAccumulate", value().named("accumulator"), op(during="backward")
    ),
    "serialised_matmul": _serialised_matmul(),
    "serialised_lamb": _serialised_lamb(),
    "gradient_all_reduce": _gradient_all_reduce(),
}
