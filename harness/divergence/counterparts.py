"""Which places of two models do the same job, though their names may differ."""

from __future__ import annotations

from collections import defaultdict
from difflib import SequenceMatcher
from typing import Callable, Hashable, Mapping, Sequence

from harness.child.watching import MODEL, WatchPoint


def counterparts(
    expected: Sequence[WatchPoint],
    actual: Sequence[WatchPoint],
    sources: Mapping[str, Sequence[str]],
) -> dict[str, str]:
    """For each actual place that has one, the expected place's name.

    Places pair if their outputs have the same shapes, and they hold the same weights; or else come
    in the same order, with the same class or name; or else stand alone between the same pairs.

    Args:
        sources: For each of the actual model's weights, those of the expected that it comes from.
    """
    paired = {MODEL: MODEL}
    theirs, ours = _weights_within(expected, {}), _weights_within(actual, sources)
    expected, actual = ([x for x in side if x.name != MODEL] for side in (expected, actual))

    def by_weights(
        held: Mapping[str, frozenset[str]], also: str
    ) -> Callable[[WatchPoint], Hashable]:
        return lambda x: held[x.name] and (held[x.name], _shapes(x), x.call, getattr(x, also))

    # A wrapper has the weights of what it wraps, so first tell those apart. A weight that is
    # split over several modules pairs none of them, as their shapes are not the whole's.
    for also in ("module", "kind", "call"):
        _pair_equal(expected, actual, by_weights(theirs, also), by_weights(ours, also), paired)
    for token in (_by_name_and_kind, _by_kind, _by_name, _shapes):
        _pair_in_order(expected, actual, token, paired)
    return paired


def _weights_within(
    places: Sequence[WatchPoint], sources: Mapping[str, Sequence[str]]
) -> dict[str, frozenset[str]]:
    held: dict[str, frozenset[str]] = defaultdict(frozenset)
    for place in places:  # Each comes after those within it.
        own = (source for name in place.weights for source in sources.get(name, [name]))
        held[place.name] = held[place.name].union(own)
        if place.parent is not None:
            held[place.parent] |= held[place.name]
    return held


def _pair_equal(
    expected: Sequence[WatchPoint],
    actual: Sequence[WatchPoint],
    their_key: Callable[[WatchPoint], Hashable],
    our_key: Callable[[WatchPoint], Hashable],
    paired: dict[str, str],
) -> None:
    free, taken = defaultdict(list), set(paired.values())
    for place in expected:
        if place.name not in taken and their_key(place):
            free[their_key(place)].append(place.name)
    for place in actual:
        if place.name not in paired and free[our_key(place)]:
            paired[place.name] = free[our_key(place)].pop(0)


def _pair_in_order(
    expected: Sequence[WatchPoint],
    actual: Sequence[WatchPoint],
    token: Callable[[WatchPoint], Hashable],
    paired: dict[str, str],
) -> None:
    """The pairs so far stand for themselves, and hold the rest in line."""
    taken = set(paired.values())
    theirs = [x.name if x.name in taken else token(x) for x in expected]
    ours = [paired.get(x.name, token(x)) for x in actual]
    for kind, i, i_end, j, j_end in SequenceMatcher(None, theirs, ours, False).get_opcodes():
        for one, other in zip(expected[i:i_end], actual[j:j_end]) if kind == "equal" else ():
            # Shape alone is no reason to pair modules whose weights differ.
            if not (token is _shapes and (one.weights or other.weights)):
                paired.setdefault(other.name, one.name)


def _shapes(place: WatchPoint) -> Hashable:
    """Of the first output: one form of a module may give more than the other."""
    return tuple(map(tuple, place.shapes[:1]))


def _by_kind(place: WatchPoint) -> Hashable:
    return place.kind, _shapes(place)


def _by_name(place: WatchPoint) -> Hashable:
    return place.name, _shapes(place)


def _by_name_and_kind(place: WatchPoint) -> Hashable:
    return place.name, place.kind, _shapes(place)
