"""Finds which findings only follow from another, so that they are listed under it."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache, partial
from typing import Callable, Sequence

from harness.diff.drafts import Draft, Occurrence, roots
from harness.diff.findings import COPYING, STASHING, Kind, Severity
from harness.diff.graph import COMPUTE, SOURCE, UNPAIRED, VIEW, Graph, Pairing, PlacementField
from harness.diff.phrases import compute_readers
from harness.diff.placement import join_moves
from harness.diff.subgraphs import Subgraph, passthrough_counts
from harness.ir.dialect import AttributeRole
from harness.ir.traits import Seeding


def find_causes(pairing: Pairing, drafts: list[Draft]) -> list[Draft]:
    """The same findings, with `cause` set on those that follow, and related moves joined."""
    major = [draft for draft in drafts if draft.severity == Severity.MAJOR]
    if pairing.after.program.dialect.decomposes:
        _follow_composites(pairing, major)
        _follow_random_ops(pairing, major)
        return drafts
    moves, cause = _follow_moves(pairing, major)
    return [draft for draft in drafts if draft not in moves] + cause


def _follow_composites(pairing: Pairing, drafts: Sequence[Draft]) -> None:
    """Lists under a changed composite the findings that lie wholly on ops among its edits."""
    composites = {
        node: (draft, place)
        for draft in drafts
        for place, site in enumerate(draft.sites)
        for node in site.around
    }
    for draft in drafts if composites else ():
        if any(site.around or not site.news for site in draft.sites):
            continue
        nodes = [node for node in draft.news if pairing.after.roles[node] != VIEW] or draft.news
        if all(node in composites for node in nodes):
            places = dict.fromkeys(composites[node] for node in nodes)
            ((cause, count),) = Counter(composite for composite, _ in places).most_common(1)
            # What all the layers share does not explain an attribute of one.
            if draft.kind != Kind.ATTRIBUTE_CHANGED or count > 1 or len(cause.sites) == 1:
                draft.cause = cause


def _follow_random_ops(pairing: Pairing, drafts: Sequence[Draft]) -> None:
    """A random op that comes or goes changes the count of seeds, and the others' indices."""
    was, now = (
        sum(op.traits.seeding == Seeding.TAKES_ONE for op in g.program.ops) for g in pairing.graphs
    )
    if was == now:
        return
    seedings = {
        draft: {op.traits.seeding for graph, n in draft.nodes(pairing) if (op := graph.ops[n])}
        for draft in roots(drafts)
    }
    followers = [draft for draft, its in seedings.items() if its and None not in its]
    followers = [draft for draft in followers if not any(s.around for s in draft.sites)]
    causes = [d for d, its in seedings.items() if Seeding.TAKES_ONE in its and d not in followers]
    for draft in followers if causes else ():
        draft.cause = causes[0]


def _follow_moves(pairing: Pairing, drafts: Sequence[Draft]) -> tuple[list[Draft], list[Draft]]:
    """Lists copies, stashes and renumbered stages under the moves that cause them.

    Returns those moves, and the one finding that they become.

    A value that now travels further serves every IPU on its way, so its cost cannot be split.
    """
    moves = [draft for draft in drafts if draft.aspect]
    if not moves:
        return [], []
    transports = [draft for draft in drafts if _is_transport(pairing, draft)]
    moves = [draft for draft in moves if draft not in transports]
    between_ipus = [draft for draft in moves if draft.aspect == PlacementField.IPU]
    moved = {node for draft in moves for node in draft.news}
    users = lru_cache(maxsize=None)(partial(_users, pairing))
    ends = {
        d: [_ends(pairing, d.kind, site, users) & moved for site in d.sites] for d in transports
    }
    ends = {draft: sets for draft, sets in ends.items() if all(sets)}
    reached = {node for sets in ends.values() for nodes in sets for node in nodes}
    causes = [draft for draft in moves if not reached.isdisjoint(draft.news)]
    followers = list(ends)
    if between_ipus and _renumbers_stages(pairing):
        followers += [draft for draft in moves if draft.aspect == PlacementField.STAGE]
        causes = between_ipus
    causes = [draft for draft in causes if draft in between_ipus] or causes[:1]
    if not followers:
        return [], []
    cause = join_moves(pairing, causes)
    sites = {node: site for site in cause.sites for node in site.news}
    for draft, sets in ends.items():
        for own, nodes in zip(draft.sites, sets):
            site = next((sites[node] for node in sorted(nodes) if node in sites), cause.sites[0])
            site.olds, site.news = [*site.olds, *own.olds], [*site.news, *own.news]
    for draft in followers:
        draft.cause = cause
    old, new = (
        Subgraph(graph, sorted({node for draft in ends for node in draft.priced[side]}))
        for side, graph in enumerate(pairing.graphs)
    )
    cause.consequences += passthrough_counts(old, new, views=False)
    return causes, [cause]


def _is_transport(pairing: Pairing, draft: Draft) -> bool:
    """Whether it is only about how the same values are carried: copies, stashes and their views."""
    if draft.kind == Kind.ATTRIBUTE_CHANGED:
        roles = map(pairing.after.program.dialect.attribute_role, draft.attributes)
        return set(roles) == {AttributeRole.STASH_DEPTH}
    if draft.kind in STASHING | COPYING:
        # A constant that is now shared travels for that reason.
        sides = zip(pairing.graphs, draft.priced)
        return all(graph.roles[node] != SOURCE for graph, nodes in sides for node in nodes)
    return all(graph.roles[node] >= VIEW for graph, node in draft.nodes(pairing))


def _renumbers_stages(pairing: Pairing) -> bool:
    """Whether, for the ops that stay on their IPU, old stages map to new ones in order."""
    before, after = pairing.before.signatures, pairing.after.signatures
    steps = {
        (before[old].stage, after[new].stage)
        for old, new in pairing.pairs()
        if before[old].ipu == after[new].ipu and pairing.before.roles[old] == COMPUTE
    }
    known = sorted((was, now) for was, now in steps if was is not None and now is not None)
    is_rising = all(a[0] < b[0] and a[1] < b[1] for a, b in zip(known, known[1:]))
    return is_rising and len(known) == len(steps - {(None, None)})


def _ends(
    pairing: Pairing, kind: Kind, site: Occurrence, users: Callable[[Graph, int], set[int]]
) -> set[int]:
    """The ops that make and read the values carried here, where moving them could matter."""
    passthroughs = [(graph, n) for graph, n in site.nodes(pairing) if graph.roles[n] >= VIEW]
    origins = {(graph, graph.origin(node, 0)[0]) for graph, node in passthroughs}
    ends = {end for origin in origins for end in users(*origin)}
    is_copied = any((op := graph.ops[n]) and op.family == "copy" for graph, n in passthroughs)
    if kind in STASHING and not is_copied:
        # Only a move that parts ops, or brings them together, makes a stash come or go.
        before, after = pairing.before.signatures, pairing.after.signatures
        steps = {(before[pairing.backward[end]].stage, after[end].stage) for end in ends}
        if len(steps) == len(dict(steps)) == len({now for _, now in steps}):
            return set()
    return ends


def _users(pairing: Pairing, graph: Graph, origin: int) -> set[int]:
    """The paired ops that make or read a value, as nodes of `after`."""
    partners = pairing.partners(graph)
    nodes = [n for n in (origin, *compute_readers(graph, origin)) if partners[n] != UNPAIRED]
    return {node if graph is pairing.after else partners[node] for node in nodes}
