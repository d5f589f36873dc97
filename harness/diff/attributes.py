"""Attributes that change on paired ops, and the few changes known to be harmless."""

from __future__ import annotations

import math
import re
from itertools import groupby
from typing import Iterable, Optional, Sequence, Tuple

from harness.diff.drafts import Draft, Pair, each_alone, listed, tally, type_counts
from harness.diff.graph import Pairing
from harness.diff.results import MAJOR, MINOR
from harness.ir.model import Op
from harness.text import plural

#: A name, and its value before and after. None where the op does not have it.
Change = Tuple[str, Optional[str], Optional[str]]

#: Where a copy goes is placement, not an attribute.
ROUTING = ("__sourceIpus", "__destIpu")
# These restate the shapes of the op's operands, so they follow when those change.
_SIZES = re.compile(
    r"starts?|ends?|pads|depth|N|C|HxW|(\w*_)?(shape|sizes?)|stop"
    r"|__(batchsize|inputShape|kernelShape|num(In|Out)ChannelsPerGroup)\[\d+\]"
    r"|baseStrides|creator(SpatialK|Strides)"
)
_NOT_SIZES = frozenset({"group_size"})
_AXES = frozenset({"axes", "axis", "dim", "dims"})
_GROUPING = ("__collectiveCommGroup", "__collectiveReplicaGrouping")
_LONGEST_VALUE = 40


def changed_attributes(pairing: Pairing, old: int, new: int) -> list[Change]:
    was, now = pairing.before.facts[old], pairing.after.facts[new]
    changes: list[Change] = []
    if was.attributes is not now.attributes:
        olds, news = dict(was.attributes), dict(now.attributes)
        names = sorted({name for name, _ in olds.items() ^ news.items()})
        changes = [(name, olds.get(name), news.get(name)) for name in names if name not in ROUTING]
    if was.output_indices != now.output_indices:
        changes.append(("outputs", str(list(was.output_indices)), str(list(now.output_indices))))
    elif was.values is not now.values:
        roles = ((one[2], other[2]) for one, other in zip(was.values, now.values))
        changes += [("role", one or None, other or None) for one, other in roles if one != other]
    return changes


def describe_attributes(pairing: Pairing, pairs: Iterable[Pair]) -> tuple[list[Draft], list[Pair]]:
    """The findings, and the ops whose axes were only renumbered for another rank."""
    folded: dict[tuple[str, object], list[tuple[Pair, tuple[Change, ...]]]] = {}
    reranked = []
    for old, new in pairs:
        changes = changed_attributes(pairing, old, new)
        if not changes:
            continue
        was, now = pairing.before.ops[old], pairing.after.ops[new]
        if was and now:
            changes = [change for change in changes if not _follows(change, was, now)]
            renumbered = [change for change in changes if _is_renumbering(change, was, now)]
            if renumbered:
                reranked.append((old, new))
                changes = [change for change in changes if change not in renumbered]
        if pairing.is_loose_view(old):
            continue
        harmless = _harmless(changes, now)
        groups = [(MINOR, group) for group in harmless]
        groups.append((MAJOR, tuple(c for c in changes if not any(c in g for g in harmless))))
        for severity, group in groups:
            if group:
                outline = tuple((name, one is None, other is None) for name, one, other in group)
                folded.setdefault((severity, outline), []).append(((old, new), group))
    return [_draft(pairing, key[0], members) for key, members in folded.items()], reranked


def _follows(change: Change, was: Op, now: Op) -> bool:
    name, old, new = change
    if old is None or new is None:
        return False
    if name == "recomputetype":
        return was.recomputed != now.recomputed
    operands = list(zip(was.inputs, now.inputs))
    if name in ("dtype", "input_dtype"):
        return any(one.dtype != other.dtype for one, other in operands)
    restates = bool(_SIZES.fullmatch(name)) and name not in _NOT_SIZES
    return restates and any(one.elements != other.elements for one, other in operands)


def _is_renumbering(change: Change, was: Op, now: Op) -> bool:
    """Whether the axes name the same elements as before, of an operand with another rank."""
    name, *values = change
    if name not in _AXES or None in values or not (was.inputs and now.inputs):
        return False
    shapes = was.inputs[0].shape or (), now.inputs[0].shape or ()
    if shapes[0] == shapes[1] or not all(shapes):
        return False
    runs = []
    for shape, value in zip(shapes, values):
        axes = {int(axis) % len(shape) for axis in re.findall(r"-?\d+", value or "")}
        marked = [(axis in axes, size) for axis, size in enumerate(shape) if size != 1]
        grouped = groupby(marked, key=lambda item: item[0])
        runs.append([(chosen, math.prod(size for _, size in run)) for chosen, run in grouped])
    return runs[0] == runs[1]


