"""Findings for graph breaks, eager modules, recompiles and bypassed caches, and what they cause."""

from __future__ import annotations

from collections import Counter
from typing import Hashable, Sequence, Tuple

from harness.diff import ids
from harness.diff.drafts import Draft, Occurrence, roots
from harness.diff.findings import Kind
from harness.diff.graph import COMPUTE, UNPAIRED, Pairing
from harness.diff.module_map import is_within
from harness.diff.phrases import fold_scopes, tally
from harness.ir.dialect import Risk
from harness.ir.events import Event, EventKind
from harness.ir.model import Part
from harness.text import plural

#: Op types, each with how many there are.
_Counts = Tuple[Tuple[str, int], ...]
_KINDS = {
    EventKind.GRAPH_BREAK: Kind.GRAPH_BREAK,
    EventKind.EAGER: Kind.EAGER,
    EventKind.RECOMPILE: Kind.RECOMPILE,
    EventKind.CACHE_BYPASS: Kind.CACHE_BYPASS,
}
# An op that is compiled with fewer neighbours keeps these.
_OWN_CHANGES = (Kind.ATTRIBUTE_CHANGED, Kind.VALUE_CHANGED, Kind.SHAPE_CHANGED, Kind.DTYPE_CHANGED)


def describe_events(pairing: Pairing, others: Sequence[Draft]) -> list[Draft]:
    programs = [graph.program for graph in pairing.graphs]
    missing = {name for program in programs for name in program.missing}
    if Part.EVENTS in missing:
        return []
    olds, news = ([e for e in program.events if e.kind not in missing] for program in programs)
    found: dict[Draft, list[Event]] = {}
    for kind in EventKind:
        was, now = ([event for event in events if event.kind == kind] for events in (olds, news))
        found.update(_describe(_surplus(now, was), is_new=True))
        found.update(_describe(_surplus(was, now), is_new=False))
    _link_to_breaks(pairing, found, others)
    return [*found, *_eager_ops(olds, news)]


def _link_to_breaks(
    pairing: Pairing, found: dict[Draft, list[Event]], others: Sequence[Draft]
) -> None:
    """The innermost break is the cause of those in the modules around it, and of what they do."""
    breaks = [draft for draft in found if draft.event == EventKind.GRAPH_BREAK]
    breaks.sort(key=lambda draft: -len(found[draft][0].scope))
    eager = [draft for draft in found if draft.event == EventKind.EAGER]
    cause = next(iter(breaks + eager), None)
    if cause is None:
        return
    for draft, (event, *_) in found.items():
        is_around = draft in breaks and is_within(found[cause][0].scope, event.scope)
        within_a_step = event.kind == EventKind.RECOMPILE and not event.step
        if draft is not cause and (is_around or within_a_step or draft in eager):
            draft.cause = cause
    scopes = {event.scope for draft in eager for event in found[draft]}
    for draft in roots(others):
        if _follows_from_a_break(pairing, draft, scopes):
            draft.cause = cause


def _place(event: Event) -> Hashable:
    """Lines move with any edit, and a reason's words with the compiler's version."""
    return event.scope, event.file, event.function, event.step > 0, event.whole


def _surplus(events: list[Event], others: list[Event]) -> list[Event]:
    """Those of which the other side has fewer at their place."""

    def count(event: Event) -> int:
        return event.count if event.kind == EventKind.RECOMPILE else 1

    spare: Counter[Hashable] = Counter()
    for event in others:
        spare[_place(event)] += count(event)
    reasons = {event.reason for event in others}
    surplus = []
    for event in sorted(events, key=lambda event: event.reason not in reasons):
        spare[_place(event)] -= count(event)
        if spare[_place(event)] < 0:
            surplus.append(event)
    return surplus


