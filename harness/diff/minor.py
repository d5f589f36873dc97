"""Changes of form: in-place variants, views and ranks. Most leave the work as it was."""

from __future__ import annotations

from typing import Sequence

from harness.diff.drafts import Draft, Occurrence, Pair, each_alone, roots
from harness.diff.equivalence import Equivalence
from harness.diff.findings import Kind, Severity
from harness.diff.graph import Pairing
from harness.diff.phrases import fold_scopes, node_type, place_name, tally, type_counts, value_name
from harness.diff.rewrites import Rewrite
from harness.ir.dialect import Risk
from harness.text import plural, size

_SHOWN = "every op reads the same elements in the same order"
_NOT_SHOWN = "the elements may arrive in another order"


def describe_variants(pairing: Pairing, pairs: Sequence[Pair]) -> list[Draft]:
    """Paired ops share a base type, so what is left is an in-place suffix or an overload."""
    in_place: list[Pair] = []
    overloads: dict[tuple[str, str], list[Pair]] = {}
    for old, new in pairs:
        one, other = pairing.before.signatures[old], pairing.after.signatures[new]
        if one.traits.overload != other.traits.overload:
            overloads.setdefault((one.type, other.type), []).append((old, new))
        elif one.type != other.type:
            in_place.append((old, new))
    drafts = []
    if in_place:
        types = tally(type_counts(pairing.after, [new for _, new in in_place]), limit=3)
        summary = f"in-place variant differs on {types}"
        draft = Draft(Kind.IN_PLACE, (), summary, each_alone(in_place), Severity.MINOR)
        drafts.append(draft.rate(Risk.COST, "only the use of memory differs", keeps_id=True))
    for types_, alike in overloads.items():
        drafts.append(Draft(Kind.REPLACED, types_, " replaced by ".join(types_), each_alone(alike)))
    return drafts


def describe_views(
    equivalence: Equivalence, views: Rewrite, altered: Sequence[Pair]
) -> list[Draft]:
    """`altered` are the paired views that differ in a way that no other finding covers."""
    pairing = equivalence.pairing
    before, after = pairing.graphs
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
    for graph, nodes, verb in ((after, views.added, "added"), (before, views.removed, "removed")):
        if nodes:
            parts.append(f"{tally(type_counts(graph, nodes), limit=3, ones=True)} {verb}")
    if not parts and altered:
        parts.append(f"{tally(type_counts(after, [new for _, new in altered]), ones=True)} altered")
    if not parts:
        parts.append(f"{plural(len(views.slots), 'operand')} read through other views")
    sites = [Occurrence(*nodes) for nodes in places.values()]
    draft = Draft(Kind.VIEWS, (), f"views only: {'; '.join(parts)}", sites, Severity.MINOR)
    ends = [(g, n) for g, nodes in ((before, views.removed), (after, views.added)) for n in nodes]
    if equivalence.mismatches.unknown or any(
        graph.signatures[node].traits.permutes and not graph.readers[node] for graph, node in ends
    ):
        return [draft.rate(Risk.RESULTS, _NOT_SHOWN)]
    return [draft.rate(Risk.NONE, _SHOWN)]


def describe_copies(pairing: Pairing, views: Rewrite, others: Sequence[Draft]) -> list[Draft]:
    """Among the views that come or go, those that write all their elements anew."""
    olds, news = (
        [node for node in nodes if (op := graph.ops[node]) and op.copies]
        for graph, nodes in zip(pairing.graphs, (views.removed, views.added))
    )
    was, now = (
        sum(g.outputs[n][0].bytes for n in nodes) for g, nodes in zip(pairing.graphs, (olds, news))
    )
    if was == now:
        return []
    kind, graph, nodes = Kind.NOW_COPIED, pairing.after, news
    if now < was:
        kind, graph, nodes = Kind.NO_LONGER_COPIED, pairing.before, olds
    names = fold_scopes(value_name(graph, node) for node in nodes)
    summary = (
        f"{names} is {kind} by {tally(type_counts(graph, nodes))} ({size(abs(now - was))} a step)"
    )
    sites = [Occurrence((), [n]) if now > was else Occurrence([n], ()) for n in nodes]
    draft = Draft(
        kind, ("in memory", sorted(type_counts(graph, nodes))), summary, sites, is_new=True
    )
    # Views that now give other elements have a finding, which has taken them all.
    draft.cause = next((other.cause for other in others if other.kind == Kind.VIEWS), None)
    _take_views(draft, others)
    return [draft.rate(Risk.COST, "the same elements are written again")]


def _take_views(cause: Draft, others: Sequence[Draft]) -> None:
    for other in roots(others):
        if other.kind == Kind.VIEWS:
            other.cause = cause


def describe_reordering(equivalence: Equivalence, others: Sequence[Draft]) -> list[Draft]:
    """Operands whose views now give other elements, where no major finding says so already."""
    before, after = equivalence.pairing.graphs
    told = {
        node
        for draft in others
        if draft.severity == Severity.MAJOR and draft.risk == Risk.RESULTS
        for site in draft.sites
        for node in site.news
    }
    changes = [c for c in equivalence.mismatches.reordered if c.new_reader not in told]
    if not changes:
        return []
    sites = []
    for change in changes:
        assert change.old and change.new
        routes = before.route(change.old[0]), after.route(change.new[0])
        named = [(after, node) for node in routes[1] if after.signatures[node].traits.permutes]
        named += [(before, node) for node in routes[0] if before.signatures[node].traits.permutes]
        where = place_name(*named[0]) if named else place_name(after, change.new_reader)
        sites.append(
            Occurrence([change.reader, *routes[0]], [change.new_reader, *routes[1]], where)
        )
    first = changes[0]
    assert first.new
    reader, value = node_type(after, first.new_reader), value_name(after, *first.new)
    summary = (
        f"{reader} now reads the elements of {value} in another order, through {sites[0].where}"
    )
    draft = Draft(Kind.REWIRED, ("order", reader, first.port), summary, sites, is_new=True)
    _take_views(draft, others)
    return [draft.rate(Risk.RESULTS, "a permutation or a broadcast differs")]


def describe_ranks(equivalence: Equivalence, pairs: Sequence[Pair]) -> list[Draft]:
    pairing = equivalence.pairing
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
    draft = Draft(Kind.RANK, (), summary, each_alone(pairs), Severity.MINOR)
    if all(equivalence.reads_alike(*pair) for pair in pairs):
        return [draft.rate(Risk.NONE, _SHOWN)]
    return [draft.rate(Risk.RESULTS, "other elements may meet")]
