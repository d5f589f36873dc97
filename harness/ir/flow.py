"""Following a value along the dataflow, through ops that only reshape or move it."""

from __future__ import annotations

from typing import Callable, Collection, Iterable, Iterator

from harness.ir.criteria import check_choice, several
from harness.ir.model import Op, Tensor

VIEWS = frozenset({"view"})
VIEWS_AND_CASTS = frozenset({"view", "cast"})
VIEWS_AND_COPIES = frozenset({"view", "copy"})
_FAMILIES_THROUGH = {
    "views": ("view",),
    "copies": ("copy",),
    "casts": ("cast",),
    "stashes": ("stash", "restore"),
}


def families_through(through: str | Iterable[str]) -> frozenset[str]:
    """The op families behind a user's `through=` argument."""
    words = several(through)
    for word in words:
        check_choice("way through called", word, _FAMILIES_THROUGH)
    return frozenset(kind for word in words for kind in _FAMILIES_THROUGH[word])


def carried(op: Op, through: Collection[str]) -> Iterable[tuple[Tensor, Tensor]]:
    """The inputs that `op` hands on, each with the output that it becomes."""
    kind = op.traits.family
    if kind not in through:
        is_view = op.traits.broadcasts and op.inputs[0].shape == op.outputs[0].shape
        if not (is_view and "view" in through):
            return ()
    return zip(op.inputs if kind == "copy" else op.inputs[:1], op.outputs)


def earlier_forms(tensor: Tensor, through: Collection[str] = VIEWS) -> list[Tensor]:
    """The tensor, then each one that it is a view (or a copy...) of, back to the original."""
    forms = [tensor]
    while tensor.producer is not None:
        for before, after in carried(tensor.producer, through):
            if after is tensor:
                tensor = before
                forms.append(tensor)
                break
        else:
            break
    return forms


def later_forms(tensor: Tensor, through: Collection[str] = VIEWS) -> list[Tensor]:
    """The tensor, and every view (or copy...) that is made of it."""
    forms = [tensor]
    for form in forms:
        for op in dict.fromkeys(form.consumers):
            for before, after in carried(op, through):
                if before is form:
                    forms.append(after)
    return forms


def users(tensor: Tensor, through: Collection[str]) -> Iterator[Op]:
    """The ops that do something with the value other than hand it on."""
    for form in later_forms(tensor, through):
        for op in form.consumers:
            if not any(before is form for before, _ in carried(op, through)):
                yield op


def origin(tensor: Tensor) -> Tensor:
    """Before any views and casts."""
    return earlier_forms(tensor, VIEWS_AND_CASTS)[-1]


def producers(op: Op) -> list[Op]:
    """The ops whose results it reads, through views and casts."""
    return [producer for tensor in op.inputs if (producer := origin(tensor).producer)]


def readers(op: Op) -> list[Op]:
    """The ops that read its results, through views and casts."""
    return [reader for tensor in op.outputs for reader in users(tensor, VIEWS_AND_CASTS)]


def views_and_casts(op: Op) -> list[Op]:
    """Those on the way from its operands' origins to it, and from it to its readers."""
    forms = [form for tensor in op.inputs for form in earlier_forms(tensor, VIEWS_AND_CASTS)[:-1]]
    forms += [form for tensor in op.outputs for form in later_forms(tensor, VIEWS_AND_CASTS)[1:]]
    return [form.producer for form in forms if form.producer]


def shortest_path(
    starts: Iterable[Op], ends: Collection[Op], *, blocked: Collection[Op] = ()
) -> list[Op]:
    """A path of at least one edge with no blocked op inside it, or [] where there is none."""
    frontier = list(starts)
    came_from: dict[Op, Op | None] = dict.fromkeys(frontier)
    for op in frontier:
        for follower in _followers(op):
            if follower in ends:
                return [*_way_to(op, came_from.get), follower]
            if follower not in came_from and follower not in blocked:
                came_from[follower] = op
                frontier.append(follower)
    return []


def depends_on(tensor: Tensor, source: Tensor) -> bool:
    """Whether `source` goes into computing `tensor`. Looks only at the ops between the two."""
    if not source.consumers:
        return False
    earliest = source.consumers[0].index
    waiting, seen = [tensor], set()
    while waiting:
        op = waiting.pop().producer
        if op is not None and op.index >= earliest and op not in seen:
            if source in op.inputs:
                return True
            seen.add(op)
            waiting += op.inputs
    return False


def _followers(op: Op) -> Iterator[Op]:
    for tensor in op.outputs:
        if tensor.consumers:
            yield from tensor.consumers
        elif op.region:
            # A result of a loop body or a branch leaves through the op that owns it.
            yield from _followers(op.region.owner)


def _way_to(op: Op | None, previous: Callable[[Op], Op | None]) -> list[Op]:
    way = []
    while op is not None:
        way.append(op)
        op = previous(op)
    return way[::-1]
