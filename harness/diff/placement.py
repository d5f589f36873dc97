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
    some_ops,
    value_name,
)
from harness.diff.facts import Facts
from harness.diff.graph import Pairing
from harness.text import plural

_CADENCES = {"micro_batch": "every micro batch", "update": "the weight update", "ramp": "the ramp"}


def describe_moves(pairing: Pairing, pairs: Sequence[Pair]) -> list[Draft]:
    """One finding for each move between two IPUs, and one for each other sort of move."""
    folded: dict[tuple[str, ...], list[tuple[Pair, dict[str, tuple[str, str]]]]] = {}
    for old, new in pairs:
        was, now = _whereabouts(pairing.before.facts[old]), _whereabouts(pairing.after.facts[new])
        if was != now and not pairing.is_loose_view(old):
            moves = {key: (was[key], now[key]) for key in was if was[key] != now[key]}
            leading = next(iter(moves))
            ends = moves[leading] if leading in ("IPU", "pass") else ()
            folded.setdefault((leading, *ends), []).append(((old, new), moves))
    drafts = []
    for key, members in folded.items():
        moved = [pair for pair, _ in members]
        steps = {
            aspect: sorted({moves[aspect] for _, moves in members if aspect in moves})
            for aspect in dict.fromkeys(aspect for _, moves in members for aspect in moves)
        }
        phrases = [_phrase(aspect, changes) for aspect, changes in steps.items()]
        summary = f"{some_ops(pairing.after, [new for _, new in moved])} moved {phrases[0]}"
        draft = Draft("moved", (key, steps[key[0]]), summary, connected(pairing, moved))
        draft.consequences = [f"and {phrase}" for phrase in phrases[1:]]
        draft.price(*zip(*moved))
        drafts.append(draft)
    return drafts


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
    recomputation = next((draft for draft in causes if draft.kind.endswith("recomputed")), None)
    folded: dict[tuple[int, str], tuple[Draft | None, list[Pair]]] = {}
    for pair, change in flips:
        cause = recomputation or cause_of.get(pair[1])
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
