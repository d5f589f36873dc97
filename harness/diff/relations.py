"""What ties ops together besides dataflow: calls, loops, shared buffers and seeds, the schedule."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from itertools import repeat
from typing import Hashable, Sequence

from harness.diff.attributes import Change, phrase
from harness.diff.drafts import (
    Draft,
    Pair,
    Site,
    connected,
    each_alone,
    listed,
    some_ops,
    tally,
    type_counts,
)
from harness.diff.graph import UNPAIRED, Pairing
from harness.diff.results import MINOR
from harness.text import plural

_CHANGES = {
    "region": ("moved", "moved to another loop or branch"),
    "owner": ("moved", "moved to another loop or branch"),
    "copy": ("rewired", "with tensors grouped or ordered differently"),
    "remote buffer": ("rewired", "sharing a remote buffer with other ops than before"),
    "random seed": ("rewired", "sharing a random seed with other ops than before"),
    "host stream": ("rewired", "sharing a host stream with other ops than before"),
}


def describe_relations(pairing: Pairing) -> list[Draft]:
    drafts = []
    outlined = _regrouped(pairing, "outlining")
    # A body holds the ids of one call site only, so they say nothing once the calls differ.
    unreliable = set(outlined)
    folded: dict[tuple[str, str], dict[Pair, None]] = {}
    for relation, change in _CHANGES.items():
        for pair in _regrouped(pairing, relation, unreliable if change[0] == "rewired" else set()):
            folded.setdefault(change, {})[pair] = None
    for (kind, words), pairs in folded.items():
        subject = some_ops(pairing.after, [new for _, new in pairs])
        drafts.append(Draft(kind, words, f"{subject} {words}", connected(pairing, list(pairs))))
    if outlined:
        counts = [len({name for op in g.program.ops for name in op.calls}) for g in pairing.graphs]
        summary = f"outlining differs for {plural(len(outlined), 'op')}"
        if counts[0] != counts[1]:
            summary += f" ({counts[0]} -> {plural(counts[1], 'called graph')})"
        olds, news = zip(*outlined)
        drafts.append(Draft("outlining", (), summary, [Site(olds, news)], MINOR))
    return drafts if outlined else drafts + _describe_calls(pairing)


def _describe_calls(pairing: Pairing) -> list[Draft]:
    """What inlining hides, where the calls are otherwise the same, and so is the op."""
    before, after = pairing.graphs
    folded: dict[tuple[Change, ...], list[Pair]] = {}
    for old, new in pairing.pairs():
        was, now = before.hidden(old), after.hidden(new)
        if was == now or not (was and now):
            continue
        if before.facts[old] is after.facts[new] and not pairing.is_loose_view(old):
            levels = [("", was[0], now[0]), *zip(repeat("a Call's "), was[1], now[1])]
            changes = {
                (owner + name, dict(one).get(name), dict(other).get(name))
                for owner, one, other in levels
                for name, _ in one ^ other
            }
            folded.setdefault(tuple(sorted(changes, key=repr)), []).append((old, new))
    if not folded:
        return []
    phrases = list(dict.fromkeys(phrase(change) for changes in folded for change in changes))
    ops = plural(sum(map(len, folded.values())), "op")
    summary = f"{listed(phrases, 2)}, which leaves {ops} the same once inlined"
    sites = [
        Site([old for old, _ in pairs], [new for _, new in pairs]) for pairs in folded.values()
    ]
    return [Draft("outlining", sorted(phrases), summary, sites, MINOR)]


def _regrouped(pairing: Pairing, relation: str, skipped: set[Pair] | None = None) -> list[Pair]:
    """The pairs that do not stay with their group, when groups are paired by their members."""
    memberships: list[dict[int, list[tuple[Hashable, Hashable]]]] = [{}, {}]
    for graph, membership in zip(pairing.graphs, memberships):
        for node, part, group in graph.groups.get(relation, ()):
            membership.setdefault(node, []).append((part, group))
    olds, news = memberships
    members = sorted({*olds, *(pairing.backward[node] for node in news)} - {UNPAIRED})
    strays: dict[Pair, None] = {}
    links = []
    for old in members:
        pair = (old, pairing.forward[old])
        if pair[1] == UNPAIRED or (skipped and pair in skipped):
            continue
        if relation != "outlining" and pairing.is_loose_view(old):
            continue
        was, now = olds.get(old, ()), news.get(pair[1], ())
        is_alike = len(was) == len(now)
        for (part, group), (new_part, new_group) in zip(was, now) if is_alike else ():
            links.append((pair, group, new_group))
            is_alike &= part == new_part
        # An id that comes or goes, and a trip count that changes, are attributes already.
        if not is_alike and relation in ("outlining", "region", "copy"):
            strays[pair] = None
    images: dict[Hashable, Hashable] = {}
    taken = set()
    for (old_group, new_group), _ in Counter([link[1:] for link in links]).most_common():
        if old_group not in images and new_group not in taken:
            images[old_group] = new_group
            taken.add(new_group)
    strays.update((pair, None) for pair, old, new in links if images.get(old, images) != new)
    return sorted(strays)


def describe_graph_breaks(pairing: Pairing) -> list[Draft]:
    """The same ops can be compiled in more pieces, and then run slower."""
    was, now = (graph.program.graph_breaks for graph in pairing.graphs)
    if was == now:
        return []
    kind, site = "split" if now > was else "fused", Site((), (), "the whole program")
    return [Draft(kind, "graph breaks", f"graph breaks {was} -> {now}", [site])]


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
    draft = Draft("schedule", (), summary, each_alone(pairs), MINOR)
    if before.program.reordered or after.program.reordered:
        draft.consequences.append("one file does not list its ops in schedule order")
    return [draft]
