"""A module of another class, one that calls other functions, or one without its residual."""

from __future__ import annotations

from typing import Iterator

from harness.diff.edits.attribution import (
    OTHER_NUMBERS,
    OWN_CHANGES,
    Candidate,
    at_places,
    of_places,
)
from harness.diff.edits.sides import Item, Side, edited_modules
from harness.ir import Op
from harness.ir.flow import depends_on, origin, producers
from harness.ir.traits import PRODUCTS
from harness.text import listed

_REASON = "other ops are computed"
# More than these are a rewrite, which its ops describe as well.
_FEW_CALLS = 3


def classes(before: Side, after: Side) -> Iterator[Candidate]:
    """Only of modules that hold no others: a larger one can change in many ways at once."""
    sides = before, after
    parents = {s.rpartition("/")[0] for side in sides for s in side.program.modules if s}
    for scopes in edited_modules(before, after):
        old, new = (side.program.modules.get(scope) for side, scope in zip(sides, scopes))
        if old and new and old != new and parents.isdisjoint(scopes):
            owns = ((side, side.scopes.get(scope, ())) for side, scope in zip(sides, scopes))
            items = [item for side, ops in owns for item in side.with_helpers(ops)]
            says = at_places(f"{old} became {new}")
            yield Candidate(("class", old, new), scopes[1], says, _REASON, items, OTHER_NUMBERS)


def residuals(before: Side, after: Side) -> Iterator[Candidate]:
    for side in (before, after):
        sums = [op for op in side.unpaired if op.traits.sums]
        for op in sums:
            if side.is_forward(op) and _is_residual(op) and side.partner.keys() >= {*producers(op)}:
                # The matcher may have given its partner to another sum.
                others = _residuals_in(side.other, side.same_module(op.scope))
                if _residuals_in(side, op.scope) <= others:
                    continue
                size = op.outputs[0].elements
                gradients = (s for s in sums if s.backward or not side.is_forward(s))
                items = [op, *(each for each in gradients if each.outputs[0].elements == size)]
                says = at_places(f"a residual connection is {side.state}")
                key = "residual", side.is_after
                yield Candidate(key, op.scope, says, _REASON, items, OWN_CHANGES)


def _residuals_in(side: Side, scope: str) -> int:
    sums = (op for op in side.scopes.get(scope, ()) if op.traits.sums and side.is_forward(op))
    return sum(map(_is_residual, sums))


def _is_residual(op: Op) -> bool:
    """x + f(x), where f has weights."""
    if len(op.inputs) != 2 or op.inputs[0].shape != op.inputs[1].shape or len(producers(op)) < 2:
        return False
    skip, branch = sorted(
        map(origin, op.inputs), key=lambda t: t.producer.index if t.producer else -1
    )
    ops = [branch.producer] if branch.producer else []
    for each in ops:
        if each.family in PRODUCTS:
            return depends_on(branch, skip)
        if skip.producer:
            ops += [p for p in producers(each) if p.index > skip.producer.index and p not in ops]
    return False


def calls(before: Side, after: Side) -> Iterator[Candidate]:
    """By the function that each op came from."""
    sides = before, after
    for scopes in edited_modules(before, after):
        ops = [
            [op for op in side.scopes.get(scope, ()) if side.is_forward(op) and op.source]
            for side, scope in zip(sides, scopes)
        ]
        known = [{op.source for op in own} for own in ops]
        changed = [
            [op for op in own if op.source not in others and op.traits.family != "view"]
            for own, others in zip(ops, known[::-1])
        ]
        changed = [
            own or _exchanged(side, forward, len(others))
            for side, forward, own, others in zip(sides, ops, changed, changed[::-1])
        ]
        gone, come = (sorted({op.source for op in own}) for own in changed)
        are_known = all(side.program.modules for side in sides)
        if not are_known or not 0 < len(gone + come) <= _FEW_CALLS:
            continue
        # A compiler can give a stock module's class at one time, and its function at another.
        owns = [side.program.modules.get(scope) for side, scope in zip(sides, scopes)]
        is_class = [any(c.partition("(")[0] in owns for c in names) for names in (gone, come)]
        if gone and come and is_class[0] != is_class[1]:
            continue
        if all(op in side.partner for side, own in zip(sides, changed) for op in own):
            continue
        items: set[Item] = set()
        for side, own in zip(sides, changed):
            items |= side.with_helpers(side.with_gradients(own))
        what = (
            f"{listed(come)} in place of {listed(gone)}" if gone and come else listed(gone + come)
        )
        when = "now" if come else "no longer"
        says = of_places(f"{when} calls {what}", f"{when} call {what}")
        yield Candidate(("calls", *gone, "", *come), scopes[1], says, _REASON, items, OTHER_NUMBERS)


def _exchanged(side: Side, ops: list[Op], count: int) -> list[Op]:
    """The `count` unpaired ops of one function that the module also calls elsewhere, or none."""
    unpaired = [op for op in ops if op not in side.partner and op.traits.family != "view"]
    return unpaired if len(unpaired) == count and len({op.source for op in unpaired}) == 1 else []
