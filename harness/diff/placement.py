"""Paired ops that run somewhere else, at another time, or again."""

from __future__ import annotations

from typing import Any, Iterable, Sequence

from harness.diff import ids
from harness.diff.abridging import abridged
from harness.diff.drafts import Draft, Pair, connected, each_alone
from harness.diff.findings import RECOMPUTING, Kind
from harness.diff.graph import Pairing, PlacementField
from harness.diff.phrases import place_name, some_ops, value_name
from harness.diff.signatures import Signature
from harness.ir.dialect import Risk
from harness.ir.model import Cadence, Pass
from harness.text import listed, plural

_RECOMPUTING = "the same values are kept, or computed again"
_CADENCES = {
    Cadence.MICRO_BATCH: "every micro batch",
    Cadence.UPDATE: "the weight update",
    Cadence.RAMP: "the ramp",
}


def describe_moves(pairing: Pairing, pairs: Sequence[Pair]) -> list[Draft]:
    """One finding for each move between two IPUs, and one for each other sort of move."""
    folded: dict[tuple[PlacementField, tuple[Any, ...]], list[Pair]] = {}
    for old, new in pairs:
        moves = _moves(pairing.before.signatures[old], pairing.after.signatures[new])
        if moves and not pairing.is_loose_view(old):
            leading = next(iter(moves))
            ends = moves[leading] if leading in (PlacementField.IPU, PlacementField.PASS) else ()
            folded.setdefault((leading, ends), []).append((old, new))
    return [_move(pairing, *key, moved) for key, moved in folded.items()]


def join_moves(pairing: Pairing, drafts: Sequence[Draft]) -> Draft:
    """Moves between IPUs, as one."""
    if len(drafts) == 1:
        return drafts[0]
    pairs = (pair for draft in drafts for site in draft.sites for pair in zip(site.olds, site.news))
    return _move(pairing, PlacementField.IPU, (), sorted(pairs))


def _move(
    pairing: Pairing, leading: PlacementField, ends: tuple[Any, ...], moved: list[Pair]
) -> Draft:
    before, after = pairing.before.signatures, pairing.after.signatures
    steps: dict[PlacementField, set[tuple[Any, Any]]] = {}
    for was, now in dict.fromkeys((before[old], after[new]) for old, new in moved):
        for aspect, step in _moves(was, now).items():
            steps.setdefault(aspect, set()).add(step)
    phrases = [_phrase(aspect, changes) for aspect, changes in steps.items()]
    summary = f"{some_ops(pairing.after, [new for _, new in moved])} moved {phrases[0]}"
    # A layer comes before each of its weights' updates.
    sites = sorted(connected(pairing, moved), key=lambda site: -len(site.news))
    for site in sites:
        named = (new for new in site.news if (op := pairing.after.ops[new]) and op.scope)
        site.where = place_name(pairing.after, next(named, site.news[0]))
    draft = Draft(
        Kind.MOVED, ids.move_key(leading, ends, steps[leading]), summary, sites, aspect=leading
    )
    draft.consequences = [f"and {phrase}" for phrase in phrases[1:]]
    draft.charge(*zip(*moved))
    if PlacementField.CADENCE in steps:
        return draft.rate(Risk.RESULTS, "the ops run more or less often")
    return draft.rate(Risk.COST, "the same ops run elsewhere", keeps_id=True)


def _moves(old: Signature, new: Signature) -> dict[PlacementField, tuple[Any, Any]]:
    was, now = _whereabouts(old), _whereabouts(new)
    return {key: (was[key], now[key]) for key in was if was[key] != now[key]}


