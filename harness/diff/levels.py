"""Findings for the lower levels of a capture, such as its kernels, and for its peak memory.

A lower level's ops have no stable names or order. Each is known by its origins, the first level's
ops that it computes, so the first level's pairing says which is which.
"""

from __future__ import annotations

from collections import Counter
from typing import Hashable, Mapping, NamedTuple, Sequence

from harness.diff.drafts import Draft, Occurrence
from harness.diff.findings import Kind, Measure, Severity
from harness.diff.graph import UNPAIRED, Graph, Pairing
from harness.diff.phrases import fold_scopes, phrase, tally
from harness.diff.union_find import UnionFind
from harness.ir import Op, Program
from harness.ir.dialect import Change, Dialect, Risk
from harness.ir.liveness import live_bytes
from harness.text import listed, plural, size

# Below this share, the estimate of a peak can move by chance.
_LEAST_RISE = 0.01
_SAME_OPS = "the same ops are compiled in another way"


class LevelChanges(NamedTuple):
    drafts: list[Draft]
    #: What the drafts' own costs are shares of.
    totals: Counter[Measure]


class _Lowered(NamedTuple):
    """An op of a lower level."""

    op: Op
    side: int
    #: Its origins, as nodes of its own side; and the paired ones, as nodes of `after`.
    nodes: tuple[int, ...]
    paired: frozenset[int]
    attributes: tuple[tuple[str, str], ...]
    moved: int

    def identity(self) -> Hashable:
        results = sorted((t.elements, t.dtype or "", bool(t.shares)) for t in self.op.outputs)
        return self.op.type, self.paired, self.attributes, self.moved, tuple(results)


class _LevelChange(NamedTuple):
    """What happened at one place, free of names and sizes."""

    kind: Kind
    #: Before and after, where they differ.
    types: tuple[tuple[str, ...], ...] = ()
    attributes: tuple[Change, ...] = ()


def describe_levels(
    pairing: Pairing, others: Sequence[Draft], causes: Mapping[str, Draft]
) -> LevelChanges:
    """`causes` has, by a level's name, a finding that accounts for all of its changes."""
    lowest = before, after = pairing.before.program, pairing.after.program
    found = LevelChanges([], Counter())
    for name in filter(after.levels.__contains__, before.levels):
        lowest = before.levels[name], after.levels[name]
        sides = [_lowered(pairing, side, level) for side, level in enumerate(lowest)]
        found.totals[Measure.MOVED_BYTES] = sum(each.moved for each in sides[0]) or 1
        found.drafts.extend(_describe(pairing, sides, lowest[1].dialect, others, causes.get(name)))
    if all(program.dialect.runs_in_order and program.scheduled for program in lowest):
        _add_peak(found, [*others, *found.drafts], lowest, is_lowered=lowest[0] is not before)
    return found


def _lowered(pairing: Pairing, side: int, level: Program) -> list[_Lowered]:
    graph, dialect = pairing.graphs[side], level.dialect
    node_of = {op: node for node, op in enumerate(graph.ops) if op}
    partners, found = pairing.partners(graph), []
    for op in (op for op in level.ops if not op.traits.idle):
        nodes = tuple(node_of[origin] for origin in op.computes)
        images = (n if side else partners[n] for n in nodes if partners[n] != UNPAIRED)
        texts = (
            (name, dialect.normalise(name, str(v).lower())[0]) for name, v in op.attributes.items()
        )
        attributes = tuple((name, text) for name, text in texts if text is not None)
        found.append(
            _Lowered(op, side, nodes, frozenset(images), attributes, dialect.moved_bytes(op))
        )
    return found


