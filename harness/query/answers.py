"""What every answer has in common: it can be counted, it explains itself, and it is never
vacuous. An empty answer can be counted or tested for truth; any other use of it fails."""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable, Generic, Hashable, Iterable, Iterator, TypeVar

from harness.errors import HarnessError, QueryError
from harness.ir.criteria import check_choice
from harness.query.index import IndexedProgram
from harness.text import plural, printable

T = TypeVar("T")
F = TypeVar("F", bound="Found[Any]")

MAX_GROUPS = 10
MAX_PLACES = 4
MAX_WIDTH = 180


class Answer:
    """Something that a failed `assert` can ask for its reasons."""

    #: The answers that this one was worked out from.
    _sources: tuple[Answer, ...] = ()

    def explain(self) -> str:
        raise NotImplementedError


class Verdict(Answer):
    """True or false, with the evidence."""

    def __init__(self, holds: bool, claim: str, evidence: Iterable[str], *sources: Answer) -> None:
        self._holds, self._claim, self._evidence = holds, claim, list(evidence)
        self._sources = sources

    def __bool__(self) -> bool:
        return self._holds

    def __eq__(self, other: object) -> bool:
        return self._holds == other

    def __repr__(self) -> str:
        return one_line(f"<{self._holds}: {self._claim}>")

    def explain(self) -> str:
        return "\n".join(map(one_line, self._evidence))


