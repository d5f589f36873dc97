"""Shows that an op reads the same values in both programs, by value numbering.

Paired ops are taken to give the same values, since whatever differs on them is a finding of its
own. An unpaired op gives a known value when it repeats another op's work, or hands its operand on.
Copies and stashes change nothing, and views only the order of elements. What cannot be shown in
this way counts as different.
"""

from __future__ import annotations

import re
from functools import cached_property
from typing import Hashable, Iterable, NamedTuple, Tuple

from harness.diff.element_order import (
    Order,
    Shape,
    alignment,
    evident_permutation,
    permuted,
    squeezed,
)
from harness.diff.graph import COMPUTE, SOURCE, TRANSPORT, UNPAIRED, VIEW, Graph, Pairing
from harness.diff.rewrites import OperandChange, Rewrite
from harness.diff.shapes import is_resized
from harness.ir import Op, Tensor
from harness.ir.dialect import AttributeRole, Dialect, FunctionCall
from harness.ir.operations import Operation

#: A number for the op or source that made it, which of its outputs it is, and the order.
Value = Tuple[int, int, Order]

# Ops of these families are neither random nor stateful, so two alike give one value.
_PURE = frozenset({"matmul", "convolution", "softmax", "activation", "gather", "slice", "cast"})
# These give their axes meanings that broadcasting does not describe.
_POSITIONAL = frozenset({"convolution", "attention", "norm", "gather", "control"})


class Mismatches(NamedTuple):
    """The operands of paired ops that come from the same op as before, by other views."""

    #: Those whose elements are known to arrive in another order.
    reordered: list[OperandChange]
    unknown: list[OperandChange]


class _Numbering:
    def __init__(self, graph: Graph, partners: list[int]) -> None:
        self.graph, self.partners = graph, partners
        self.numbers = [UNPAIRED] * len(graph)
        #: For the nodes that hand a value on.
        self.handed: dict[int, Value] = {}
        #: For the results of ops that a checkpoint wraps in one program only.
        self.results: dict[Tensor, Value] = {}
        #: For each transpose, its permutation, if that is known.
        self.permutations = {
            node: known_permutation(graph, op)
            for node in graph.passthroughs
            if (op := graph.ops[node]) and op.traits.permutes
        }

    def value(self, node: int, output: int) -> Value:
        if self.results and (result := self.results.get(self.graph.tensor(node, output))):
            return result
        return self.handed.get(node) or (self.numbers[node], output, ())


