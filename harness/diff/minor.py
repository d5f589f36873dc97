"""Changes that leave the work as it was: in-place variants, views and ranks."""

from __future__ import annotations

from typing import Sequence

from harness.diff.drafts import Draft, Occurrence, Pair, each_alone
from harness.diff.findings import Kind, Severity
from harness.diff.graph import Pairing
from harness.diff.phrases import tally, type_counts
from harness.diff.rewrites import Rewrite
from harness.text import plural


def describe_variants(pairing: Pairing, pairs: Sequence[Pair]) -> list[Draft]:
    """Paired ops share a base type, so what is left is an in-place suffix or an overload."""
    in_place: list[Pair] = []
    overloads: list[Pair] = []
    for old, new in pairs:
        one, other = pairing.before.signatures[old], pairing.after.signatures[new]
        if one.type != other.type:
            (in_place if one.traits.overload == other.traits.overload else overloads).append(
                (old, new)
            )
    drafts = []
    if in_place:
        types = tally(type_counts(pairing.after, [new for _, new in in_place]), limit=3)
        summary = f"in-place variant differs on {types}"
        drafts.append(Draft(Kind.IN_PLACE, (), summary, each_alone(in_place), Severity.MINOR))
    folded: dict[tuple[str, str], list[Pair]] = {}
    for old, new in overloads:
        types_ = pairing.before.signatures[old].type, pairing.after.signatures[new].type
        folded.setdefault(types_, []).append((old, new))
    for (was, now), alike in folded.items():
        drafts.append(
            Draft(Kind.REPLACED, (was, now), f"{was} replaced by {now}", each_alone(alike))
        )
    return drafts


def describe_views(pairing: Pairing, views: Rewrite, altered: Sequence[Pair]) -> list[Draft]:
    """`altered` are the paired views that differ in a way that no other finding covers."""
    before, after = pairing.before, pairing.after
    olds = [*views.removed, *(old for old, _ in altered), *(slot.reader for slot in views.slots)]
    news = [*views.added, *(new for _, new in altered), *(slot.new_reader for slot in views.slots)]
    if not (olds or news):
        return []
    places: dict[int, tuple[list[int], list[int]]] = {}
    for side, (graph, nodes) in enumerate(((before, olds), (after, news))):
        for node in dict.fromkeys(nodes):
            origin = graph.origin(node, 0)[0]
            partner = origin if side else pairing.forward[origin]
            places.setdefault(partner if partner >= 0 else ~origin, ([], []))[side].append(node)
    parts = []
    for graph, nodes, verb in (
        (after, views.added, "added"),
        (before, views.removed, Kind.REMOVED),
    ):
        if nodes:
            parts.append(f"{tally(type_counts(graph, nodes), limit=3, ones=True)} {verb}")
    if not parts and altered:
        parts.append(f"{tally(type_counts(after, [new for _, new in altered]), ones=True)} altered")
    if not parts:
        parts.append(f"{plural(len(views.slots), 'operand')} read through other views")
    sites = [Occurrence(*nodes) for nodes in places.values()]
    return [Draft(Kind.VIEWS, (), f"views only: {'; '.join(parts)}", sites, Severity.MINOR)]


def describe_ranks(pairing: Pairing, pairs: Sequence[Pair]) -> list[Draft]:
    if not pairs:
        return []
    directions = set()
    for old, new in pairs:
        was, now = (
            max(len(t.shape or ()) for t in (*graph.outputs[node], *(op.inputs if op else ())))
            for graph, node in ((pairing.before, old), (pairing.after, new))
            for op in [graph.ops[node]]
        )
        if was != now:
            directions.add("a lower" if now < was else "a higher")
    rank = directions.pop() if len(directions) == 1 else "another"
    types = type_counts(pairing.after, [new for _, new in pairs])
    subject = tally(types, limit=3) or plural(len(pairs), "tensor")
    summary = f"the same elements at {rank} rank in {subject}"
    return [Draft(Kind.RANK, (), summary, each_alone(pairs), Severity.MINOR)]