def describe_recomputation(pairing: Pairing, pairs: Sequence[Pair]) -> list[Draft]:
    """Ops that a pipeline is told to run again. Copies made to that end are rewrites."""
    drafts = []
    for kind, recomputed in ((Kind.NOW_RECOMPUTED, True), (Kind.NO_LONGER_RECOMPUTED, False)):
        flipped = [
            (old, new)
            for old, new in pairs
            if pairing.before.signatures[old].recomputed != pairing.after.signatures[new].recomputed
            and pairing.after.signatures[new].recomputed == recomputed
            and not pairing.is_loose_view(old)
        ]
        if flipped:
            news = [new for _, new in flipped]
            summary = f"{some_ops(pairing.after, news)} {kind}"
            draft = Draft(kind, ids.MARKED_RECOMPUTED, summary, connected(pairing, flipped))
            # The extra run of each op is the whole of its cost.
            if pairing.after.program.dialect.reruns_marked_ops:
                draft.charge(*(((), news) if recomputed else ([old for old, _ in flipped], ())))
            drafts.append(draft.rate(Risk.COST, _RECOMPUTING, keeps_id=True))
    return drafts


def describe_saving(pairing: Pairing, pairs: Sequence[Pair], causes: list[Draft]) -> list[Draft]:
    """Activations that are now saved for the backward pass, or no longer, with no op to show it."""
    before, after = pairing.before, pairing.after
    cause_of: dict[int, Draft] = {}
    flips = [
        ((old, new), len(now) - len(was))
        for old, new in pairs
        if (was := _marks(before.signatures[old])) != (now := _marks(after.signatures[new]))
    ]
    for draft in causes if flips else ():
        for site in draft.sites:
            for graph, nodes in ((before, site.olds), (after, site.news)):
                for edge in (edge for node in nodes for edge in graph.inputs[node]):
                    for node in (*graph.route(edge[1]), graph.origin(*edge[1:])[0]):
                        cause_of.setdefault(
                            node if graph is after else pairing.forward[node], draft
                        )
    made_by = {node: draft for draft in causes if flips for node in draft.priced[1]}
    recomputation = next((draft for draft in causes if draft.kind in RECOMPUTING), None)
    folded: dict[tuple[int, Kind], tuple[Draft | None, list[Pair]]] = {}
    for pair, change in flips:
        cause = recomputation or cause_of.get(pair[1]) or made_by.get(after.origin(pair[1], 0)[0])
        kind = Kind.NO_LONGER_STASHED if change < 0 else Kind.NOW_STASHED
        folded.setdefault((id(cause), kind), (cause, []))[1].append(pair)
    drafts = []
    for (_, kind), (cause, flipped) in folded.items():
        names = list(dict.fromkeys(value_name(after, new) for _, new in flipped))
        subject = names[0] if len(flipped) == 1 else plural(len(flipped), "activation")
        when = "now" if kind == Kind.NOW_STASHED else "no longer"
        summary = f"{subject} {when} saved for the backward pass"
        if cause:
            cause.consequences.append(summary)
        else:
            cause = Draft(kind, ids.SAVED, summary, each_alone(flipped))
            drafts.append(cause.rate(Risk.COST, _RECOMPUTING, keeps_id=True))
        cause.charge(*zip(*flipped))
    return drafts


def _marks(signature: Signature) -> list[int]:
    return [
        index for index, value in zip(signature.output_indices, signature.values) if value.saved
    ]


def _whereabouts(signature: Signature) -> dict[PlacementField, Any]:
    return {
        PlacementField.IPU: signature.ipu,
        PlacementField.ROUTE: ">".join(signature.route),
        PlacementField.STAGE: signature.stage,
        PlacementField.PHASE: signature.phase,
        PlacementField.PASS: Pass.BACKWARD if signature.backward else Pass.FORWARD,
        PlacementField.CADENCE: signature.cadence,
    }


def _phrase(aspect: PlacementField, steps: Iterable[tuple[Any, Any]]) -> str:
    changes = sorted([_CADENCES.get(end, str(end).lower()) for end in step] for step in steps)
    if aspect == PlacementField.PASS:
        return f"to the {changes[0][1]} pass"
    if aspect == PlacementField.CADENCE:
        return listed([f"from {old} to {new}" for old, new in changes])
    if len(changes) == 1:
        return f"from {aspect} {changes[0][0]} to {aspect} {changes[0][1]}"
    return f"to other {aspect}s ({abridged([f'{old} to {new}' for old, new in changes], 4)})"
