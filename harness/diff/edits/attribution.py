"""Gives each proposed cause the findings that it accounts for in full."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Callable, Collection, Hashable, Iterable, Iterator, Sequence

from harness.diff.drafts import Draft, Occurrence, roots
from harness.diff.edits.sides import Item, Side
from harness.diff.findings import COPYING, EVENTS, RECOMPUTING, STASHING, Kind, Severity
from harness.diff.graph import PlacementField
from harness.diff.phrases import fold_scopes, folded_scopes
from harness.ir import Op, Tensor
from harness.ir.dialect import Risk
from harness.ir.events import EventKind
from harness.ir.flow import VIEWS, carried
from harness.ir.model import Pass

#: What these say of ops that stay is no part of an edit to the dataflow around them.
OTHER_NUMBERS = frozenset({Kind.ATTRIBUTE_CHANGED, Kind.VALUE_CHANGED})
OWN_CHANGES = OTHER_NUMBERS | {Kind.SHAPE_CHANGED}
#: These move with any op that comes or goes, however far away.
_UNPLACED = (Kind.IN_PLACE, Kind.OUTLINING)
_KEEPING = frozenset({*STASHING, *COPYING, *RECOMPUTING, Kind.VIEWS, Kind.RANK})


@dataclass(eq=False)
class Candidate:
    """One change at one place. Those with equal keys become one finding."""

    #: What the change is, free of names and places.
    key: tuple[Hashable, ...]
    #: The module or the weight, under its author's name.
    place: str
    #: The finding's summary, from all its places.
    says: Callable[[list[str]], str]
    reason: str
    #: The ops and sources of both programs that it accounts for.
    items: Collection[Item]
    #: Kinds of finding that it never accounts for.
    never: Collection[Kind] = ()
    #: By default, that of its leading part.
    kind: Kind | None = None
    risk: Risk = Risk.RESULTS
    #: It is a finding even where nothing follows from it.
    is_certain: bool = False
    #: Further ops, of which it accounts only for how their values are kept.
    around: Collection[Item] = ()
    #: The same, but only for what no other cause takes, and they are no part of its place.
    nearby: Collection[Item] = ()
    events: Collection[EventKind] = ()
    site: Occurrence = field(default_factory=lambda: Occurrence([], []))


def always(words: str) -> Callable[[list[str]], str]:
    return lambda _: words


def at_places(words: str) -> Callable[[list[str]], str]:
    """Such as "blocks.N.norm: WORDS"."""
    return lambda places: f"{fold_scopes(places)}: {words}" if any(places) else words


def of_places(one: str, several: str) -> Callable[[list[str]], str]:
    """Such as "blocks.N is WORDS", with the verb for their number."""
    return lambda places: (
        f"{fold_scopes(places, 3)} {several if folded_scopes(places)[1:] else one}"
    )


def attribute_findings(
    before: Side, after: Side, causes: Sequence[Candidate], others: Sequence[Draft]
) -> list[Draft]:
    """One finding for each key whose causes have any. Those in `others` get it as their cause."""
    active = {cause for cause in causes if cause.is_certain}
    # A setting or a graph break can be why ops run again.
    for draft in others if active else ():
        if draft.cause and draft.root.kind in (Kind.SETTING_CHANGED, *EVENTS):
            items = _items(after, draft)
            active -= {c for c in active if c.risk != Risk.RESULTS and items.intersection(c.items)}
    followers: dict[Hashable, list[Draft]] = {}
    # What may change results decides which causes there are. The rest only goes with those.
    for is_risky, is_keeping in ((True, False), (False, False), (False, True)) if causes else ():
        owners: dict[Item, list[Candidate]] = {}
        for cause in causes if is_risky else filter(active.__contains__, causes):
            for item in (*cause.items, *cause.around) if is_keeping else cause.items:
                owners.setdefault(item, []).append(cause)
        for draft in roots(others):
            if (_is_risky(draft), _is_of_keeping(draft)) != (is_risky, is_keeping):
                continue
            read = list(_read(before, after, draft, owners)) if is_risky else []
            sites = [(site, _owners(after, draft, site, owners)) for site in draft.sites]
            if is_keeping and draft.severity == Severity.MINOR:
                sites = [(site, found) for site, found in sites if found]
            if sites and all(found for _, found in sites) and all(item in owners for item in read):
                active.update(owners[item][0] for item in read)
                active.update(cause for _, found in sites for cause in found)
                followers.setdefault(_assign_sites(sites), []).append(draft)
    folded: dict[Hashable, list[Candidate]] = {}
    for cause in filter(active.__contains__, causes):
        folded.setdefault(cause.key, []).append(cause)
    drafts = [_draft(alike, followers.get(key, [])) for key, alike in folded.items()]
    for draft, alike in zip(drafts, folded.values()):
        if not followers.get(alike[0].key):
            _release_with_its_parts(before, after, draft, alike, others)
        for other in roots(others):
            if other.event in alike[0].events or _lies_nearby(after, other, alike[0].nearby):
                other.cause = draft
    for draft in roots(others) if followers else ():
        if draft.kind in _UNPLACED and not _is_risky(draft):
            draft.cause = next(iter(followers.values()))[0].cause
    return drafts


def _lies_nearby(after: Side, draft: Draft, nearby: Collection[Item]) -> bool:
    if not (nearby and _is_of_keeping(draft)):
        return False
    return all(any(item in nearby for _, item in edited(after, site)) for site in draft.sites)


def _release_with_its_parts(
    before: Side, after: Side, draft: Draft, alike: list[Candidate], others: Sequence[Draft]
) -> None:
    """The first release saw it in findings that hold other edits too, if any op shows it."""
    items = {item for cause in alike for item in cause.items}
    is_from_ops = not any(t.trained for side in (before, after) for t in side.sources.values())
    parts = [o for o in others if not items.isdisjoint(_items(after, o))]
    if is_from_ops and not parts:
        parts = list(others)
    draft.released = tuple(each for part in parts for each in part.released)
    draft.is_new = not draft.released


def _items(after: Side, draft: Draft) -> set[Item]:
    return {item for site in draft.sites for _, item in edited(after, site)}


def _assign_sites(sites: list[tuple[Occurrence, Counter[Candidate]]]) -> Hashable:
    """Gives each site to the cause with most of its ops. Returns the key with most sites."""
    keys: Counter[Hashable] = Counter()
    for site, found in sites:
        ((cause, _),) = found.most_common(1)
        cause.site = Occurrence([*cause.site.olds, *site.olds], [*cause.site.news, *site.news])
        keys[cause.key] += 1
    return keys.most_common(1)[0][0]


def _is_risky(draft: Draft) -> bool:
    return draft.risk == Risk.RESULTS


def _is_of_keeping(draft: Draft) -> bool:
    """Whether it is only about how the same values are viewed, saved or computed again."""
    is_marking = draft.aspect == PlacementField.PASS or draft.attributes == {"role"}
    return not _is_risky(draft) and (draft.kind in _KEEPING or is_marking)


def edited(either: Side, site: Occurrence) -> list[tuple[Side, Item]]:
    """The ops that came or went or, if none did, those that changed. Views count least."""
    before, after = (either.other, either) if either.is_after else (either, either.other)
    found = [
        (s, s.items[n]) for s, nodes in ((before, site.olds), (after, site.news)) for n in nodes
    ]
    work = [(side, item) for side, item in found if not _is_view(item)]
    return [(side, item) for side, item in work if item not in side.partner] or work or found


def _read(before: Side, after: Side, draft: Draft, owned: Collection[Item]) -> Iterator[Item]:
    """The weights that come or go with a rewrite, and what the ops after it read in exchange."""
    for side, nodes in zip((before, after), draft.priced):
        for item in (side.items[node] for node in nodes):
            if isinstance(item, Tensor) and item.role == "weight" and not side.same_source(item):
                yield item
    for item in (after.items[node] for node in draft.news):
        if isinstance(item, Op) and item not in owned and after.is_forward(item):
            yield from () if _is_view(item) else after.rewired(item)


def _is_repeat(side: Side, item: Item) -> bool:
    """Which ops run again is the compiler's choice, and moves with any edit near them."""
    is_second_run = isinstance(item, Op) and side.program.passes[item.index] == (Pass.RECOMPUTED,)
    return is_second_run and item not in side.partner


