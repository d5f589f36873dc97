"""The pattern language. A pattern is an immutable expression; `query.search` matches it.

Using one pattern object twice asks for the same op or value twice. Two `op(...)` objects ask for
two different ops.
"""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable, Iterator, Sequence

from harness.errors import QueryError
from harness.ir.criteria import Criteria, several, shape_test, spell


class Pattern:
    """Made by `op`, `value`, `optional` and `repeated`. `a | b` matches either."""

    _parts: tuple[Pattern, ...] = ()

    def __or__(self, other: Pattern) -> Pattern:
        return Either(self, _operand(other))

    def __bool__(self) -> bool:
        raise QueryError("A pattern is neither true nor false. Pass it to find(); join with `|`.")

    def named(self, name: str) -> Pattern:
        """Capture what this matches, as `match[name]`."""
        return Named(self, name)

    def where(self, condition: Callable[[Any], bool]) -> Pattern:
        """Match only if `condition` holds. It sees what has been captured so far."""
        if not callable(condition):
            raise QueryError(f"where() takes a function of a match, not {condition!r}.")
        return Guarded(self, condition)

    def feeding(self, user: Pattern) -> Pattern:
        """Match only if the value is also read by an op that matches `user`."""
        last_ops(_operand(user))
        return Feeding(self, user)


class Anything(Pattern):
    def __repr__(self) -> str:
        return "..."


class ValuePattern(Pattern):
    def __init__(self, name: str, conditions: dict[str, Any], after: Pattern | None) -> None:
        self.name, self.conditions, self.after = name, conditions, after

    def __repr__(self) -> str:
        conditions = (
            self.conditions if self.after is None else {**self.conditions, "after": self.after}
        )
        return self.name or f"value({spell(conditions)})"


class OpPattern(Pattern):
    def __init__(self, criteria: Criteria, operands: Sequence[Pattern], order: bool | None) -> None:
        self.criteria, self._parts, self.commutative = criteria, tuple(operands), order

    def __repr__(self) -> str:
        name = "|".join(map(str, self.criteria.types)) or "op"
        inside = [*map(repr, self._parts), spell(self.criteria.conditions)]
        return f"{name}({', '.join(filter(None, inside))})" if any(inside) else name


class Either(Pattern):
    def __init__(self, *options: Pattern) -> None:
        self._parts = options

    def __repr__(self) -> str:
        return " | ".join(map(repr, self._parts))


class Wrapper(Pattern):
    """A pattern that adds something to the one inside it."""

    def __init__(self, inner: Pattern) -> None:
        self.inner, self._parts = inner, (inner,)

    def __repr__(self) -> str:
        return repr(self.inner)


class Named(Wrapper):
    def __init__(self, inner: Pattern, name: str) -> None:
        super().__init__(inner)
        self.name = name


class Guarded(Wrapper):
    def __init__(self, inner: Pattern, condition: Callable[[Any], bool]) -> None:
        super().__init__(inner)
        self.condition = condition


class Feeding(Wrapper):
    def __init__(self, inner: Pattern, user: Pattern) -> None:
        super().__init__(inner)
        self.user, self._parts = user, (inner, user)


class Each(Wrapper):
    def __repr__(self) -> str:
        return f"each({self.inner!r})"


class Repeated(Pattern):
    def __init__(self, step: OpPattern, at_least: int, at_most: int | None) -> None:
        self.step, self.at_least, self.at_most = step, at_least, at_most
        self.start = step._parts[0]
        self._parts = (step,)

    def __repr__(self) -> str:
        return f"{'optional' if self.at_most == 1 else 'repeated'}({self.step!r})"


def op(
    types: str | Sequence[str] = (),
    *operands: Any,
    commutative: bool | None = None,
    **conditions: Any,
) -> Pattern:
    """An op of the given type, or types, whose first inputs match `operands`.

    Args:
        types: One op type, several, or `()` for any.
        operands: Patterns, or `...` for any operand.
        commutative: Whether the operands match in any order. By default, those of sums, products
            and the like do.
        conditions: Those of `select`.

    Raises:
        QueryError: An operand is no pattern, or a condition is unknown or empty.

    Example:
        >>> len(bert.find(op((), op(family="matmul"), family="softmax")))
        4
    """
    if isinstance(types, Pattern):
        raise QueryError("op() takes the type first. For any type, write op((), ...).")
    parts = [part if isinstance(part, Each) else _operand(part) for part in operands]
    if len(parts) > 1 and any(isinstance(part, Each) for part in parts):
        raise QueryError("each() stands for all of an op's inputs, so it must be the only operand.")
    return OpPattern(Criteria(several(types), conditions), parts, commutative)


