"""What ties ops together besides dataflow: calls, loops, shared buffers and seeds, the schedule."""

from __future__ import annotations

from bisect import bisect_left
from typing import Collection, Hashable, Sequence

from harness.diff import ids
from harness.diff.abridging import abridged
from harness.diff.drafts import Draft, Occurrence, Pair, connected, each_alone
from harness.diff.equivalence import known_permutation
from harness.diff.findings import Kind, Severity
from harness.diff.graph import UNPAIRED, Graph, Member, Pairing, Relation
from harness.diff.phrases import phrase, some_ops, tally, type_counts
from harness.ir.dialect import Change, Resource, Risk
from harness.ir.model import Part
from harness.text import plural

_SAME_INLINED = "the ops are the same once inlined"
_REGROUPINGS: dict[Relation | Resource, str] = {
    Relation.REGION: "moved to another loop or branch",
    Relation.COPY: "with tensors grouped or ordered differently",
    **{each: f"sharing a {each} with other ops than before" for each in Resource},
}


def describe_relations(pairing: Pairing) -> list[Draft]:
    outlined = _regrouped(pairing, Relation.CALL)
    in_regions = _regrouped(pairing, Relation.REGION) + _regrouped(pairing, Relation.OWNER)
    moved = list(dict.fromkeys(in_regions))
    # A body holds the ids of one call site only, so they say nothing once the calls differ.
    unreliable = set(outlined)
    drafts = []
    for relation, words in _REGROUPINGS.items():
        kind = Kind.MOVED if relation == Relation.REGION else Kind.REWIRED
        pairs = moved if kind == Kind.MOVED else _regrouped(pairing, relation, unreliable)
        if pairs:
            summary = f"{some_ops(pairing.after, [new for _, new in pairs])} {words}"
            draft = Draft(kind, ids.regrouping_key(relation), summary, connected(pairing, pairs))
            drafts.append(draft.rate(Risk.RESULTS, "the ops may see other values"))
            if relation == Relation.COPY:
                draft.rate(Risk.COST, "the same tensors are sent")
    if outlined:
        counts = [len({name for op in g.program.ops for name in op.calls}) for g in pairing.graphs]
        summary = f"outlining differs for {plural(len(outlined), 'op')}"
        if counts[0] != counts[1]:
            summary += f" ({counts[0]} -> {plural(counts[1], 'called graph')})"
        olds, news = zip(*outlined)
        draft = Draft(Kind.OUTLINING, (), summary, [Occurrence(olds, news)], Severity.MINOR)
        if _may_hide_a_permutation(pairing, outlined):
            draft.rate(Risk.RESULTS, "a transpose of unknown permutation is grouped differently")
        else:
            draft.rate(Risk.COST, _SAME_INLINED)
        drafts.append(draft)
    return drafts if outlined else drafts + _describe_calls(pairing)


def _may_hide_a_permutation(pairing: Pairing, outlined: list[Pair]) -> bool:
    """Only like ops share a graph, so this may be all that a changed permutation shows."""
    return any(
        op.traits.permutes and known_permutation(graph, op) is None
        for graph, nodes in zip(pairing.graphs, zip(*outlined))
        if Part.VALUES in graph.program.missing
        for node in nodes
        if (op := graph.ops[node])
    )


def _describe_calls(pairing: Pairing) -> list[Draft]:
    """What inlining hides, where the calls are otherwise the same, and so is the op."""
    before, after = pairing.graphs
    folded: dict[tuple[tuple[bool, Change], ...], list[Pair]] = {}
    for old, new in pairing.pairs():
        was, now = before.hidden(old), after.hidden(new)
        if was == now or not (was and now):
            continue
        if before.signatures[old] is after.signatures[new] and not pairing.is_loose_view(old):
            levels = [(was[0], now[0]), *zip(was[1], now[1])]
            changes = {
                (level > 0, (name, dict(one).get(name), dict(other).get(name)))
                for level, (one, other) in enumerate(levels)
                for name, _ in one ^ other
            }
            folded.setdefault(
                tuple(sorted(changes, key=lambda each: (not each[0], repr(each)))), []
            ).append((old, new))
    if not folded:
        return []
    every = dict.fromkeys(change for changes in folded for change in changes)
    phrases = list(
        dict.fromkeys("a Call's " * of_call + phrase(change) for of_call, change in every)
    )
    ops = plural(sum(map(len, folded.values())), "op")
    summary = f"{abridged(phrases, 2)}, which leaves {ops} the same once inlined"
    sites = [
        Occurrence([old for old, _ in pairs], [new for _, new in pairs])
        for pairs in folded.values()
    ]
    draft = Draft(Kind.OUTLINING, ids.call_key(every), summary, sites, Severity.MINOR)
    return [draft.rate(Risk.COST, _SAME_INLINED, keeps_id=True)]


