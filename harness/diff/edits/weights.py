"""Weights that are now trained or tied, or no longer; and biases that come or go."""

from __future__ import annotations

from collections import Counter
from typing import Collection, Iterator, Sequence

from harness.diff.drafts import Draft, Occurrence, roots
from harness.diff.edits.attribution import OWN_CHANGES, Candidate, always, edited, of_places
from harness.diff.edits.gradients import Gradients
from harness.diff.edits.sides import Item, Side
from harness.diff.findings import Kind
from harness.diff.module_map import enclosing
from harness.diff.phrases import fold_scopes
from harness.ir import Op, Tensor
from harness.ir.dialect import Risk
from harness.ir.flow import VIEWS_AND_CASTS, origin, producers, users
from harness.ir.model import Pass
from harness.ir.traits import PRODUCTS, Updates
from harness.text import plural

_OF_ONE_OP = (Kind.REPLACED, Kind.REWIRED, Kind.INSERTED, Kind.REMOVED)


def training(before: Side, after: Side, drafts: Sequence[Draft]) -> Iterator[Candidate]:
    """Where this only restates edits to the updates themselves, those `drafts` say it instead."""
    for side in (before, after):
        own, others, gradients = side.trained, side.other.trained, Gradients(side)
        if own is None or others is None:
            weights = gradients.lost()
        else:
            names, kept = {weight.name for weight in others}, set(others)
            pairs = ((w, side.same_source(w)) for w in own if w.name not in names)
            weights = [weight for weight, same in pairs if same and same not in kept]
        if not weights:
            continue
        items = gradients.ops_for(weights)
        if not any(weight.trained for weight in weights) and items.isdisjoint(side.unpaired):
            continue  # No update came or went. One only reads other operands.
        for weight in weights:
            # An op that gives several gradients at once now gives others.
            readers = users(weight, VIEWS_AND_CASTS)
            items.update(op for op in readers if len(op.outputs) > 1 and not side.is_forward(op))
            counterpart = side.same_source(weight)
            others_readers = counterpart.consumers if counterpart else ()
            items.update(op for op in others_readers if op.family in ("view", "optimizer"))
        if edits := _edits_to_updates(side, weights, items, drafts):
            # Such an edit's id stands for its op, and so for the weight that the op updates.
            for edit, its_weights in edits.items():
                edit.consequences.append(f"with it, {_training(side, its_weights)}")
            continue
        key, reason = ("trained", side.is_after), "other weights are updated"
        place, says = fold_scopes(_shortest_names(side, weights)), _training(side, weights)
        cause = Candidate(
            key, place, always(says), reason, items, {Kind.VALUE_CHANGED}, is_certain=True
        )
        if side.dialect.decomposes:
            cause.nearby = _feeding_modules(side, items)
        # Its id then stands for these weights alone, even where no op differs.
        nodes = [side.graph.made[weight][0] for weight in weights]
        cause.site = Occurrence([], nodes) if side.is_after else Occurrence(nodes, [])
        yield cause


def _training(side: Side, weights: Collection[Tensor]) -> str:
    places = _shortest_names(side, weights)
    count = f" ({plural(len(weights), 'weight')})" * (len(weights) > len(places))
    return of_places(f"is {side.when} trained", f"are {side.when} trained")(places) + count


def _feeding_modules(side: Side, gradients: set[Item]) -> set[Op]:
    """The ops of the modules whose results these ops read, back to a product or a residual sum.

    A compiler chooses anew which of their values to save, once other gradients are wanted.
    """
    found = {op for op in gradients if isinstance(op, Op)}
    waiting = list(found)
    for op in waiting:
        for producer in producers(op):
            if producer not in found and producer.family not in PRODUCTS:
                found.add(producer)
                if not (producer.traits.sums and producers(producer)[1:]):
                    waiting.append(producer)
    scopes = {op.scope for op in found if not side.runs_in(op, Pass.BACKWARD) or op in gradients}
    return {op for s in (side, side.other) for scope in scopes for op in s.scopes.get(scope, ())}


def _edits_to_updates(
    side: Side, weights: Sequence[Tensor], training: set[Item], drafts: Sequence[Draft]
) -> dict[Draft, list[Tensor]]:
    """The weights, by the finding that replaces their update, or gives it another operand.

    Empty unless every weight has one. `training` is what only trains them.
    """
    edits: dict[Item, Draft] = {}
    for draft in roots(drafts):
        for site in draft.sites if draft.kind in _OF_ONE_OP and draft.risk == Risk.RESULTS else ():
            items = {item for _, item in edited(side, site)}
            if len(items) <= 2 and (draft.kind == Kind.REWIRED or not items <= training):
                nodes = site.news if side.is_after else site.olds
                edits.update((side.items[node], draft) for node in nodes)
    found: dict[Draft, list[Tensor]] = {}
    for weight in weights:
        updates = (
            op for op in users(weight, VIEWS_AND_CASTS) if op.traits.updates == Updates.WEIGHT
        )
        edit = next((edits[op] for op in updates if op in edits), None)
        if edit is None:
            return {}
        found.setdefault(edit, []).append(weight)
    return found