def _describe(events: list[Event], *, is_new: bool) -> dict[Draft, list[Event]]:
    folded: dict[tuple[bool, str, bool], list[Event]] = {}
    for event in events:
        place = "" if event.kind == EventKind.EAGER else f"{event.file} {event.function}"
        folded.setdefault((is_new, place, event.step > 0), []).append(event)
    drafts = {}
    for key, alike in folded.items():
        sites = [Occurrence((), (), _where(event)) for event in alike]
        event_kind, summary = alike[0].kind, _summary(alike, is_new)
        draft = Draft(_KINDS[event_kind], key, summary, sites, is_new=True, event=event_kind)
        drafts[draft] = alike
        if event_kind == EventKind.EAGER:
            draft.rate(Risk.RESULTS, "ops outside the IR cannot be compared")
        else:
            draft.rate(Risk.COST, "it costs time, and changes no op by itself")
    return drafts


def _summary(events: list[Event], is_new: bool) -> str:
    first, scopes = events[0], fold_scopes(event.scope for event in events)
    now = "now" if is_new else "no longer"
    line = f" at {first.file}:{first.line}" * bool(first.file)
    if first.kind == EventKind.EAGER:
        ops = plural(sum(event.count for event in events), "op")
        part = "" if all(event.whole for event in events) else ", wholly or in part"
        verb = "runs" if len(events) == 1 else "run"
        return f"{scopes} {now} {verb} eagerly{part} ({ops})"
    if first.kind == EventKind.GRAPH_BREAK:
        what = "new graph break" if is_new else "a graph break is gone"
        return f"{what} in {scopes}{line}: {first.reason}"
    if first.kind == EventKind.RECOMPILE:
        when = "between steps" if first.step else "within a step"
        return f"{scopes} {now} recompiles {when}{line}, as this guard fails: {first.reason}"
    return f"the compile cache is {now} bypassed: {first.reason}"


def _where(event: Event) -> str:
    return fold_scopes([event.scope]) + f", {event.file}:{event.line}" * bool(event.file)


def _eager_ops(olds: list[Event], news: list[Event]) -> list[Draft]:
    """Edits to modules that run eagerly in both programs, as the counts of their ops show."""
    was = {_place(event): event for event in olds if event.kind == EventKind.EAGER}
    folded: dict[tuple[_Counts, _Counts], list[Event]] = {}
    for event in news:
        old = was.get(_place(event)) if event.kind == EventKind.EAGER else None
        if old and old.ops != event.ops:
            one, other = Counter(old.ops), Counter(event.ops)
            gone, come = (tuple(sorted(each.items())) for each in (one - other, other - one))
            folded.setdefault((gone, come), []).append(event)
    drafts = []
    for (gone, come), events in folded.items():
        gone_words, come_words = tally(Counter(dict(gone))), tally(Counter(dict(come)))
        kind, change = Kind.REPLACED, f"{gone_words} replaced by {come_words}"
        if not (gone and come):
            kind = Kind.REMOVED if gone else Kind.INSERTED
            change = f"{gone_words or come_words} {kind}"
        summary = f"{fold_scopes(event.scope for event in events)}, which runs eagerly: {change}"
        sites = [Occurrence((), (), _where(event)) for event in events]
        key = gone, come, [event.scope for event in events]
        drafts.append(Draft(kind, key, summary, sites, is_new=True))
    return drafts


def _follows_from_a_break(pairing: Pairing, draft: Draft, eager: set[str]) -> bool:
    """A break regroups the backward pass, and takes the ops of eager modules out of the IR.

    Other work that comes or goes in the forward pass is an edit of its own.
    """
    if draft.key == ids.GRAPH_BREAKS or draft.risk != Risk.RESULTS:
        return True
    nodes = list(draft.nodes(pairing))
    if all(pairing.partners(graph)[node] == UNPAIRED for graph, node in nodes):
        return True  # Only Python reads them, as with the condition of an `if`.
    forward = [
        op
        for graph, node in nodes
        if (op := graph.ops[node])
        and graph.roles[node] == COMPUTE
        and not op.backward
        and op.inputs
        if draft.kind in _OWN_CHANGES or pairing.partners(graph)[node] == UNPAIRED
    ]
    inside = sum(any(is_within(op.scope, scope) for scope in eager) for op in forward)
    return draft.kind != Kind.VALUE_CHANGED and 2 * inside >= len(forward)
