"""Findings for attributes that change on paired ops."""

from __future__ import annotations

import math
import re
from itertools import groupby
from typing import Iterable, Tuple

from harness.diff.abridging import abridged
from harness.diff.drafts import Draft, Pair, each_alone
from harness.diff.findings import Kind, Severity
from harness.diff.graph import UNPAIRED, Pairing
from harness.diff.phrases import phrase, tally, type_counts
from harness.diff.signatures import as_text
from harness.ir.dialect import AttributeRole, Change, Risk
from harness.ir.model import Op
from harness.text import plural

_Member = Tuple[Pair, Tuple[Change, ...]]
_CHEAP = (AttributeRole.STASH_DEPTH, AttributeRole.RECOMPUTATION, AttributeRole.TUNING)


def describe_attributes(pairing: Pairing, unlike: list[Pair]) -> tuple[list[Draft], list[Pair]]:
    """The findings, and the ops whose axes were only renumbered for another rank."""
    exact = _exact_changes(pairing)
    changed, reranked = _changes(pairing, sorted({*unlike, *exact}), exact)
    # The first release saw only what the IR's text says, and did not tell calls apart.
    written = {
        pair: [c for c in own if c not in exact.get(pair, ())] for pair, own in changed.items()
    }
    released = {}
    for (severity, symmetric, _), members in _fold(pairing, written, by_call=False).items():
        whole = _draft(pairing, severity, symmetric, members).as_released()
        released.update({(pair, change[0]): whole for pair, group in members for change in group})
    drafts = []
    for (severity, symmetric, _), members in _fold(pairing, changed, by_call=True).items():
        draft = _draft(pairing, severity, symmetric, members)
        known = [released.get((pair, change[0])) for pair, group in members for change in group]
        draft.released = tuple(dict.fromkeys(each for found in known for each in found or ()))
        draft.is_new = None in known
        draft.summary = _changed_call(pairing, members) + draft.summary
        drafts.append(draft)
    return drafts, reranked


def _changed_call(pairing: Pairing, members: list[_Member]) -> str:
    """A summary's opening, if all these ops come from one call of the author's that has changed."""
    ops = ((pairing.before.ops[old], pairing.after.ops[new]) for (old, new), _ in members)
    (was, now), *others = {
        (old.source, new.source) if old and new else ("", "") for old, new in ops
    }
    return f"{was} became {now}: " if was and now and was != now and not others else ""


def _exact_changes(pairing: Pairing) -> dict[Pair, list[Change]]:
    """In the attributes that both captures knew better than the IR's text."""
    found = {}
    for new, now in enumerate(pairing.after.ops):
        if now and now.exact and (old := pairing.backward[new]) != UNPAIRED:
            was = pairing.before.ops[old]
            names = sorted(was.exact & now.exact) if was else ()
            texts = ([as_text(op.attributes[name]) for op in (was, now) if op] for name in names)
            if changes := [(name, a, b) for name, (a, b) in zip(names, texts) if a != b]:
                found[old, new] = changes
    return found  # type: ignore[return-value]


def _written_changes(pairing: Pairing, old: int, new: int) -> list[Change]:
    was, now = pairing.before.signatures[old], pairing.after.signatures[new]
    changes: list[Change] = []
    if was.attributes is not now.attributes:
        olds, news = dict(was.attributes), dict(now.attributes)
        names = sorted({name for name, _ in olds.items() ^ news.items()})
        # Where a copy goes is placement, not an attribute.
        names = [name for name in names if name not in (was.traits.route or ())]
        changes = [(name, olds.get(name), news.get(name)) for name in names]
    if was.output_indices != now.output_indices:
        changes.append(("outputs", str(list(was.output_indices)), str(list(now.output_indices))))
    elif was.values is not now.values:
        roles = ((one.role, other.role) for one, other in zip(was.values, now.values))
        changes += [("role", one or None, other or None) for one, other in roles if one != other]
    return changes


def _changes(
    pairing: Pairing, pairs: Iterable[Pair], exact: dict[Pair, list[Change]]
) -> tuple[dict[Pair, list[Change]], list[Pair]]:
    """Each pair's own changes, and the pairs whose axes were only renumbered."""
    role = pairing.after.program.dialect.attribute_role
    found, reranked = {}, []
    for old, new in pairs:
        was, now = pairing.before.ops[old], pairing.after.ops[new]
        known = was.exact & now.exact if was and now else ()
        changes = [c for c in _written_changes(pairing, old, new) if c[0] not in known]
        if (old, new) in exact:
            changes = sorted(changes + exact[old, new], key=lambda change: change[0])
        if changes and was and now:
            changes = [c for c in changes if not _follows(role(c[0]), c, was, now)]
            axes = (change for change in changes if role(change[0]) == AttributeRole.AXES)
            if renumbered := [change for change in axes if _is_renumbering(change, was, now)]:
                reranked.append((old, new))
                changes = [change for change in changes if change not in renumbered]
        if changes and not pairing.is_loose_view(old):
            found[old, new] = changes
    return found, reranked


