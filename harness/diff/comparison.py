"""`compare`, step by step.

1. Match: `isomorphism` for equal programs, else `matching` and then `passthrough_ops`.
2. Findings: `rewrites` and `classify` for the dataflow; `attributes`, `shapes`, `placement`,
   `relations` and `minor` for paired ops.
3. `causes` and `costs`. After these, `policy` says what fails, and `listing` prints it.
"""

from __future__ import annotations

from typing import Any, Iterable

from msgspec.structs import replace

from harness.collector import collector_paused
from harness.dialects import load
from harness.diff import attributes, ids, minor, placement, relations, shapes
from harness.diff.causes import find_causes
from harness.diff.classify import classify_rewrites
from harness.diff.costs import price
from harness.diff.decompositions import join_decompositions
from harness.diff.drafts import Draft, Occurrence, Pair
from harness.diff.findings import Finding, Kind, Place, Severity
from harness.diff.graph import VIEW, Graph, Pairing, Relation
from harness.diff.isomorphism import find_isomorphism, is_isomorphism
from harness.diff.listing import as_consequence
from harness.diff.passthrough_ops import pair_passthrough_ops
from harness.diff.phrases import op_name
from harness.diff.results import Diff
from harness.diff.rewrites import Dataflow, find_rewrites
from harness.diff.signatures import SignatureTable
from harness.ir import Program
from harness.text import clipped, printable

_LONGEST_LINE = 360


def compare(before: Any, after: Any, *, schedule: bool = False) -> Diff:
    """What changed between two programs, or two of anything that `load` takes.

    Names, generated ids and the order of ops do not count, unless `schedule` asks for the order.
    The result is equal only when every op and edge of one program has its match in the other.
    """
    # The working state is freed first, or the collector would scan it all as it resumes.
    with collector_paused():
        return _compare(load(before), load(after), schedule)


def _compare(before: Program, after: Program, schedule: bool) -> Diff:
    table = SignatureTable()
    graphs = Graph(before, table), Graph(after, table)
    drafts: list[Draft] = []
    changed: list[Pair] = []
    pairing = find_isomorphism(*graphs)
    if pairing is None:
        pairing = _pair(*graphs)
        drafts, changed = _explain(pairing)
    drafts += relations.describe_graph_breaks(pairing)
    op_pairs = _op_pairs(pairing)
    if schedule:
        drafts += relations.describe_schedule(pairing, op_pairs)
    differing = set(changed)
    return Diff(
        before,
        after,
        _finish(pairing, drafts),
        _indices(pairing, op_pairs),
        _indices(pairing, (pair for pair in op_pairs if pair in differing)),
    )


def _pair(before: Graph, after: Graph) -> Pairing:
    # Only here is numpy needed, and most comparisons end equal.
    from harness.diff.matching import pair_compute_ops

    pairing = Pairing(before, after)
    pair_compute_ops(pairing)
    pair_passthrough_ops(pairing)
    return pairing


def _explain(pairing: Pairing) -> tuple[list[Draft], list[Pair]]:
    before, after = pairing.before, pairing.after
    unlike = [
        (old, new)
        for old, new in pairing.pairs()
        if before.signatures[old] is not after.signatures[new]
    ]
    dataflow = find_rewrites(pairing)
    rewrites = classify_rewrites(pairing, join_decompositions(pairing, dataflow.rewrites))
    attribute_drafts, renumbered = attributes.describe_attributes(pairing, unlike)
    causes = rewrites + [draft for draft in attribute_drafts if draft.severity == Severity.MAJOR]
    reranked = sorted({*shapes.reranked(pairing, unlike), *renumbered})
    altered = [
        (old, new)
        for old, new in unlike
        if pairing.is_loose_view(old)
        and before.signatures[old].likeness != after.signatures[new].likeness
    ]
    altered += [pair for pair in reranked if before.roles[pair[0]] == VIEW]
    drafts = [
        *rewrites,
        *attribute_drafts,
        *shapes.describe_shapes(pairing, unlike, causes),
        *placement.describe_moves(pairing, unlike),
        *placement.describe_recomputation(pairing, unlike),
        *placement.describe_saving(pairing, unlike, rewrites),
        *relations.describe_relations(pairing),
        *minor.describe_variants(pairing, unlike),
        *minor.describe_views(pairing, dataflow.views, altered),
        *minor.describe_ranks(pairing, [p for p in reranked if before.roles[p[0]] != VIEW]),
    ]
    if not drafts and not is_isomorphism(pairing):
        drafts.append(_unexplained(pairing, unlike))
    return find_causes(pairing, drafts), _changed(pairing, unlike, dataflow)