def _describe(
    pairing: Pairing,
    sides: list[list[_Lowered]],
    dialect: Dialect,
    others: Sequence[Draft],
    cause: Draft | None,
) -> list[Draft]:
    changed = _changed(sides)
    edits = _edits(pairing, others)
    # One fusion that changes makes its neighbours change, so changed ops that touch share a cause.
    places: UnionFind[int] = UnionFind()
    regions: UnionFind[int] = UnionFind()
    firsts: dict[Hashable, int] = {}
    for number, each in enumerate(changed):
        for node in each.paired or [each.op.scope]:
            places.join(firsts.setdefault(node, number), number)
            regions.join(firsts[node], number)
        for tensor in (*each.op.outputs, *(t for t in each.op.inputs if t.producer)):
            regions.join(firsts.setdefault(tensor, number), number)
    explained = {
        regions.find(number): edits[origin].root
        for number, each in enumerate(changed)
        for node in each.nodes
        if (origin := (pairing.graphs[each.side], node)) in edits
    }
    breaks = [d.root for d in others if d.kind in (Kind.GRAPH_BREAK, Kind.EAGER)]
    folded: dict[tuple[Draft | None, _LevelChange | None], list[list[_Lowered]]] = {}
    for numbers in places.groups():
        members = [changed[number] for number in sorted(numbers)]
        own = explained.get(regions.find(numbers[0]), cause or next(iter(breaks), None))
        change = _change(members)
        is_touched = any((pairing.graphs[m.side], n) in edits for m in members for n in m.nodes)
        if change.attributes and not is_touched:
            own = cause
        folded.setdefault((own, change if own in (None, cause) else None), []).append(members)
    drafts = [_draft(dialect, alike, own) for (own, _), alike in folded.items()]
    # What one edit does to several kernels in a row is one finding.
    leaders: dict[int, Draft] = {}
    numbers_of = {id(each): number for number, each in enumerate(changed)}
    for draft, alike in sorted(zip(drafts, folded.values()), key=lambda pair: _rank(pair[0])):
        touched = [regions.find(numbers_of[id(members[0])]) for members in alike]
        if draft.cause is None and all(region in leaders for region in touched):
            draft.cause = leaders[touched[0]]
        for region in touched:
            leaders.setdefault(region, draft)
    return drafts


def _edits(pairing: Pairing, drafts: Sequence[Draft]) -> dict[tuple[Graph, int], Draft]:
    """By node, its finding. One answers too for the ops whose shapes follow from it."""
    edits = {
        (graph, node): draft
        for draft in drafts
        for graph, nodes in zip(pairing.graphs, draft.priced)
        for node in nodes
    }
    for draft in drafts:
        for graph, node in draft.nodes(pairing):
            edits[graph, node] = draft
            # What the program returns decides what the ops before must write.
            for _, producer, output in () if graph.outputs[node] else graph.inputs[node]:
                edits.setdefault((graph, graph.origin(producer, output)[0]), draft)
    return edits


def _rank(draft: Draft) -> tuple[bool, int]:
    return draft.kind == Kind.ATTRIBUTE_CHANGED, -abs(draft.other_costs[Measure.MOVED_BYTES])


def _changed(sides: list[list[_Lowered]]) -> list[_Lowered]:
    """The ops of either side that have no equal in the other."""
    changed = []
    for own, other in zip(sides, sides[::-1]):
        spare = Counter(each.identity() for each in other)
        for each in own:
            spare[each.identity()] -= 1
            changed += [each] * (spare[each.identity()] < 0)
    return changed


def _change(members: list[_Lowered]) -> _LevelChange:
    olds, news = ([each for each in members if each.side == side] for side in (0, 1))
    types = tuple(tuple(sorted(each.op.type for each in side)) for side in (olds, news))
    if types[0] == types[1]:
        was, now = ({item for each in side for item in each.attributes} for side in (olds, news))
        changes = {
            (name, dict(was - now).get(name), dict(now - was).get(name)) for name, _ in was ^ now
        }
        flags = [change for change in changes if {"true", "false"} & set(change[1:])]
        return _LevelChange(Kind.ATTRIBUTE_CHANGED, (), tuple(sorted(flags or changes, key=repr)))
    if not (olds and news):
        return _LevelChange(Kind.INSERTED if news else Kind.REMOVED, types)
    if len(olds) == len(news):
        return _LevelChange(Kind.REPLACED, types)
    return _LevelChange(Kind.SPLIT if len(news) > len(olds) else Kind.FUSED, types)


