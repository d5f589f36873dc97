"""Paired ops that run somewhere else, at another time, or again."""

from __future__ import annotations

from typing import Sequence

from harness.diff.attributes import ROUTING
from harness.diff.drafts import (
    Draft,
    Pair,
    connected,
    each_alone,
    listed,
    op_name,
    some_ops,
    value_name,
)
from harness.diff.facts import Facts
from harness.diff.graph import Pairing
from harness.text import plural

_CADENCES = {"micro_batch": "every micro batch", "update": "the weight update", "ramp": "the ramp"}


def describe_moves(pairing: Pairing, pairs: Sequence[Pair]) -> list[Draft]:
    """One finding for each move between two IPUs, and one for each other sort of move."""
    folded: dict[tuple[str, ...], list[Pair]] = {}
    for old, new in pairs:
        moves = _moves(pairing.before.facts[old], pairing.after.facts[new])
        if moves and not pairing.is_loose_view(old):
            leading = next(iter(moves))
            ends = moves[leading] if leading in ("IPU", "pass") else ()
            folded.setdefault((leading, *ends), []).append((old, new))
    return [_move(pairing, key, moved) for key, moved in folded.items()]


def join_moves(pairing: Pairing, drafts: Sequence[Draft]) -> Draft:
    """Moves between IPUs, as one."""
    if len(drafts) == 1:
        return drafts[0]
    pairs = (pair for draft in drafts for site in draft.sites for pair in zip(site.olds, site.news))
    return _move(pairing, ("IPU",), sorted(pairs))


def _move(pairing: Pairing, key: tuple[str, ...], moved: list[Pair]) -> Draft:
    before, after = pairing.before.facts, pairing.after.facts
    steps: dict[str, set[tuple[str, str]]] = {}
    for was, now in dict.fromkeys((before[old], after[new]) for old, new in moved):
        for aspect, step in _moves(was, now).items():
            steps.setdefault(aspect, set()).add(step)
    phrases = [_phrase(aspect, sorted(changes)) for aspect, changes in steps.items()]
    summary = f"{some_ops(pairing.after, [new for _, new in moved])} moved {phrases[0]}"
    # A layer comes before each of its weights' updates.
    sites = sorted(connected(pairing, moved), key=lambda site: -len(site.news))
    for site in sites:
        named = (new for new in site.news if (op := pairing.after.ops[new]) and op.scope)
        site.where = op_name(pairing.after, next(named, site.news[0]))
    draft = Draft(
        "moved", (key, sorted(steps[key[0]])), summary, sites, subjects=frozenset(key[:1])
    )
    draft.consequences = [f"and {phrase}" for phrase in phrases[1:]]
    draft.price(*zip(*moved))
    return draft


def _moves(old: Facts, new: Facts) -> dict[str, tuple[str, str]]:
    was, now = _whereabouts(old), _whereabouts(new)
    return {key: (was[key], now[key]) for key in was if was[key] != now[key]}


def describe_recomputation(pairing: Pairing, pairs: Sequence[Pair]) -> list[Draft]:
    """Ops that a pipeline is told to run again. Copies made to that end are rewrites."""
    drafts = []
    for kind, recomputed in (("now recomputed", True), ("no longer recomputed", False)):
        flipped = [
            (old, new)
            for old, new in pairs
            if pairing.before.facts[old].recomputed != pairing.after.facts[new].recomputed
            and pairing.after.facts[new].recomputed == recomputed
            and not pairing.is_loose_view(old)
        ]
        if flipped:
            news = [new for _, new in flipped]
            summary = f"{some_ops(pairing.after, news)} {kind}"
            draft = Draft(kind, "marked", summary, connected(pairing, flipped))
            # The extra run of each op is the whole of its cost.
            if pairing.after.program.compiler != "torch":
                draft.price(*(((), news) if recomputed else ([old for old, _ in flipped], ())))
            drafts.append(draft)
    return drafts


def describe_saving(pairing: Pairing, pairs: Sequence[Pair], causes: list[Draft]) -> list[Draft]:
    """PyTorch's stashes: the activations that it saves for the backward pass."""
    before, after = pairing.before, pairing.after
    cause_of: dict[int, Draft] = {}
    flips = [
        ((old, new), change)
        for old, new in pairs
        if (change := _saved(after.facts[new]) - _saved(before.facts[old]))
        or _marks(after.facts[new]) != _marks(before.facts[old])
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
    recomputation = next((draft for draft in causes if draft.kind.endswith("recomputed")), None)
    folded: dict[tuple[int, str], tuple[Draft | None, list[Pair]]] = {}
    for pair, change in flips:
        cause = recomputation or cause_of.get(pair[1]) or made_by.get(after.origin(pair[1], 0)[0])
        kind = "no longer stashed" if change < 0 else "now stashed"
        folded.setdefault((id(cause), kind), (cause, []))[1].append(pair)
    drafts = []
    for (_, kind), (cause, flipped) in folded.items():
        names = list(dict.fromkeys(value_name(after, new) for _, new in flipped))
        subject = names[0] if len(flipped) == 1 else plural(len(flipped), "activation")
        summary = f"{subject} {kind.replace('stashed', 'saved')} for the backward pass"
        if cause:
            cause.consequences.append(summary)
        else:
            cause = Draft(kind, "saved", summary, each_alone(flipped))
            drafts.append(cause)
        cause.price(*zip(*flipped))
    return drafts


def _marks(facts: Facts) -> list[int]:
    return [index for index, value in zip(facts.output_indices, facts.values) if value[3]]


def _saved(facts: Facts) -> int:
    return len(_marks(facts))


def _whereabouts(facts: Facts) -> dict[str, str]:
    route = [value.strip("[]") for name, value in facts.attributes if name in ROUTING]
    return {
        "IPU": str(facts.ipu).lower(),
        "route": ">".join(reversed(route)),
        "stage": str(facts.stage).lower(),
        "phase": str(facts.phase).lower(),
        "pass": "backward" if facts.backward else "forward",
        "cadence": _CADENCES.get(facts.cadence, facts.cadence),
    }


def _phrase(aspect: str, changes: list[tuple[str, str]]) -> str:
    if aspect == "pass":
        return f"to the {changes[0][1]} pass"
    if aspect == "cadence":
        return listed([f"from {old} to {new}" for old, new in changes])
    if len(changes) == 1:
        return f"from {aspect} {changes[0][0]} to {aspect} {changes[0][1]}"
    return f"to other {aspect}s ({listed([f'{old} to {new}' for old, new in changes], 4)})"
