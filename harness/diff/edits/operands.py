"""A number in place of a tensor, which shows as one operand less and one attribute more."""

from __future__ import annotations

from typing import Sequence

from harness.diff.drafts import Draft, roots
from harness.diff.findings import Kind
from harness.diff.graph import Pairing

_READING = (Kind.REWIRED, Kind.INSERTED)


def follow_numbers(pairing: Pairing, others: Sequence[Draft]) -> None:
    """Join the two findings. The one that says what is read now leads, so that its id holds it."""
    numbers = [draft for draft in roots(others) if draft.attributes]
    for number in numbers:
        readers = set(number.news)
        gains = {_operands_gained(pairing, node) for node in readers}
        rewrites = [draft for draft in roots(others) if draft.kind in _READING]
        if gains == {len(number.attributes)}:
            number.cause = next((each for each in rewrites if readers <= set(each.news)), None)
        elif gains == {-len(number.attributes)}:
            for each in rewrites:
                if each.kind == Kind.REWIRED and set(each.news) <= readers:
                    each.cause = number


def _operands_gained(pairing: Pairing, node: int) -> int | None:
    """By a paired op that loses as many attributes. It is negative the other way round."""
    was, now = pairing.before.ops[pairing.backward[node]], pairing.after.ops[node]
    if not (was and now):
        return None
    gained = len(now.inputs) - len(was.inputs)
    return gained if gained == len(was.attributes) - len(now.attributes) else None