def _unexplained(pairing: Pairing, unlike: list[Pair]) -> Draft:
    """Programs that differ are never called equal, even where no step found anything."""
    sites = [Occurrence([old for old, _ in unlike], [new for _, new in unlike])]
    return Draft(
        Kind.REWIRED, ids.UNEXPLAINED, "the programs differ, in a way that has no name here", sites
    )


def _changed(pairing: Pairing, unlike: list[Pair], dataflow: Dataflow) -> list[Pair]:
    """An op next to one that came or went has not changed itself."""
    before, after = pairing.before, pairing.after
    changed = [
        (old, new) for old, new in unlike if before.signatures[old].differs(after.signatures[new])
    ]
    for rewrite in dataflow.rewrites:
        for slot in rewrite.slots:
            if (
                not (slot.old and slot.new)
                or not (rewrite.removed or rewrite.added)
                or all(
                    graph.ops[node] is None or graph.roles[node] == VIEW
                    for graph, nodes in ((before, rewrite.removed), (after, rewrite.added))
                    for node in nodes
                )
            ):
                changed.append((slot.reader, slot.new_reader))
    for old, new in unlike:
        if before.ops[old] is None and before.signatures[old].differs(after.signatures[new]):
            changed += [(reader, pairing.forward[reader]) for reader in before.readers[old]]
    return changed


def _op_pairs(pairing: Pairing) -> list[Pair]:
    """One pair of nodes for each pair of ops: a copy of several tensors goes with its first."""
    before, after = pairing.before.ops, pairing.after.ops
    pairs = [(old, new) for old, new in pairing.pairs() if before[old] is not None]
    if Relation.COPY not in pairing.before.groups and Relation.COPY not in pairing.after.groups:
        return pairs
    kept, old_ops, new_ops = [], set(), set()
    for old, new in pairs:
        if before[old] not in old_ops and after[new] not in new_ops:
            kept.append((old, new))
            old_ops.add(before[old])
            new_ops.add(after[new])
    return kept


def _indices(pairing: Pairing, pairs: Iterable[Pair]) -> tuple[tuple[int, int], ...]:
    before, after = pairing.before.ops, pairing.after.ops
    return tuple([(before[old].index, after[new].index) for old, new in pairs])  # type: ignore


def _finish(pairing: Pairing, drafts: list[Draft]) -> tuple[Finding, ...]:
    findings = {
        draft: Finding(
            ids.finding_id(draft.kind, draft.key),
            draft.kind,
            draft.severity,
            _line(draft.summary),
            tuple(_place(pairing, site) for site in draft.sites),
            tuple(map(_line, draft.consequences)),
            costs,
        )
        for draft, costs in zip(drafts, price(pairing, drafts))
    }
    for draft in sorted(drafts, key=lambda draft: _importance(findings[draft])):
        if draft.cause:
            cause, line = (
                findings[draft.cause],
                _line(as_consequence(findings.pop(draft), draft.other_values)),
            )
            findings[draft.cause] = replace(cause, consequences=(*cause.consequences, line))
    return tuple(sorted(findings.values(), key=_importance))


def _line(text: str) -> str:
    return clipped(printable(text), _LONGEST_LINE)


def _importance(finding: Finding) -> tuple[Any, ...]:
    share = finding.costs[0].share if finding.costs else 0
    return (
        finding.severity != Severity.MAJOR,
        -share,
        list(Kind).index(finding.kind),
        -finding.count,
        finding.id,
    )


def _place(pairing: Pairing, site: Occurrence) -> Place:
    graph, nodes = (pairing.after, site.news) if site.news else (pairing.before, site.olds)
    where = site.where or (op_name(graph, nodes[0]) if nodes else "")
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