def _is_view(item: Item) -> bool:
    return isinstance(item, Op) and any(True for _ in carried(item, VIEWS))


def _owners(
    after: Side, draft: Draft, site: Occurrence, owners: dict[Item, list[Candidate]]
) -> Counter[Candidate]:
    """How many of the site's ops each cause accounts for. Empty unless all are accounted for."""
    if draft.kind == Kind.REWIRED and draft.is_new:
        return Counter()  # Elements that are known to come in another order are an edit.
    is_keeping = _is_of_keeping(draft)

    def first(items: Iterable[Item | None]) -> Candidate | None:
        found = (cause for item in items if item for cause in owners.get(item, ()))
        return next((c for c in found if is_keeping or draft.kind not in c.never), None)

    counts: Counter[Candidate] = Counter()
    for side, item in edited(after, site):
        cause = first([item, side.partner.get(item)])
        if cause is None and (is_keeping or _is_view(item)):
            cause = first(side.near(item))
        if cause:
            counts[cause] += 1
        elif not (is_keeping or _is_repeat(side, item)):
            return Counter()
    return counts


def _draft(alike: list[Candidate], followers: list[Draft]) -> Draft:
    first, places = alike[0], list(dict.fromkeys(cause.place for cause in alike))
    sites = [Occurrence(c.site.olds, c.site.news, fold_scopes([c.place])) for c in alike]
    major = [draft for draft in followers if draft.severity == Severity.MAJOR]
    leading = max(
        major, key=lambda d: sum(len(s.olds) + len(s.news) for s in d.sites), default=None
    )
    kind = first.kind or (leading.kind if leading else Kind.REPLACED)
    draft = Draft(kind, first.key, first.says(places), sites, id_kind=Kind.REPLACED)
    for follower in followers:
        follower.cause = draft
    return draft.rate(first.risk, first.reason)