def value(
    name: str = "",
    *,
    shape: Sequence[Any] | None = None,
    dtype: str | Sequence[str] | None = None,
    computed: bool | None = None,
    after: Pattern | None = None,
) -> Pattern:
    """Any tensor, captured as `name` if given.

    Args:
        name: The key of the tensor in a match.
        shape, dtype: As for `select`.
        computed: False asks for a weight, a constant or an input.
        after: A value, matched further left, that this one must depend on through any ops.

    Raises:
        QueryError: `shape` is no shape, or `after` is no value.

    Example:
        >>> lookups = bert.find(op((), value("table", computed=False), family="gather"))
        >>> lookups[0]["table"].shape[1]
        32
    """
    if shape is not None:
        shape_test(shape)
    if after is not None and not isinstance(after, ValuePattern):
        raise QueryError(f"after= takes a value(), not {after!r}.")
    given = {"shape": shape, "dtype": dtype, "computed": computed}
    return ValuePattern(
        name, {key: wanted for key, wanted in given.items() if wanted is not None}, after
    )


def optional(step: Pattern) -> Pattern:
    """`step`, or only its first operand. Raises QueryError unless it is an `op` with one.

    >>> optional(op((), ..., family="cast"))
    optional(op(..., family='cast'))
    """
    return repeated(step, at_least=0, at_most=1)


def repeated(step: Pattern, *, at_least: int = 1, at_most: int | None = None) -> Pattern:
    """A chain of `step`, each the first operand of the next, from `step`'s own first operand.

    Raises QueryError unless `step` is an `op` with an operand, and the bounds allow a chain.

    >>> repeated(op((), ..., family="cast"), at_most=3)
    repeated(op(..., family='cast'))
    """
    if not isinstance(step, OpPattern) or not step._parts or isinstance(step._parts[0], Each):
        raise QueryError(
            f"Only an op(...) with a first operand can be skipped or repeated: {step!r}"
        )
    if at_least < 0 or (at_most is not None and at_most < max(at_least, 1)):
        raise QueryError(f"No chain has at least {at_least} and at most {at_most} ops.")
    return Repeated(step, at_least, at_most)


def each(operand: Pattern) -> Pattern:
    """As an op's only operand: every input matches. Values are shared; ops are matched afresh.

    >>> op((), each(op(family="matmul")))
    op(each(op(family='matmul')))
    """
    return Each(_operand(operand))


def nodes(pattern: Pattern) -> Iterator[Pattern]:
    """Every part of a pattern, once."""
    found = {pattern: None}
    waiting = [pattern]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += [part for part in dict.fromkeys(node._parts) if part not in found]
        found.update(dict.fromkeys(node._parts))


def check_value_names(parts: Sequence[Pattern]) -> None:
    """Two `value("x")` look like one shared value, but would match two different ones."""
    names = Counter(part.name for part in parts if isinstance(part, ValuePattern) and part.name)
    for name, count in names.items():
        if count > 1:
            raise QueryError(f"There are {count} value({name!r}). Make one, and use it each time.")


def last_ops(pattern: Pattern) -> list[OpPattern]:
    """The parts at which a match can end."""
    if isinstance(pattern, OpPattern):
        return [pattern]
    if isinstance(pattern, Repeated):
        return [pattern.step, *(last_ops(pattern.start) if pattern.at_least == 0 else ())]
    if isinstance(pattern, Either):
        return [node for option in pattern._parts for node in last_ops(option)]
    if isinstance(pattern, Wrapper) and not isinstance(pattern, Each):
        return last_ops(pattern.inner)
    raise QueryError(f"A pattern must end in an op, and this one can end in {pattern!r}.")


def _operand(given: Any) -> Pattern:
    if given is ...:
        return Anything()
    if isinstance(given, Each):
        raise QueryError("each() can only be the one operand of an op().")
    if not isinstance(given, Pattern):
        hint = f" For an op of that type, write op({given!r})." if isinstance(given, str) else ""
        raise QueryError(f"An operand is a pattern or `...`, not {given!r}.{hint}")
    return given