def _regrouped(
    pairing: Pairing, relation: Relation | Resource, skipped: Collection[Pair] = ()
) -> list[Pair]:
    """The pairs that do not stay with their group, when groups are paired by their members."""
    olds, news = (_memberships(graph, relation) for graph in pairing.graphs)
    members = sorted({*olds, *(pairing.backward[node] for node in news)} - {UNPAIRED})
    pairs = [(old, new) for old in members if (new := pairing.forward[old]) != UNPAIRED]
    if relation != Relation.CALL:
        pairs = [p for p in pairs if p not in skipped and not pairing.is_loose_view(p[0])]
    unlike = set()
    links: dict[tuple[Hashable, Hashable], list[Pair]] = {}
    for pair in pairs:
        was, now = olds.get(pair[0], ()), news.get(pair[1], ())
        if len(was) != len(now):
            unlike.add(pair)
            continue
        for (_, part, group), (_, new_part, new_group) in zip(was, now):
            links.setdefault((group, new_group), []).append(pair)
            if part != new_part:
                unlike.add(pair)
    # An id that comes or goes, and a trip count that changes, are attributes already.
    strays = unlike if relation in (Relation.CALL, Relation.REGION, Relation.COPY) else set()
    paired_olds, paired_news = set(), set()
    for (old_group, new_group), linked in sorted(links.items(), key=lambda link: -len(link[1])):
        if old_group in paired_olds or new_group in paired_news:
            strays.update(linked)
        else:
            paired_olds.add(old_group)
            paired_news.add(new_group)
    return sorted(strays)


def _memberships(graph: Graph, relation: Relation | Resource) -> dict[int, list[Member]]:
    found: dict[int, list[Member]] = {}
    for member in graph.groups.get(relation, ()):
        found.setdefault(member[0], []).append(member)
    return found


def describe_graph_breaks(pairing: Pairing) -> list[Draft]:
    """The same ops can be compiled in more pieces, and then run slower."""
    was, now = (graph.program.graph_breaks for graph in pairing.graphs)
    if was == now:
        return []
    kind, site = Kind.SPLIT if now > was else Kind.FUSED, Occurrence((), (), "the whole program")
    draft = Draft(kind, ids.GRAPH_BREAKS, f"graph breaks {was} -> {now}", [site])
    return [draft.rate(Risk.COST, "the same ops are compiled in other pieces", keeps_id=True)]


def describe_schedule(pairing: Pairing, op_pairs: Sequence[Pair]) -> list[Draft]:
    """The fewest ops that must have moved: those outside a longest run that keeps its order."""
    before, after = pairing.graphs
    order = [after.ops[new].index for _, new in op_pairs]  # type: ignore[union-attr]
    ends: list[int] = []
    end_positions: list[int] = []
    previous = []
    for position, index in enumerate(order):
        length = bisect_left(ends, index)
        previous.append(end_positions[length - 1] if length else -1)
        ends[length : length + 1], end_positions[length : length + 1] = [index], [position]
    moved = set(range(len(order)))
    position = end_positions[-1] if order else -1
    while position >= 0:
        moved.remove(position)
        position = previous[position]
    if not moved:
        return []
    pairs = [op_pairs[position] for position in sorted(moved)]
    types = tally(type_counts(after, [new for _, new in pairs]), limit=2)
    summary = f"{plural(len(pairs), 'op')} at another point of the schedule: {types}"
    draft = Draft(Kind.SCHEDULE, (), summary, each_alone(pairs), Severity.MINOR)
    if before.program.reordered or after.program.reordered:
        draft.consequences.append("one file does not list its ops in schedule order")
    return [draft.rate(Risk.COST, "only the order differs", keeps_id=True)]
