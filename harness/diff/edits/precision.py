"""A module that now computes in another dtype, by casts that come or go around it."""

from __future__ import annotations

from typing import Iterator

from harness.diff.edits.attribution import OTHER_NUMBERS, Candidate, of_places
from harness.diff.edits.sides import Item, Side
from harness.diff.findings import Kind
from harness.diff.module_map import enclosing, is_within
from harness.ir import Op
from harness.ir.dtypes import plain_dtype
from harness.ir.events import EventKind
from harness.ir.flow import VIEWS_AND_CASTS, views_and_casts
from harness.ir.model import Part

_CARRYING = ("view", "cast", "slice", "copy", "stash", "restore")


def casts(before: Side, after: Side) -> Iterator[Candidate]:
    if not any(op.family == "cast" for side in (before, after) for op in side.unpaired):
        return
    # Another dtype in the weights or the inputs themselves is a finding that names them.
    sources = (tensor for tensor in after.sources.values() if not tensor.value)
    if any((same := after.same_source(new)) and same.dtype != new.dtype for new in sources):
        return
    dtypes: dict[Op, str | None] = {}
    for op in filter(after.is_forward, after.program.ops):
        old = after.partner_op(op)
        if old and old.outputs and op.outputs and op.family not in _CARRYING:
            was, now = old.outputs[0].dtype, op.outputs[0].dtype
            if was and now and was != now:
                dtypes[op] = plain_dtype(now)
            elif op.family in ("matmul", "convolution", "attention"):
                dtypes[op] = None
    for (scope, dtype), ops in _modules(dtypes).items():
        items: set[Item] = set()
        for side in (before, after):
            own = [op if side is after else after.partner_op(op) for op in ops]
            items |= _with_casts(side, side.with_gradients(list(filter(None, own))))
            items.update(op for op in side.within(scope) if op.family in VIEWS_AND_CASTS)
        says = of_places(f"now computes in {dtype}", f"now compute in {dtype}")
        reason = "values are rounded otherwise"
        key, kind = ("precision", dtype), Kind.DTYPE_CHANGED
        yield Candidate(
            key, scope, says, reason, items, OTHER_NUMBERS, kind, events=_events(before, after)
        )


def _events(before: Side, after: Side) -> set[EventKind]:
    """The kinds of which every event that differs comes with the change of precision."""
    if any(Part.EVENTS in side.program.missing for side in (before, after)):
        return set()
    kinds: dict[EventKind, list[bool]] = {}
    for side in (before, after):
        known = {event.reason for event in side.other.program.events}
        for event in side.program.events:
            if event.reason not in known:
                kinds.setdefault(event.kind, []).append(side.dialect.is_of_precision(event))
    return {kind for kind, follow in kinds.items() if all(follow)}


def _modules(dtypes: dict[Op, str | None]) -> dict[tuple[str, str], list[Op]]:
    """The changed ops, by the smallest modules that hold them and no product that is as it was."""
    mixed = {scope for op, dtype in dtypes.items() if not dtype for scope in enclosing(op.scope)}
    largest: dict[tuple[str, str], list[Op]] = {}
    for op, dtype in dtypes.items():
        if dtype:
            scope = next((s for s in enclosing(op.scope) if s not in mixed), op.scope)
            largest.setdefault((scope, dtype), []).append(op)
    found = {}
    for (_, dtype), ops in largest.items():
        common = (s for s in enclosing(ops[0].scope) if all(is_within(op.scope, s) for op in ops))
        found[list(common)[-1], dtype] = ops
    return found


def _with_casts(side: Side, items: set[Item]) -> set[Item]:
    """The ops that stay, and the views and casts on the way to and from them."""
    ops = [op for op in items if isinstance(op, Op) and op in side.partner]
    ops = [op for op in ops if not side.rewired(op)]
    return {*ops, *(each for op in ops for each in views_and_casts(op))}
