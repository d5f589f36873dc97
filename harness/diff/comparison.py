"""`compare`, step by step.

1. Match: `isomorphism` for equal programs, else `matching` and then `passthrough_ops`.
2. Findings: `rewrites`, `classify` and `rewrite_text` for the dataflow; `attributes`, `shapes`,
   `placement`, `relations` and `minor` for paired ops.
3. What else was captured: `values`, `layouts`, `events`, `settings` and `levels`.
4. `causes` says what follows from what, and `edits` what the model's author changed.
5. `assembly` makes the findings, with `costs` and ids.

After these, `policy` says what fails, and `listing` prints it.
"""

from __future__ import annotations

from typing import Any, Iterable

from harness.collector import collector_paused
from harness.dialects import load
from harness.diff import attributes, ids, minor, placement, relations, shapes
from harness.diff.abridging import LEFT_OUT
from harness.diff.assembly import assemble
from harness.diff.causes import find_causes
from harness.diff.decompositions import join_decompositions
from harness.diff.drafts import Draft, Occurrence, Pair
from harness.diff.edits import describe_edits
from harness.diff.equivalence import Equivalence
from harness.diff.events import describe_events
from harness.diff.findings import Kind, Severity
from harness.diff.graph import SOURCE, VIEW, Graph, Pairing, Relation
from harness.diff.isomorphism import find_isomorphism, is_isomorphism
from harness.diff.layouts import describe_layouts
from harness.diff.levels import describe_levels
from harness.diff.passthrough_ops import pair_passthrough_ops
from harness.diff.results import Diff
from harness.diff.rewrite_text import describe_rewrites
from harness.diff.rewrites import Dataflow, find_rewrites
from harness.diff.settings import describe_settings
from harness.diff.signatures import SignatureTable
from harness.diff.values import describe_values
from harness.ir import Program


def compare(before: Any, after: Any, *, schedule: bool = False) -> Diff:
    """What changed between two programs, or two of anything that `load` takes.

    Names, generated ids and the order of ops do not count, unless `schedule` asks for the order.
    The result is equal only when every op and edge of one program has its match in the other.
    """
    # The working state is freed first, or the collector would scan it all as it resumes.
    with collector_paused():
        return _compare(load(before), load(after), schedule)


def _compare(before: Program, after: Program, schedule: bool) -> Diff:
    LEFT_OUT.set({})
    table = SignatureTable()
    graphs = Graph(before, table), Graph(after, table)
    pairing = find_isomorphism(*graphs)
    if pairing is None:
        pairing = _pair(*graphs)
        drafts, changed = _explain(pairing)
    else:
        drafts, changed = attributes.describe_attributes(pairing, [])[0], []
    drafts += relations.describe_graph_breaks(pairing)
    op_pairs = _op_pairs(pairing)
    if schedule:
        drafts += relations.describe_schedule(pairing, op_pairs)
    _note_released(drafts)

    drafts += describe_values(pairing, drafts)
    drafts += describe_layouts(pairing, drafts)
    differing = {
        *changed,
        *(pair for draft in drafts if draft.is_new for pair in _edited_pairs(pairing, draft)),
    }
    drafts += describe_events(pairing, drafts)
    settings = describe_settings(pairing, drafts)
    drafts += settings.drafts
    drafts += describe_edits(pairing, drafts)
    levels = describe_levels(pairing, drafts, settings.levels)
    return Diff(
        before,
        after,
        assemble(pairing, drafts + levels.drafts, levels.totals),
        _indices(pairing, op_pairs),
        _indices(pairing, (pair for pair in op_pairs if pair in differing)),
        tuple(settings.notes),
    )


def _note_released(drafts: list[Draft]) -> None:
    for draft in drafts:
        if not (draft.released or draft.is_new):
            draft.released = draft.as_released()


def _edited_pairs(pairing: Pairing, draft: Draft) -> list[Pair]:
    """A tensor that no op produces stands for the ops that read it."""
    after = pairing.after
    ops = (
        op for node in draft.news for op in ([node] if after.ops[node] else after.readers_of(node))
    )
    return [(pairing.backward[new], new) for new in ops]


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
    dataflow, equivalence = find_rewrites(pairing), Equivalence(pairing)
    rewrites = describe_rewrites(equivalence, join_decompositions(pairing, dataflow.rewrites))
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
        *minor.describe_views(equivalence, dataflow.views, altered),
        *minor.describe_ranks(equivalence, [p for p in reranked if before.roles[p[0]] != VIEW]),
    ]
    if not drafts and not is_isomorphism(pairing):
        drafts.append(_unexplained(pairing, unlike))
    drafts = find_causes(pairing, drafts)
    for draft in drafts:
        # The first release listed these under their causes too, so no waiver names them.
        if draft.cause:
            draft.released = draft.cause.released or draft.cause.as_released()
    drafts += minor.describe_reordering(equivalence, drafts)
    drafts += minor.describe_copies(pairing, dataflow.views, drafts)
    return drafts, _changed(pairing, unlike, dataflow)


def _unexplained(pairing: Pairing, unlike: list[Pair]) -> Draft:
    """Programs that differ are never called equal, even where no step found anything."""
    sites = [Occurrence([old for old, _ in unlike], [new for _, new in unlike])]
    summary = "the programs differ, in a way that has no name here"
    return Draft(Kind.REWIRED, ids.UNEXPLAINED, summary, sites)


def _changed(pairing: Pairing, unlike: list[Pair], dataflow: Dataflow) -> list[Pair]:
    """An op next to one that came or went has not changed itself."""
    before, after = pairing.before, pairing.after
    changed = [
        (old, new) for old, new in unlike if before.signatures[old].differs(after.signatures[new])
    ]
    for rewrite in dataflow.rewrites:
        roles = {before.roles[n] for n in rewrite.removed} | {after.roles[n] for n in rewrite.added}
        has_work = not roles <= {SOURCE, VIEW}
        for slot in rewrite.slots:
            if not (slot.old and slot.new and has_work):
                changed.append((slot.reader, slot.new_reader))
    for old, new in unlike:
        if before.ops[old] is None and before.signatures[old].differs(after.signatures[new]):
            changed += [(reader, pairing.forward[reader]) for reader in before.readers_of(old)]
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