class Equivalence:
    def __init__(self, pairing: Pairing) -> None:
        self.pairing = pairing
        self._numbers: dict[Hashable, int] = {}
        self._read_alike: dict[Hashable, bool] = {}

    def keeps(self, change: OperandChange) -> bool:
        """Whether the operand holds the same elements, in the same order."""
        if not (change.old and change.new):
            return False
        old, new = self._numberings
        return old.value(*change.old) == new.value(*change.new)

    def is_neutral(self, rewrite: Rewrite) -> bool:
        """Whether every op that stays reads what it did, and no result comes or goes."""
        if not all(
            self.keeps(change) and self.reads_alike(*change[:2]) for change in rewrite.slots
        ):
            return False
        for own, other, nodes in zip(
            self._numberings, self._numberings[::-1], (rewrite.removed, rewrite.added)
        ):
            ends = [node for node in nodes if not own.graph.readers[node]]
            results = {(own.handed.get(node) or (own.numbers[node],))[0] for node in ends}
            if results and not results <= set(other.numbers):
                return False
        return True

    def are_no_ops(self, graph: Graph, nodes: Iterable[int]) -> bool:
        """Whether all these ops only give back an operand."""
        handed = self._numberings[graph is self.pairing.after].handed
        return all(node in handed for node in nodes)

    def reads_alike(self, old: int, new: int) -> bool:
        """Whether operands that changed only their shapes still meet element for element."""
        was, now = self.pairing.before.ops[old], self.pairing.after.ops[new]
        if was is None or now is None or self.pairing.before.roles[old] != COMPUTE:
            return True
        shapes = [t.shape for t in was.inputs], [t.shape for t in now.inputs]
        if shapes[0] == shapes[1]:
            return True
        # Every layer asks the same, and ops with equal attributes share them.
        key = was.type, id(was.attributes), id(now.attributes), *map(tuple, shapes)
        if key not in self._read_alike:
            self._read_alike[key] = _read_alike(self.pairing.after.program.dialect, was, now)
        return self._read_alike[key]

    @cached_property
    def mismatches(self) -> Mismatches:
        before, after = self.pairing.graphs
        forward, (olds, news) = self.pairing.forward, self._numberings
        found = Mismatches([], [])
        for old, new in enumerate(forward):
            if new == UNPAIRED or (before.roles[old] >= VIEW and before.readers[old]):
                continue
            for was, now in zip(before.inputs[old], after.inputs[new]):
                if was[0] != now[0] or not (was[1] in olds.handed or now[1] in news.handed):
                    continue
                one, other = olds.value(was[1], was[2]), news.value(now[1], now[2])
                if before.roles[old] == VIEW:
                    one, other = olds.value(old, 0), news.value(new, 0)
                is_kept = one == other
                if is_kept and self.reads_alike(old, new):
                    continue
                origin, output = before.origin(*was[1:])
                source = after.origin(*now[1:])
                # Another size is a finding of its own, and leaves no orders to compare.
                tensors = before.tensor(origin, output), after.tensor(*source)
                if (forward[origin], output) == source and not is_resized(*tensors):
                    is_elementwise = after.signatures[new].traits.commutative
                    is_known = is_elementwise if is_kept else one[:2] == other[:2]
                    change = OperandChange(old, new, was[0], was[1:], now[1:])
                    (found.reordered if is_known else found.unknown).append(change)
        return found

    @cached_property
    def _numberings(self) -> tuple[_Numbering, _Numbering]:
        pairing = self.pairing
        old = _Numbering(pairing.before, pairing.forward)
        new = _Numbering(pairing.after, pairing.backward)
        unpaired = [
            side.graph.signatures[node]
            for side in (old, new)
            for node, partner in enumerate(side.partners)
            if partner == UNPAIRED and side.graph.roles[node] == COMPUTE
        ]
        # Looking an op up costs most here, and only the like of an unpaired op need be.
        kinds = {signature.kind for signature in unpaired}
        if any(signature.recomputed for signature in unpaired):
            kinds |= {signature.kind for signature in new.graph.signatures}
        self._number(new, old, kinds)
        self._number(old, new, kinds)
        return old, new

    def _number(self, own: _Numbering, other: _Numbering, kinds: set[int]) -> None:
        graph, dialect = own.graph, own.graph.program.dialect
        is_after = graph is self.pairing.after
        for node, (op, role, partner) in enumerate(zip(graph.ops, graph.roles, own.partners)):
            if op and role >= VIEW:
                _, producer, output = graph.inputs[node][0]
                value = own.value(producer, output)
                if role != TRANSPORT and op.traits.permutes:
                    value = self._transposed(value, op, own, other, node)
                own.handed[node] = value
            elif partner != UNPAIRED and not is_after:
                own.numbers[node] = other.numbers[partner]
            elif op and partner == UNPAIRED and (given := _given_back(dialect, op)) is not None:
                own.handed[node] = own.value(*graph.inputs[node][given][1:])
            else:
                # Numbers from the table are negative, so a node's own is free.
                number = node if is_after else len(other.graph) + node
                if role == SOURCE and graph.sources[node].value:
                    number = self._source_number(graph, node, number)
                elif op and graph.signatures[node].kind in kinds:
                    number = self._op_number(own, node, op, number)
                own.numbers[node] = number
                if op and partner == UNPAIRED and (call := dialect.call(op)):
                    self._number_results(own, call, number)

    def _number_results(self, own: _Numbering, call: FunctionCall, fresh: int) -> None:
        operands = [own.value(*own.graph.made[tensor]) for tensor in call.operands]
        number = self._numbers.setdefault((call.work, *operands), fresh)
        own.results.update((tensor, (number, at, ())) for at, tensor in call.results)

    def _source_number(self, graph: Graph, node: int, fresh: int) -> int:
        tensor = graph.sources[node]
        assert tensor.value
        contents = tensor.value.elements, tensor.value.digest
        return self._numbers.setdefault((contents, squeezed(tensor.shape), tensor.dtype), fresh)

    def _op_number(self, own: _Numbering, node: int, op: Op, fresh: int) -> int:
        signature = own.graph.signatures[node]
        operands = [
            (own.value(producer, output), own.graph.tensor(producer, output).shape)
            for _, producer, output in own.graph.inputs[node]
        ]
        exact = [(name, op.attributes[name]) for name in sorted(op.exact)]
        work = signature.kind, op.traits.overload, signature.significant, *exact, *operands
        number = self._numbers.setdefault((work, op.input_indices), fresh)
        is_pure = op.recomputed or op.family in _PURE or op.traits.commutative
        is_pure |= own.graph.program.dialect.operation(op) not in (None, Operation.DROPOUT)
        return number if is_pure or number in self._recomputed else fresh

    @cached_property
    def _recomputed(self) -> set[int]:
        signatures = self.pairing.after.signatures
        return {node for node, signature in enumerate(signatures) if signature.recomputed}

    def _transposed(
        self, value: Value, op: Op, own: _Numbering, other: _Numbering, node: int
    ) -> Value:
        partner = own.partners[node]
        counterpart = other.graph.ops[partner] if partner != UNPAIRED else None
        old, new = (partner, node) if own.graph is self.pairing.after else (node, partner)
        shape, permutation = op.inputs[0].shape or (), own.permutations[node]
        if counterpart is None or other.graph.roles[partner] < VIEW:
            step: Hashable = own.graph, node
        elif permutation is None or other.permutations.get(partner) is None:
            step, permutation = (new, squeezed(shape), squeezed(op.outputs[0].shape)), None
        elif _is_edited(op, counterpart) and not self.pairing.is_loose_view(old):
            step, permutation = new, None  # Its attributes are a finding already.
        if permutation is not None:
            order = permuted(value[2], shape, permutation)
            if order is not None:
                return value[0], value[1], order
            step = shape, permutation
        return self._numbers.setdefault((value, step), -2 - len(self._numbers)), 0, ()