def _fold(
    pairing: Pairing, changed: dict[Pair, list[Change]], *, by_call: bool
) -> dict[tuple[Severity, bool, object], list[_Member]]:
    """By severity, symmetry and the attributes that change, and optionally the author's call."""
    folded: dict[tuple[Severity, bool, object], list[_Member]] = {}
    for pair, changes in changed.items():
        op = pairing.after.ops[pair[1]]
        harmless = list(pairing.after.program.dialect.harmless(changes, op)) if op else []
        rest = tuple(c for c in changes if not any(c in group.changes for group in harmless))
        groups = [(Severity.MINOR, *group) for group in harmless] + [(Severity.MAJOR, rest, False)]
        for severity, group, symmetric in groups:
            if group:
                outline = [(name, one is None, other is None) for name, one, other in group]
                key = *outline, op.source if op and by_call else ""
                folded.setdefault((severity, symmetric, key), []).append((pair, group))
    return folded


def _follows(role: AttributeRole | None, change: Change, was: Op, now: Op) -> bool:
    """Whether the attribute only restates something else about the op that has changed."""
    if None in change:
        return False
    if role == AttributeRole.RECOMPUTATION:
        return was.recomputed != now.recomputed
    operands = list(zip(was.inputs, now.inputs))
    if role == AttributeRole.DTYPE:
        return any(one.dtype != other.dtype for one, other in operands)
    restates = role == AttributeRole.SHAPE
    return restates and any(one.elements != other.elements for one, other in operands)


def _is_renumbering(change: Change, was: Op, now: Op) -> bool:
    """Whether the axes name the same elements as before, of an operand with another rank."""
    values = change[1:]
    if None in values or not (was.inputs and now.inputs):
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


def _is_tuning(pairing: Pairing, change: Change) -> bool:
    is_checkpoint = change[0] == "role" and "checkpoint" in change[1:]
    return is_checkpoint or pairing.after.program.dialect.attribute_role(change[0]) in _CHEAP


def _draft(pairing: Pairing, severity: Severity, symmetric: bool, members: list[_Member]) -> Draft:
    pairs = [pair for pair, _ in members]
    variants = sorted({changes for _, changes in members}, key=repr)
    first = members[0][1]
    alike = [new for (_, new), changes in members if changes == first or severity == Severity.MINOR]
    types = type_counts(pairing.after, alike)
    if len(types) == 1:
        ((name, count),) = types.items()
        total = pairing.after.base_types[name]
        subject = name if total == 1 else f"{count:,} of {total:,} {name}"
        subject = f"all {total:,} {name}" if count == total > 1 else subject
    else:
        subject = tally(types, limit=2) or plural(len(alike), "tensor")
    if severity == Severity.MINOR and len(first) == 2:
        gone, come = sorted(first, key=lambda change: change[1] is None)
        summary = f"{gone[0]} renamed {come[0]} on {subject}"
    elif symmetric:
        name, (one, other) = first[0][0], sorted(map(str, first[0][1:]))
        summary = f"{name} goes between {one} and {other} on {plural(len(pairs), 'op')}"
        variants = [((name, one, other),)]
    else:
        summary = f"{abridged(list(map(phrase, first)), 3)} on {subject}"
    draft = Draft(Kind.ATTRIBUTE_CHANGED, variants, summary, each_alone(pairs), severity)
    draft.attributes = frozenset(name for name, _, _ in first)
    if severity == Severity.MINOR:
        draft.rate(Risk.NONE, "both spellings mean the same", keeps_id=True)
    else:
        draft.reason = "the op may compute something else"
        if all(_is_tuning(pairing, change) for changes in variants for change in changes):
            draft.rate(Risk.COST, "it only says how the work is done")
        others = [
            abridged(list(map(phrase, changes)), 3) for changes in variants if changes != first
        ]
        if others:
            draft.other_values = (
                f"on {len(pairs) - len(alike):,} more, other values: {abridged(others, 1)}"
            )
            draft.consequences.append(draft.other_values)
        # An op that now runs at another cadence costs more or less for that reason.
        was, now = pairing.before.signatures, pairing.after.signatures
        steady = [(old, new) for old, new in pairs if was[old].cadence == now[new].cadence]
        draft.charge((old for old, _ in steady), (new for _, new in steady))
    return draft