class Found(Answer, Generic[T]):
    """Things found in one program, in its order."""

    _NOUNS: tuple[str, str]

    def __init__(
        self,
        program: IndexedProgram,
        items: Iterable[T],
        question: str,
        ask: Callable[[Any], Found[T]],
        *sources: Answer,
    ) -> None:
        #: A plain tuple, for the rare loop that may rightly run zero times.
        self.items = tuple(items)
        self._program, self._question, self._sources = program, question, sources
        self._ask = ask  # The same question of another program: the baseline.

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[T]:
        __tracebackhide__ = True
        return iter(self._some())

    def __getitem__(self, index: int) -> T:
        __tracebackhide__ = True
        return self._some()[index]

    def __contains__(self, item: object) -> bool:
        if isinstance(item, (str, int, Answer)):
            raise QueryError(f"{self!r} holds {self._NOUNS[1]}, never {item!r}. See values().")
        return item in self.items

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self) or other._program is not self._program:  # type: ignore
            raise QueryError(f"{self!r} never equals {other!r}. Compare its len() or values().")
        return self.items == other.items  # type: ignore

    def __repr__(self) -> str:
        return one_line(f"<{self._heading()}>")

    def one(self) -> T:
        """The only item. Fails unless there is exactly one."""
        __tracebackhide__ = True
        if len(self) != 1:
            raise AssertionError(f"expected exactly one, but found {self.explain()}")
        return self.items[0]

    def values(self, key: str | Callable[[T], Any]) -> list[Any]:
        """A field of each item, such as "ipu", or what a function gives for it.

        They are in the program's order. An attribute is None for an op that lacks it.
        """
        __tracebackhide__ = True
        return list(map(self._reader(key), self._some()))

    def counts(self, key: str | Callable[[T], Any]) -> dict[Any, int]:
        """How many items have each value of `key`."""
        __tracebackhide__ = True
        return dict(Counter(map(_hashable, self.values(key))))

    def by(self: F, key: str | Callable[[Any], Any]) -> dict[Any, F]:
        """The items in groups, one for each value of `key`."""
        __tracebackhide__ = True
        groups: dict[Any, list[Any]] = {}
        for value, item in zip(self.values(key), self.items):
            groups.setdefault(_hashable(value), []).append(item)
        name = key if isinstance(key, str) else "group"

        def group(value: Any) -> F:
            def ask(program: IndexedProgram) -> Any:
                whole = self._ask(program)
                read = whole._reader(key)
                items = [item for item in whole.items if _hashable(read(item)) == value]
                return whole._like(items, "", ask)

            return self._like(groups[value], joined(self._question, f"{name}={value!r}"), ask)

        return {value: group(value) for value in groups}

    def explain(self) -> str:
        """What was found, in groups, with what is new and what is gone since the baseline."""
        before = self._in_baseline()
        if before is None:
            lines = [self._heading(), *self._listing(self.items)]
        else:
            new, gone = self._changes_since(before)
            ids = set(map(id, new))
            changes = f": {len(new)} new (+), {len(gone)} gone (-)" if new or gone else " too"
            lines = [
                self._heading(),
                f"The baseline has {len(before):,}{changes}.",
                *self._listing(new, "+"),
                *before._listing(gone, "-"),
                *self._listing([item for item in self.items if id(item) not in ids]),
            ]
        return "\n".join(map(one_line, lines + self._advice(before)))

    def _fields(self) -> dict[str, Callable[[T], Any]]:
        raise NotImplementedError

    def _describe(self, item: T) -> tuple[str, str]:
        """What the item is, which like items share, and where it is."""
        raise NotImplementedError

    def _likeness(self, item: T) -> tuple[Hashable, Hashable]:
        """What it is and where, in terms that mostly survive a recompile."""
        return self._describe(item)

    def _advice(self, before: Found[T] | None) -> list[str]:
        return []

    def _heading(self) -> str:
        count = plural(len(self), *self._NOUNS)
        return f"{count}: {self._question}" if self._question else count

    def _like(self: F, items: Iterable[Any], question: str, ask: Callable[..., Any]) -> F:
        return type(self)(self._program, items, question, ask, self)

    def _reader(self, key: str | Callable[[T], Any]) -> Callable[[T], Any]:
        if callable(key):
            return key
        check_choice("field", key, self._fields())
        return self._fields()[key]

    def _some(self) -> tuple[T, ...]:
        __tracebackhide__ = True
        if not self.items:
            raise AssertionError(
                f"nothing to check: found {self.explain()}\n"
                "To check for absence, write `assert not ...`. To allow none, use `.items`."
            )
        return self.items

    def _listing(self, items: Iterable[T], mark: str = " ") -> list[str]:
        groups: dict[str, list[str]] = {}
        for what, where in map(self._describe, items):
            groups.setdefault(what, []).append(where)
        lines = [
            f"{mark} {len(places):>3} x {what}: {abridged(places)}"
            for what, places in list(groups.items())[:MAX_GROUPS]
        ]
        rest = sum(map(len, list(groups.values())[MAX_GROUPS:]))
        return [*lines, f"{mark} and {rest:,} more"] if rest else lines

    def _in_baseline(self) -> Found[T] | None:
        try:
            baseline = self._program._baseline
            return None if baseline is None else self._ask(baseline)
        except (HarnessError, AssertionError):
            return None  # The question names something that the baseline lacks.

    def _changes_since(self, before: Found[T]) -> tuple[list[T], list[T]]:
        """Cancel like items: first those alike in kind and place, then in either."""
        new, gone = list(self.items), list(before.items)
        for part in (slice(0, 2), slice(0, 1), slice(1, 2)):
            new_keys = [self._likeness(item)[part] for item in new]
            gone_keys = [before._likeness(item)[part] for item in gone]
            new, gone = _surplus(new, new_keys, gone_keys), _surplus(gone, gone_keys, new_keys)
        return new, gone


def one_line(line: str) -> str:
    line = printable(line)
    return line if len(line) <= MAX_WIDTH else line[: MAX_WIDTH - 3] + "..."


def abridged(places: list[str]) -> str:
    return ", ".join(places[:MAX_PLACES] + ["..."] * (len(places) > MAX_PLACES))


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _surplus(items: list[T], keys: list[Any], other_keys: list[Any]) -> list[T]:
    unpaired = Counter(other_keys)
    surplus = []
    for item, key in zip(items, keys):
        unpaired[key] -= 1
        if unpaired[key] < 0:
            surplus.append(item)
    return surplus


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