def _draft(dialect: Dialect, alike: list[list[_Lowered]], cause: Draft | None) -> Draft:
    members = [each for place in alike for each in place]
    is_uniform = len({_change(place) for place in alike}) == 1
    shown = alike[0] if is_uniform else members
    noun, (kind, types, attributes) = dialect.noun, _change(shown)
    olds, news = ([each.op.type for each in shown if each.side == side] for side in (0, 1))
    scopes = fold_scopes(_scope(place) for place in alike)
    if kind == Kind.ATTRIBUTE_CHANGED:
        summary = _attribute_summary(noun, sum(each.side for each in members), attributes, scopes)
    elif not (olds and news):
        summary = (
            f"{scopes}: {plural(len(olds or news), noun)} {kind} ({tally(Counter(olds or news))})"
        )
    else:
        count = f"{plural(len(olds), noun)} {'is' if len(olds) == 1 else 'are'} now {len(news):,}"
        if len(olds) == len(news):
            count = f"{plural(len(olds), noun)} {'changes' if len(olds) == 1 else 'change'}"
        summary = f"{scopes}: {count}"
        gone, come = Counter(olds) - Counter(news), Counter(news) - Counter(olds)
        if gone and come:
            summary += f", with {tally(come, limit=2)} in place of {tally(gone, limit=2)}"
    sites = list(map(_site, alike))
    key = dialect.name, types, attributes
    draft = Draft(kind, key, summary, sites, cause=cause, is_new=True)
    moved = sum(each.moved if each.side else -each.moved for each in members)
    draft.other_costs[Measure.MOVED_BYTES] = moved
    return draft.rate(Risk.COST, _SAME_OPS)


def _site(place: list[_Lowered]) -> Occurrence:
    olds, news = ([n for each in place if each.side == side for n in each.nodes] for side in (0, 1))
    return Occurrence(olds, news, fold_scopes([_scope(place)]))


def _scope(place: list[_Lowered]) -> str:
    return Counter(each.op.scope for each in place).most_common(1)[0][0]


def _attribute_summary(noun: str, count: int, changes: tuple[Change, ...], scopes: str) -> str:
    subject, verb = plural(count, noun), "is" if count == 1 else "are"
    words = [
        f"{verb} {'now' if change[2] == 'true' else 'no longer'} {change[0]}"
        if "true" in change[1:]
        else f"{'has' if count == 1 else 'have'} {phrase(change)}"
        for change in changes
    ]
    what = listed(words) or f"{verb} given other buffers or ops"
    return f"{subject} {what}, in {scopes}"


def _add_peak(
    found: LevelChanges, drafts: list[Draft], programs: tuple[Program, Program], *, is_lowered: bool
) -> None:
    """A peak belongs to no op. It goes with the change that moves most, or is a finding itself."""
    was, now = (max(live_bytes(program), default=0) for program in programs)
    if abs(now - was) <= _LEAST_RISE * was:
        return
    found.totals[Measure.PEAK_BYTES] = was or now
    major = [draft for draft in drafts if draft.severity == Severity.MAJOR]
    if major and is_lowered:
        leader = max(major, key=lambda draft: abs(draft.other_costs[Measure.MOVED_BYTES]))
        leader.root.other_costs[Measure.PEAK_BYTES] = now - was
    elif not major and now > was:
        summary = (
            f"peak memory rises from {size(was)} to {size(now)}, as the ops run in another order"
        )
        draft = Draft(
            Kind.PEAK_MEMORY, (), summary, [Occurrence((), (), "the whole program")], is_new=True
        )
        draft.other_costs[Measure.PEAK_BYTES] = now - was
        found.drafts.append(draft.rate(Risk.COST, "more tensors are live at once"))
