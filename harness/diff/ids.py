"""Finding ids. Users store them in waivers, so nothing here may change what it gives.

An id is a digest of a finding's kind and its key: op types, attribute values and the like, without
names or places. A risk to results has its places in its id too.

A key holds no words that are shown, so a finding can be reworded freely. The spellings below are
part of the digest. tests/diff/test_ids.py pins every id that the recordings and edits give.
"""

from __future__ import annotations

import hashlib
from typing import Any, Iterable

from harness.diff.findings import Kind
from harness.diff.graph import PlacementField, Relation
from harness.ir.dialect import Change, Resource, Risk
from harness.ir.model import Cadence
from harness.ir.values import Value
from harness.text import common_prefix_length

#: The keys of findings that are the same whatever their ops.
GRAPH_BREAKS, MARKED_RECOMPUTED, SAVED, UNEXPLAINED = "graph breaks", "marked", "saved", "other"

_CADENCES = {
    Cadence.MICRO_BATCH: "every micro batch",
    Cadence.UPDATE: "the weight update",
    Cadence.RAMP: "the ramp",
}
_RELATIONS = {
    Relation.REGION: "moved to another loop or branch",
    Relation.COPY: "with tensors grouped or ordered differently",
}


def finding_id(kind: Kind, key: object) -> str:
    return hashlib.sha256(ascii((kind, key)).encode()).hexdigest()[:8]


def group_id(kind: Kind, key: object, risk: Risk) -> str:
    """Never a released id, which could waive a like rewrite of another risk."""
    return finding_id(kind, (key, risk))


def placed_id(group: str, places: Iterable[str]) -> str:
    """`places` are names from the first program, which stay while it is the baseline."""
    return hashlib.sha256(ascii((group, sorted(set(places)))).encode()).hexdigest()[:8]


def regrouping_key(relation: Relation | Resource) -> str:
    if isinstance(relation, Resource):
        return f"sharing a {relation.value} with other ops than before"
    return _RELATIONS[relation]


def move_key(
    aspect: PlacementField, ends: tuple[Any, ...], steps: Iterable[tuple[Any, Any]]
) -> object:
    """`steps` are the values before and after. `ends` is the one step that all share, if any."""

    def spelt(value: Any) -> str:
        return _CADENCES[value] if aspect == PlacementField.CADENCE else str(value).lower()

    return (aspect, *map(spelt, ends)), sorted({(spelt(old), spelt(new)) for old, new in steps})


def value_key(value: Value) -> str:
    return ascii((value.elements, value.digest, sorted(value.summary.items())))


def call_key(changes: Iterable[tuple[bool, Change]]) -> object:
    """Each change comes with whether it is a call's own, or one that a call overrides."""
    return sorted({"a Call's " * of_call + _change(*change) for of_call, change in changes})


def _change(name: str, old: str | None, new: str | None) -> str:
    def cut(value: str, start: int = 0) -> str:
        end = start + 40
        return "..." * (start > 0) + (value[start:end] or "''") + "..." * (len(value) > end)

    if old is None or new is None:
        return f"{name} = {cut(old or new or '')} {'added' if old is None else 'dropped'}"
    start = 0
    if max(len(old), len(new)) > 40:
        start = max(0, common_prefix_length(old, new) - 20)
    elif old.rpartition("::")[0] == new.rpartition("::")[0]:
        old, new = old.rpartition("::")[2], new.rpartition("::")[2]
    return f"{name} {cut(old, start)} -> {cut(new, start)}"
