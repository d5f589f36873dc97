"""What a selection or a pattern asks of an op. `query.conditions` applies it to a program."""

from __future__ import annotations

from typing import Any, Callable, Collection, Iterable, Mapping, Sequence

from harness.errors import QueryError
from harness.text import printable, suggestion

CONDITIONS = (
    *("family", "name", "scope", "graph", "outlined", "ipu", "stage", "phase", "during", "cadence"),
    *("dtype", "shape", "input_shapes", "reads", "writes", "attributes", "where"),
    *("value", "source", "computes"),
)
_MAX_LISTED = 12


class Criteria:
    """Op types, any of which will do, and keyword conditions, all of which must hold."""

    def __init__(self, types: Iterable[str], conditions: Mapping[str, Any]) -> None:
        self.types = tuple(types)
        self.exact = bool(conditions.get("exact"))
        self.conditions = {key: wanted for key, wanted in conditions.items() if key != "exact"}
        for key, wanted in self.conditions.items():
            check_choice("condition", key, [*CONDITIONS, "exact"])
            is_empty = not (wanted if isinstance(wanted, Mapping) else several(wanted))
            if is_empty and key not in ("shape", "input_shapes"):
                raise QueryError(f"{key}={wanted!r} is empty, so it checks nothing.")

    def __str__(self) -> str:
        return self.spelt(map(str, self.types))

    def spelt(self, types: Iterable[str]) -> str:
        conditions = {"exact": True, **self.conditions} if self.exact else self.conditions
        return ", ".join(filter(None, [" or ".join(types), spell(conditions)]))


def several(given: Any) -> tuple[Any, ...]:
    """An argument that is one value or a collection of them, as a tuple."""
    return tuple(given) if isinstance(given, (tuple, list, set, frozenset, range)) else (given,)


def spell(conditions: Mapping[str, Any]) -> str:
    """Conditions as they were typed. A function's repr would differ from run to run."""

    def spelt(wanted: Any) -> str:
        if isinstance(wanted, Mapping):
            return "{" + ", ".join(f"{k!r}: {spelt(v)}" for k, v in wanted.items()) + "}"
        if isinstance(wanted, (set, frozenset)):
            wanted = sorted(wanted, key=repr)
        return getattr(wanted, "__name__", "a function") if callable(wanted) else repr(wanted)

    return ", ".join(f"{key}={spelt(wanted)}" for key, wanted in conditions.items())


def shape_test(wanted: Any) -> Callable[[Any], bool]:
    """`None` stands for any one dimension, and `...` for any number of them."""
    if wanted is ...:
        return lambda shape: True
    if (
        not isinstance(wanted, (tuple, list))
        or not all(size is None or size is ... or isinstance(size, int) for size in wanted)
        or wanted.count(...) > 1
    ):
        raise QueryError(f"A shape looks like (1, None, 32) or (..., 32), not {wanted!r}.")

    def test(shape: Sequence[int] | None) -> bool:
        sizes = list(wanted)
        if shape is not None and ... in sizes:
            gap = sizes.index(...)
            sizes[gap : gap + 1] = [None] * (len(shape) - len(sizes) + 1)
        if shape is None or len(shape) != len(sizes):
            return False
        return all(size in (None, actual) for size, actual in zip(sizes, shape))

    return test


def check_choice(what: str, word: Any, choices: Collection[Any]) -> None:
    if word not in choices:
        hint = suggestion(word, map(str, choices)) if isinstance(word, str) else ""
        raise QueryError(f"There is no {what} {word!r}.{printable(hint) or _listing(choices)}")


def _listing(choices: Collection[Any]) -> str:
    if not choices:
        return " This program has none at all."
    ordered = sorted(choices, key=lambda choice: (choice is None, choice))
    more = ", ..." if len(ordered) > _MAX_LISTED else "."
    return f" Choose from {', '.join(map(repr, ordered[:_MAX_LISTED]))}{more}"
