"""Layers that are now checkpointed, or no longer: they run again for their gradients."""

from __future__ import annotations

from collections import Counter
from typing import Iterator

from harness.diff.edits.attribution import OWN_CHANGES, Candidate, of_places
from harness.diff.edits.sides import Side
from harness.diff.findings import Kind
from harness.diff.module_map import enclosing, is_within
from harness.ir.dialect import Risk
from harness.ir.traits import PRODUCTS

_REASON = "the same values are kept, or computed again"


def recomputation(before: Side, after: Side) -> Iterator[Candidate]:
    """A compiler repeats small ops by its own choice, and products only where it is told to."""
    for side, kind in ((before, Kind.NO_LONGER_RECOMPUTED), (after, Kind.NOW_RECOMPUTED)):
        scopes = _repeating(side) - _repeating(side.other)
        for layer in _layers(side, scopes & side.other.scopes.keys()):
            ops = [op for each in (before, after) for op in each.within(layer)]
            says = of_places(f"is {side.when} checkpointed", f"are {side.when} checkpointed")
            repeats = [op for op in ops if op.recomputed]
            cause = Candidate((kind,), layer, says, _REASON, repeats, OWN_CHANGES, kind, Risk.COST)
            # Masks and positions are made once for all layers, and made again for each.
            shared = (op for each in (before, after) for op in each.weightless)
            cause.around = [*ops, *shared]
            cause.is_certain = True
            yield cause


def _repeating(side: Side) -> set[str]:
    return {op.scope for op in side.program.of_family(*PRODUCTS) if op.recomputed}


def _layers(side: Side, scopes: set[str]) -> list[str]:
    """For each scope, the outermost numbered module that mostly repeats, or else their common one.

    A layer's last product is not repeated, as no gradient needs its result.
    """
    if not any(scopes):
        return []
    large = {op.scope for op in side.program.of_family(*PRODUCTS)}
    totals, chosen = (Counter(m for s in group for m in enclosing(s)) for group in (large, scopes))
    layers: dict[str, None] = {}
    for scope in sorted(scopes):
        modules = [m for m in enclosing(scope) if 2 * chosen[m] >= totals[m]]
        numbered = [module for module in modules if module[-1:].isdigit()]
        common = [m for m in modules if chosen[m] == chosen[modules[0]] and totals[m] > 1]
        layers[(numbered[:1] or common[-1:] or [scope])[0]] = None
    return [a for a in layers if not any(a != b and is_within(a, b) for b in layers)]