def follow_gradients(after: Side, others: Sequence[Draft]) -> None:
    """An edit that lies wholly in the gradients of ops that were edited is listed under those."""
    edits: dict[tuple[Side, Hashable], Draft] = {}
    gradients: dict[Draft, list[tuple[Side, Op]]] = {}
    for draft in roots(others):
        if draft.kind in (Kind.ATTRIBUTE_CHANGED, Kind.REPLACED) and _is_risky(draft):
            items = (each for site in draft.sites for each in edited(after, site))
            ops = [(side, item) for side, item in items if isinstance(item, Op)]
            forward = [(side, op) for side, op in ops if side.is_forward(op)]
            edits.update(((s, key), draft) for s, op in forward for key in _names(op, op.inputs))
            if ops and not forward:
                gradients[draft] = ops
    for draft, ops in gradients.items():
        found = [
            next(filter(None, (edits.get((side, key)) for key in _names(op, op.outputs))), None)
            for side, op in ops
        ]
        if all(cause and cause.kind == draft.kind for cause in found):
            draft.cause = found[0]


def _names(op: Op, tensors: Sequence[Tensor]) -> Iterator[Hashable]:
    """A gradient has its op's name or call, and a result with the shape of that op's operand."""
    name = op.source or op.name.partition(":")[0]
    return ((op.scope, name, tensor.shape) for tensor in tensors[:1] if name)
