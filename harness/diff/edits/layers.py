"""A norm, an activation or attention that is now another, or has another eps."""

from __future__ import annotations

from typing import Iterator, Sequence

from harness.diff.drafts import Draft, roots
from harness.diff.edits.attribution import OTHER_NUMBERS, OWN_CHANGES, Candidate, at_places
from harness.diff.edits.gradients import Gradients
from harness.diff.edits.sides import Item, Side, edited_modules
from harness.diff.findings import Kind
from harness.diff.graph import Pairing
from harness.ir import Op
from harness.ir.composites import (
    INTERCHANGEABLE,
    Composite,
    Form,
    Layer,
    centred_norm,
    composites,
)
from harness.ir.dtypes import item_size
from harness.ir.flow import origin, producers, readers
from harness.ir.operations import Operation
from harness.text import listed

_REASON = "another formula is computed"


def exchanges(before: Side, after: Side) -> Iterator[Candidate]:
    """Composites that took another's place, and batch norms that are folded or unfolded."""
    sides = Gradients(before), Gradients(after)
    gone: list[Composite] = []
    come: list[Composite] = []
    for scopes in edited_modules(before, after):
        olds, news = map(_changed, (before, after), scopes)
        for layers in INTERCHANGEABLE:
            was, now = ([f for f in side if f.layer in layers] for side in (olds, news))
            if len(was) == len(now):
                for old, new in zip(was, now):
                    yield from _exchange(sides, old, new)
            else:
                gone, come = gone + was, come + now
    # One that moved to another module still reads the same activation.
    by_operand: dict[tuple[frozenset[Layer], Op | None], Composite] = {
        (_rivals(new), op): new for new in come for op in _operands(new)
    }
    matched = set()
    for old in gone:
        found = (by_operand.get((_rivals(old), before.partner_op(op))) for op in _operands(old))
        if counterpart := next(filter(None, found), None):
            matched |= {old, counterpart}
            yield from _exchange(sides, old, counterpart)
    for side, alone in zip(sides, (gone, come)):
        for composite in alone:
            if composite.layer == Layer.BATCH_NORM and composite not in matched:
                yield from _folding(side, composite)


def _rivals(composite: Composite) -> frozenset[Layer]:
    return next(layers for layers in INTERCHANGEABLE if composite.layer in layers)


def _operands(composite: Composite) -> list[Op]:
    return [each for op in composite.ops for each in producers(op) if each not in composite.ops]


def _changed(side: Side, scope: str) -> list[Composite]:
    """Without those that the other program has at the same op."""

    def is_kept(own: Composite) -> bool:
        partner = side.partner_op(own.ops[0])
        others = composites(side.other.dialect, filter(None, [partner]))
        return any((other.layer, other.form) == (own.layer, own.form) for other in others)

    ops = filter(side.is_forward, side.scopes.get(scope, ()))
    return [composite for composite in composites(side.dialect, ops) if not is_kept(composite)]


def _items(gradients: Gradients, composite: Composite) -> set[Item]:
    """With the training of the weights that only it has, such as a norm's bias."""
    side = gradients.side
    read = (origin(tensor) for op in composite.ops for tensor in op.inputs)
    own = [tensor for tensor in read if tensor.producer is None and not side.same_source(tensor)]
    own = [tensor for tensor in own if not (tensor.value or side.dialect.is_constant(tensor))]
    items = side.with_helpers(side.with_gradients(composite.ops))
    return items | gradients.ops_for(own)


def _exchange(sides: Sequence[Gradients], old: Composite, new: Composite) -> Iterator[Candidate]:
    if old.layer != new.layer:
        if len(old.ops) == 1 == len(new.ops):
            return  # The ops' own types say as much.
        words = f"{old.layer} became {new.layer}"
    elif old.form == new.form:
        return
    elif Form.FUSED in (old.form, new.form):
        words = f"{old.layer} is {'now' if new.form else 'no longer'} fused"
    else:
        words = f"{old.layer} is {'now' if new.form else 'no longer'} the {Form.TANH} form"
    if eps := _eps_change(sides[0].side, old, new):
        words += f", and its eps {eps[0]} -> {eps[1]}"
    key = old.layer, old.form, new.layer, new.form, eps
    items = _items(sides[0], old) | _items(sides[1], new)
    yield Candidate(key, new.ops[0].scope, at_places(words), _REASON, items, OTHER_NUMBERS)


