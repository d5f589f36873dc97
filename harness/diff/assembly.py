"""Turns drafts into findings: each cause with what follows from it, its costs, risk and id."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterable, Sequence

from harness.diff import ids
from harness.diff.abridging import omitted
from harness.diff.costs import price
from harness.diff.drafts import Draft, Occurrence
from harness.diff.findings import EVENTS, Cost, Finding, Kind, Measure, Place, Severity
from harness.diff.graph import Graph, Pairing
from harness.diff.listing import as_consequence
from harness.diff.phrases import place_name
from harness.ir.dialect import Risk
from harness.text import clipped, printable

_LONGEST_LINE = 360


def assemble(
    pairing: Pairing, drafts: Sequence[Draft], totals: Counter[Measure]
) -> tuple[Finding, ...]:
    """The findings that have no cause, the gravest first."""
    costs = dict(zip(drafts, price(pairing, drafts, totals)))
    # Work that left the IR for eager mode is not saved.
    unseen = {draft.root for draft in drafts if draft.kind == Kind.EAGER}
    costs.update((draft, ()) for draft in drafts if draft.root in unseen)
    followers: dict[Draft, list[Draft]] = {draft: [] for draft in drafts if not draft.cause}
    for draft in sorted(drafts, key=lambda d: _importance(d, costs[d], len(d.sites))):
        if draft.cause:
            followers[draft.root].append(draft)
    findings = [_finding(pairing, draft, listed, costs) for draft, listed in followers.items()]
    return tuple(sorted(findings, key=lambda f: (_importance(f, f.costs, f.count), f.id)))


def _finding(
    pairing: Pairing, draft: Draft, followers: list[Draft], costs: dict[Draft, tuple[Cost, ...]]
) -> Finding:
    members = [draft, *followers]
    rated = [member for member in members if not _has_risk_overridden(member)]
    gravest = min(rated, key=lambda member: list(Risk).index(member.risk))
    risk = gravest.risk
    group = finding_id = ids.group_id(draft.id_kind or draft.kind, draft.key, risk)
    if draft.keeps_id and risk == draft.risk:
        group = finding_id = ids.finding_id(draft.kind, draft.key)
    elif risk == Risk.RESULTS:
        risky = [member for member in rated if member.risk == Risk.RESULTS]
        places = [name for member in risky for name in _place_keys(pairing, member)]
        finding_id = ids.placed_id(group, places)
    is_new = draft.is_new or any(
        member.is_new and member.risk == Risk.RESULTS for member in members
    )
    released = dict.fromkeys(each for member in members for each in member.released)
    lines = [as_consequence(each, costs[each]) for each in followers]
    summary, *consequences = map(_line, [draft.summary, *draft.consequences, *dict.fromkeys(lines)])
    return Finding(
        finding_id,
        draft.kind,
        Severity.MAJOR if any(m.severity == Severity.MAJOR for m in members) else Severity.MINOR,
        summary,
        tuple(_place(pairing, site) for site in _sites(draft, followers)),
        tuple(consequences),
        costs[draft],
        risk,
        gravest.reason,
        group,
        () if is_new else tuple(released),
        omitted([summary, *consequences]),
    )


def _has_risk_overridden(draft: Draft) -> bool:
    return draft.cause is not None and (
        draft.cause.overrides_risk or _has_risk_overridden(draft.cause)
    )


def _sites(draft: Draft, followers: list[Draft]) -> list[Occurrence]:
    """A cause that is no op itself, such as a setting, has its followers' ops as its place."""
    if any(site.olds or site.news for site in draft.sites):
        return draft.sites
    sites = [site for follower in followers for site in follower.sites]
    olds, news = [n for site in sites for n in site.olds], [n for site in sites for n in site.news]
    return [Occurrence(olds, news, draft.sites[0].where), *draft.sites[1:]]


def _place_keys(pairing: Pairing, draft: Draft) -> list[str]:
    keys = [ids.finding_id(draft.kind, draft.key)]
    for site in draft.sites:
        graph, nodes = (pairing.before, site.olds) if site.olds else (pairing.after, site.news)
        keys += [f"{op.scope if (op := graph.ops[n]) else ''} {graph.names[n]}" for n in nodes]
    return keys


def _line(text: str) -> str:
    return clipped(printable(text), _LONGEST_LINE)


def _importance(each: Draft | Finding, costs: Sequence[Cost], count: int) -> tuple[Any, ...]:
    share = costs[0].share if costs else 0
    is_minor = each.severity != Severity.MAJOR
    return is_minor, each.kind not in EVENTS, -share, list(Kind).index(each.kind), -count


def _place(pairing: Pairing, site: Occurrence) -> Place:
    graph, nodes = (pairing.after, site.news) if site.news else (pairing.before, site.olds)
    if site.olds and site.news and not graph.has_own_name(nodes[0]):
        partner = pairing.backward[nodes[0]]
        if partner in site.olds and pairing.before.has_own_name(partner):
            graph, nodes = pairing.before, [partner]
    where = site.where or (place_name(graph, nodes[0]) if nodes else "")
    olds, news = _op_indices(pairing.before, site.olds), _op_indices(pairing.after, site.news)
    return Place(olds, news, _line(where))


def _op_indices(graph: Graph, nodes: Iterable[int]) -> tuple[int, ...]:
    """A weight or an input stands for the ops that read it."""
    indices: dict[int, None] = {}
    for node in nodes:
        op = graph.ops[node]
        for reader in (op,) if op else graph.outputs[node][0].consumers:
            indices[reader.index] = None
    return tuple(indices)