def tying(before: Side, after: Side) -> Iterator[Candidate]:
    for side in (after, before):
        apart, together = Gradients(side), Gradients(side.other)
        for own, shared in _untied(side).items():
            pair = [own, *filter(None, [side.other.same_source(shared)])]
            items = apart.ops_for(pair) | together.ops_for([shared]) | {shared}
            items.update(pair, *(users(weight, VIEWS_AND_CASTS) for weight in pair))
            name, first = _name(side, own), _name(side.other, shared)
            says = always(f"{first} and {name} are {side.other.when} tied: {name} is {side.state}")
            reason = "tied weights share their values and their updates"
            key = "untied", side.is_after, name
            yield Candidate(key, name, says, reason, items, OWN_CHANGES, is_certain=True)


def biases(before: Side, after: Side) -> Iterator[Candidate]:
    for side in (before, after):
        gradients = Gradients(side)
        for weight in _weights(side):
            if len(weight.shape or ()) != 1 or side.same_source(weight):
                continue
            ops = side.forward_readers(weight)
            if not all(len(op.inputs) > 2 or op.traits.sums for op in ops):
                continue
            if _goes_with_its_layer(side, weight):
                continue
            items = gradients.ops_for([weight])
            items.update([weight], ops)
            for op in ops:
                if op.family == "matmul" and op not in side.partner:
                    stand_ins = side.other.scopes.get(op.scope, ())
                    items.update(each for each in stand_ins if each.family == op.family)
            says = of_places(f"is {side.state}", f"are {side.state}")
            key, reason = ("bias", side.is_after), "the model has other weights"
            yield Candidate(key, _name(side, weight), says, reason, items, OWN_CHANGES)


def _goes_with_its_layer(side: Side, bias: Tensor) -> bool:
    """Whether its module has other weights, and the other program lacks them all."""
    module = _name(side, bias).rpartition(".")[0]
    weights = [each for each in _weights(side) if _name(side, each).rpartition(".")[0] == module]
    return len(weights) > 1 and not any(map(side.same_source, weights))


def _name(side: Side, weight: Tensor) -> str:
    return side.dialect.plain_name(weight.name).replace("/", ".")


def _weights(side: Side) -> Collection[Tensor]:
    return side.trained or [tensor for tensor in side.sources.values() if tensor.role == "weight"]


def _untied(side: Side) -> dict[Tensor, Tensor]:
    """Each weight of this program alone, with the other program's weight that does its work too."""
    aliases = {name: weight for weight in side.other.sources.values() for name in weight.also}
    found = {}
    for own in side.sources.values():
        if own.name in side.other.sources:
            continue
        if own.name in aliases:
            found[own] = aliases[own.name]
        elif len(own.shape or ()) > 1 and own.role != "input" and not side.same_source(own):
            found.update((own, shared) for shared in _shared_in_its_place(side, own))
    return {own: its for own, its in found.items() if not side.dialect.has_generated_name(own)}


def _shared_in_its_place(side: Side, weight: Tensor) -> Iterator[Tensor]:
    """What the weight's readers read in the other program, if that has lost them here."""
    for op in side.forward_readers(weight):
        partner = side.partner_op(op)
        for own, other in zip(op.inputs, partner.inputs if partner else ()):
            shared = origin(other)
            kept = None if shared.producer else side.sources.get(shared.name)
            if origin(own) is not weight or kept is None or shared.shape != weight.shape:
                continue
            if len(side.forward_readers(kept)) < len(side.other.forward_readers(shared)):
                yield shared


def _shortest_names(side: Side, weights: Collection[Tensor]) -> list[str]:
    """A module stands for its weights, where it has several and they are all among these."""

    def paths(weight: Tensor) -> list[str]:
        return enclosing(_name(side, weight).replace(".", "/"))

    totals, chosen = (
        Counter(path for weight in group for path in paths(weight))
        for group in (_weights(side), weights)
    )
    whole = {path for path, count in chosen.items() if count == totals[path] > 1}
    return sorted({next((p for p in paths(w) if p in whole), paths(w)[-1]) for w in weights})
