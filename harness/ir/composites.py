"""Recognises norms, activations and attention, whole or in small ops, however they were written."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator, NamedTuple

from harness.enums import StrEnum
from harness.ir.dialect import Dialect
from harness.ir.flow import origin, producers, readers
from harness.ir.model import Op
from harness.ir.operations import Operation


class Layer(StrEnum):
    """What a composite computes."""

    LAYER_NORM = "LayerNorm"
    RMS_NORM = "RMSNorm"
    GROUP_NORM = "GroupNorm"
    BATCH_NORM = "BatchNorm"
    RELU = "ReLU"
    SILU = "SiLU"
    GELU = "GELU"
    ATTENTION = "attention"


#: Those in one set can take each other's place.
INTERCHANGEABLE = (
    frozenset({Layer.LAYER_NORM, Layer.RMS_NORM, Layer.GROUP_NORM, Layer.BATCH_NORM}),
    frozenset({Layer.RELU, Layer.SILU, Layer.GELU}),
    frozenset({Layer.ATTENTION}),
)


class Form(StrEnum):
    """What tells two composites of one layer apart."""

    TANH = "tanh"
    FUSED = "fused"


class Composite(NamedTuple):
    layer: Layer
    #: The op by which it was recognised comes first.
    ops: tuple[Op, ...]
    form: Form | None = None
    #: For a norm in small ops, the op that adds its eps.
    eps: Op | None = None


_WHOLE = {
    Operation.RELU: Layer.RELU,
    Operation.SILU: Layer.SILU,
    Operation.GELU: Layer.GELU,
    Operation.LAYER_NORM: Layer.LAYER_NORM,
    Operation.GROUP_NORM: Layer.GROUP_NORM,
    Operation.BATCH_NORM: Layer.BATCH_NORM,
}
_ARITHMETIC = {
    *(Operation.ADD, Operation.SUBTRACT, Operation.MULTIPLY, Operation.DIVIDE),
    *(Operation.NEGATE, Operation.INVERT, Operation.POWER),
}
_OF_NORMS = {*_ARITHMETIC, Operation.MEAN, Operation.VARIANCE}
_OF_SCORES = {
    *_ARITHMETIC,
    *(Operation.SOFTMAX, Operation.EXP, Operation.LARGEST, Operation.SUM),
    *(Operation.COMPARE, Operation.CHOOSE, Operation.DROPOUT),
}
# No composite has more ops.
_LONGEST = 48


def composites(dialect: Dialect, ops: Iterable[Op]) -> Iterator[Composite]:
    """Those whose first op is among `ops`."""
    return filter(None, map(_Recogniser(dialect).composite, ops))


class _Recogniser:
    def __init__(self, dialect: Dialect) -> None:
        self.operation = dialect.operation

    def composite(self, op: Op) -> Composite | None:
        operation = self.operation(op)
        if operation in _WHOLE:
            return Composite(_WHOLE[operation], (op,))
        if operation == Operation.TANH_GELU:
            return Composite(Layer.GELU, (op,), Form.TANH)
        if op.family == "attention":
            return Composite(Layer.ATTENTION, (op,), Form.FUSED)
        if op.family == "matmul":
            return self._attention(op)
        if operation == Operation.ROOT:
            return self._norm(op)
        if operation in (Operation.ERF, Operation.TANH, Operation.SIGMOID, Operation.EXP):
            return self._activation(op, operation)
        return None

    def _first(self, ops: Iterable[Op], *operations: Operation) -> Op | None:
        return next((op for op in ops if self.operation(op) in operations), None)

    def _norm(self, root: Op) -> Composite | None:
        """x / sqrt(spread + eps). What the spread is tells which norm."""
        eps = self._first(producers(root), Operation.ADD)
        if eps is None:
            return None
        ops = self._around(root, _OF_NORMS)
        spread = self._first(producers(eps), Operation.VARIANCE, Operation.MEAN)
        if spread is None:
            is_kept = not producers(eps) and any(tensor.elements > 1 for tensor in eps.inputs)
            return Composite(Layer.BATCH_NORM, ops, eps=eps) if is_kept else None
        layer = centred_norm(spread)
        if self.operation(spread) == Operation.MEAN:
            square = self._first(producers(spread), Operation.POWER, Operation.MULTIPLY)
            if square is None:
                return None
            shift = self._first(producers(square), Operation.SUBTRACT)
            if not (shift and self._first(producers(shift), Operation.MEAN)):
                layer = Layer.RMS_NORM
        return Composite(layer, ops, eps=eps)

    def _activation(self, bend: Op, operation: Operation) -> Composite | None:
        """Each is x times a function of x."""
        ops = self._around(bend, _ARITHMETIC)
        after = self._first(readers(bend), Operation.ADD)
        if operation == Operation.EXP:
            quotient = after and self._first(readers(after), Operation.DIVIDE)
            negation = self._first(producers(bend), Operation.NEGATE)
            is_silu = quotient and negation and _share_an_operand(quotient, negation)
            return Composite(Layer.SILU, ops) if is_silu else None
        if operation == Operation.SIGMOID:
            products = (op for op in readers(bend) if self.operation(op) == Operation.MULTIPLY)
            is_silu = any(_share_an_operand(product, bend) for product in products)
            return Composite(Layer.SILU, ops) if is_silu else None
        scale = self._first(producers(bend), Operation.MULTIPLY, Operation.DIVIDE)
        if not (scale and after and self._first(readers(after), Operation.MULTIPLY)):
            return None
        if operation == Operation.ERF:
            return Composite(Layer.GELU, ops)
        cubic = self._first(
            (producer for op in (scale, *producers(scale)) for producer in producers(op)),
            Operation.ADD,
        )
        if cubic is None:
            return None
        ops = tuple(dict.fromkeys((*ops, *self._around(cubic, _ARITHMETIC))))
        return Composite(Layer.GELU, ops, Form.TANH)

    def _attention(self, scores: Op) -> Composite | None:
        """A product of two activations, a softmax, and another product."""
        if not all(t.producer or t.role == "input" for t in map(origin, scores.inputs)):
            return None

        def onward(op: Op) -> list[Op]:
            if op.family == "matmul" and op is not scores:
                return []
            return [
                reader
                for reader in readers(op)
                if _runs_with(reader, scores)
                if reader.family == "matmul" or self.operation(reader) in _OF_SCORES
            ]

        ops = _reached(scores, onward)
        products = sum(op.family == "matmul" for op in ops)
        if products < 2 or not self._first(ops, Operation.SOFTMAX, Operation.EXP):
            return None
        scales = [
            op
            for op in producers(scores)
            if self.operation(op) in (Operation.MULTIPLY, Operation.DIVIDE)
            and len(producers(op)) < 2
        ]
        return Composite(Layer.ATTENTION, (*ops, *scales))

    def _around(self, first: Op, operations: set[Operation]) -> tuple[Op, ...]:
        """The connected ops of its module, and of its function where one function made several."""
        is_one_call = any(op.source == first.source for op in producers(first))

        def near(op: Op) -> list[Op]:
            return [
                other
                for other in (*producers(op), *readers(op))
                if other.scope == first.scope and _runs_with(other, first)
                if self.operation(other) in operations and not self._joins_a_branch(other)
                if other.source == first.source or not is_one_call
            ]

        return _reached(first, near)

    def _joins_a_branch(self, op: Op) -> bool:
        """A residual sum, or a product's bias, lies next to a composite and is no part of it."""
        families = [producer.family for producer in producers(op)]
        is_sum = self.operation(op) == Operation.ADD
        return is_sum and (len(families) > 1 or "matmul" in families)


def centred_norm(spread: Op) -> Layer:
    """Which norm takes this mean or variance, by the axes that remain."""
    whole, left = spread.inputs[0].shape or (), spread.outputs[0].shape or ()
    if len(whole) == len(left) > 1 and left[0] < whole[0]:
        return Layer.BATCH_NORM
    is_grouped = len(left) == 4 and left[2:] == (1, 1) and whole[2] > 1
    return Layer.GROUP_NORM if is_grouped else Layer.LAYER_NORM


def _runs_with(one: Op, other: Op) -> bool:
    return (one.backward, one.recomputed) == (other.backward, other.recomputed)


def _share_an_operand(one: Op, other: Op) -> bool:
    return not {*map(origin, one.inputs)}.isdisjoint(map(origin, other.inputs))


def _reached(first: Op, near: Callable[[Op], list[Op]]) -> tuple[Op, ...]:
    found = [first]
    for op in found:
        if len(found) < _LONGEST:
            found += [other for other in dict.fromkeys(near(op)) if other not in found]
    return tuple(found)