def _harmless(changes: Sequence[Change], op: Op | None) -> list[tuple[Change, ...]]:
    groups: list[tuple[Change, ...]] = []
    for change in changes:
        name, *values = change
        if (name == "recomputetype" and set(values) == {"Checkpoint", "Undefined"}) or (
            name == "group_size" and set(values) == {None, "1"} and op and "Gather" in op.type
        ):
            groups.append((change,))
    renamed = tuple(c for c in changes if c[0] in _GROUPING and None in c)
    if len(renamed) == 2 and (renamed[0][1] is None) != (renamed[1][1] is None):
        group, grouping = (re.findall(r"\d+", one or other or "") for _, one, other in renamed)
        if _is_same_grouping(list(map(int, group)), list(map(int, grouping))):
            groups.append(renamed)
    return groups


def _is_same_grouping(group: list[int], grouping: list[int]) -> bool:
    """A `CommGroup` is [type, size]; a `ReplicaGrouping` is [replicas, stride, size]."""
    if len(group) != 2 or len(grouping) != 3:
        return False
    replicas, stride, size = grouping
    every, consecutive, orthogonal, none = range(4)
    return {
        every: size == replicas,
        consecutive: stride == 1 and size == group[1],
        orthogonal: stride == group[1] and stride * size == replicas,
        none: size == 1,
    }.get(group[0], False)


def _draft(
    pairing: Pairing, severity: str, members: list[tuple[Pair, tuple[Change, ...]]]
) -> Draft:
    pairs = [pair for pair, _ in members]
    variants = sorted({changes for _, changes in members}, key=repr)
    types = type_counts(pairing.after, (new for _, new in pairs))
    if len(types) == 1:
        ((name, count),) = types.items()
        total = pairing.after.base_types[name]
        subject = name if total == 1 else f"{count:,} of {total:,} {name}"
        subject = f"all {total:,} {name}" if count == total > 1 else subject
    else:
        subject = tally(types, limit=2) or plural(len(pairs), "tensor")
    first = members[0][1]
    if severity == MINOR and len(first) == 2:
        gone, come = sorted(first, key=lambda change: change[1] is None)
        summary = f"{gone[0]} renamed {come[0]} on {subject}"
    elif severity == MINOR and first[0][0] == "recomputetype":
        summary = (
            f"recomputetype goes between Checkpoint and Undefined on {plural(len(pairs), 'op')}"
        )
        variants = [(("recomputetype", "Checkpoint", "Undefined"),)]
    else:
        summary = f"{listed(list(map(phrase, first)), 3)} on {subject}"
    draft = Draft("attribute changed", variants, summary, each_alone(pairs), severity)
    draft.subjects = frozenset(name for name, _, _ in first)
    if severity == MAJOR:
        others = [listed(list(map(phrase, changes)), 3) for changes in variants if changes != first]
        if others:
            draft.consequences.append(f"on some, other values: {listed(others, 1)}")
        # An op that now runs at another cadence costs more or less for that reason.
        was, now = pairing.before.facts, pairing.after.facts
        steady = [(old, new) for old, new in pairs if was[old].cadence == now[new].cadence]
        draft.price((old for old, _ in steady), (new for _, new in steady))
    return draft


def phrase(change: Change) -> str:
    name, old, new = change
    if old is None:
        return f"{name} = {_short(new or '')} added"
    if new is None:
        return f"{name} = {_short(old)} dropped"
    start = 0
    if max(len(old), len(new)) > _LONGEST_VALUE:
        common = next(
            (i for i, (a, b) in enumerate(zip(old, new)) if a != b), min(len(old), len(new))
        )
        start = max(0, common - _LONGEST_VALUE // 2)
    elif old.rpartition("::")[0] == new.rpartition("::")[0]:
        old, new = old.rpartition("::")[2], new.rpartition("::")[2]
    return f"{name} {_short(old, start)} -> {_short(new, start)}"


def _short(value: str, start: int = 0) -> str:
    end = start + _LONGEST_VALUE
    return "..." * (start > 0) + (value[start:end] or "''") + "..." * (len(value) > end)