def _folding(gradients: Gradients, norm: Composite) -> Iterator[Candidate]:
    """Folded, it leaves only a bias on the convolution before it."""
    product = next((op for op in _operands(norm) if op.family == "convolution"), None)
    if product is None:
        return
    side = gradients.side
    items = _items(gradients, norm)
    folded = side.partner_op(product)
    biases: list[Item] = [*(folded.inputs[2:] if folded else ())]
    for op in readers(folded) if folded else ():
        if op not in side.other.partner and len(producers(op)) == 1 < len(op.inputs):
            biases += [op, op.inputs[1]]
    items.update([product], biases)
    may_be_folded = bool(biases) and _reads_only_statistics(norm)
    if not may_be_folded and len(norm.ops) == 1:
        return  # The op's own type says as much.
    # A convolution that had a bias already looks the same with its norm folded or dropped.
    may_be_dropped = not may_be_folded or len(product.inputs) > 2
    states = [f"{side.other.when} folded"] * may_be_folded + [side.state] * may_be_dropped
    words = f"batch norm is {', or is '.join(states)}"
    key = Layer.BATCH_NORM, side.is_after, may_be_folded, may_be_dropped
    yield Candidate(key, norm.ops[0].scope, at_places(words), _REASON, items, OWN_CHANGES)


def _reads_only_statistics(norm: Composite) -> bool:
    """As in inference. In training it computes them, and cannot be folded."""
    return not producers(norm.eps) if norm.eps else len(norm.ops[0].outputs) == 1


def epsilons(before: Side, after: Side) -> Iterator[Candidate]:
    """Of a norm in small ops, where it is only a number that some sum adds."""
    ops = (op for op in after.program.ops if after.dialect.operation(op) == Operation.ROOT)
    for new in composites(after.dialect, ops):
        root = after.partner_op(new.ops[0]) if new.eps else None
        for old in composites(before.dialect, filter(None, [root])):
            if old.eps and new.eps and (eps := _eps_change(before, old, new)):
                items: set[Item] = {old.eps, new.eps, *(t for t in new.eps.inputs if t.value)}
                says = at_places(f"{new.layer}'s eps {eps[0]} -> {eps[1]}")
                reason = "the norm divides by another number"
                yield Candidate(("eps", new.layer, eps), new.eps.scope, says, reason, items)


def follow_groups(pairing: Pairing, after: Side, others: Sequence[Draft]) -> None:
    """Names the change of shape that is a norm's number of groups, and lists the rest under it."""
    for cause in (draft for draft in roots(others) if draft.kind == Kind.SHAPE_CHANGED):
        ops = [op for node in cause.news if (op := after.graph.ops[node])]
        steps = {(op.scope, op.source): step for op in ops if (step := _regrouping(after, op))}
        if not steps or any((op.scope, op.source) not in steps for op in ops):
            continue
        says = at_places(f"{Layer.GROUP_NORM}'s groups {listed(sorted(set(steps.values())))}")
        # It keeps its id, which stands for the groups, and so for all that restates them.
        cause.summary, cause.overrides_risk = (
            f"{says([s for s, _ in steps])} ({cause.summary})",
            True,
        )
        for draft in roots(others):
            own = [graph.ops[node] for graph, node in draft.nodes(pairing)]
            is_inside = own and all(op and (op.scope, op.source) in steps for op in own)
            if is_inside and all(_restates(draft, op) for op in own if op):
                draft.cause = cause


def _regrouping(after: Side, op: Op) -> str:
    old = after.partner_op(op)
    if not (old and old.inputs and op.inputs) or after.dialect.operation(op) != Operation.VARIANCE:
        return ""
    was, now = ((each.outputs[0].shape or ())[1:2] for each in (old, op))
    is_grouped = Layer.GROUP_NORM in map(centred_norm, (old, op))
    return f"{was[0]} -> {now[0]}" if is_grouped and was and now and was != now else ""


def _restates(draft: Draft, op: Op) -> bool:
    """The groups are made by reshapes, and the gradient divides by their size."""
    if draft.kind == Kind.VIEWS:
        return not op.traits.permutes
    return draft.kind == Kind.ATTRIBUTE_CHANGED and bool(op.backward) and not op.recomputed


def _eps_change(before: Side, old: Composite, new: Composite) -> tuple[str, str] | None:
    was, now = _eps(before, old.eps), _eps(before.other, new.eps)
    return (was, now) if was and now and was != now else None


def _eps(side: Side, op: Op | None) -> str:
    """To the digits that its author typed, as it may have been rounded."""
    if op is None:
        return ""
    for tensor in op.inputs:
        if tensor.value and tensor.value.uniform is not None:
            return f"{tensor.value.uniform:.{3 if item_size(tensor.dtype) == 2 else 6}g}"
    return next((f"{number:.6g}" for number in side.dialect.literals(op)), "")