def known_permutation(graph: Graph, op: Op) -> Shape | None:
    given = graph.program.dialect.permutation(op)
    if given is None:
        return evident_permutation(op.inputs[0].shape, op.outputs[0].shape)
    return tuple(given)


def _is_edited(one: Op, other: Op) -> bool:
    shared = one.attributes.keys() & other.attributes.keys()
    differs = any(one.attributes[name] != other.attributes[name] for name in shared)
    return differs and one.inputs[0].shape == other.inputs[0].shape


def _given_back(dialect: Dialect, op: Op) -> int | None:
    if op.traits.broadcasts and op.inputs and op.inputs[0].elements == op.outputs[0].elements:
        return 0
    return dialect.unchanged_operand(op)


def _read_alike(dialect: Dialect, was: Op, now: Op) -> bool:
    pairs = list(zip(was.inputs, now.inputs))
    if all(one.shape == other.shape for one, other in pairs):
        return True
    if any(one.elements != other.elements for one, other in pairs):
        return True  # That is a finding of its own.
    return _alignment(dialect, was) == _alignment(dialect, now)


def _alignment(dialect: Dialect, op: Op) -> object:
    shapes = [tensor.shape or () for tensor in op.inputs]
    if op.family == "matmul" and len(shapes) > 1 and min(map(len, shapes[-2:])) > 1:
        *rest, left, right = shapes
        rest = [(*shape[:-1], 1, *shape[-1:]) for shape in rest]
        return alignment([*rest, (*left, 1), (*right[:-2], 1, *right[-2:])], frozenset({-2}))
    axes = [
        int(axis)
        for name, value in op.attributes.items()
        if dialect.attribute_role(name) == AttributeRole.AXES
        for axis in re.findall(r"-?\d+", str(value))
    ]
    if op.family in _POSITIONAL and not (axes and len(shapes) == 1):
        return shapes
    rank = len(shapes[0])
    return alignment(shapes, frozenset(axis - rank if axis >= 0 else axis for axis in axes))
