"""Of all the attempts to match a pattern, the one that got furthest, in words."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Iterable, NamedTuple

from harness.ir.model import Op, Tensor
from harness.ir.printing import form
from harness.query import patterns as p
from harness.query.criteria import spell
from harness.query.found import MAX_GROUPS
from harness.query.selection import actual, in_order
from harness.query.wording import mention
from harness.text import plural

if TYPE_CHECKING:
    from harness.query.program import QueryableProgram

# When two attempts matched as many ops, the one with the more specific complaint is nearer.
_VAGUE = ("type", "value", "feeding")


class Miss(NamedTuple):
    matched: Callable[[], list[Op]]
    node: p.Pattern
    #: A condition's name, or "akin", "same", "other", "inputs", "value", "guard" or "feeding".
    why: str
    culprit: Any
    reader: Op | None
    site: Op | Tensor
    #: What is at the site, behind any views.
    found: Op | Tensor


class NearMisses:
    def __init__(self, program: QueryableProgram) -> None:
        self.program = program
        self.score: tuple[int, bool] = (-1, False)
        self.nearest: list[Miss] = []

    def add(self, op_count: int, miss: Miss) -> None:
        if miss.why == "type" and miss.culprit is None and miss.reader is None:
            return  # Just one of the many ops that the pattern does not start at.
        score = (op_count, miss.why not in _VAGUE)
        if score > self.score:
            self.score, self.nearest = score, [miss]
        elif score == self.score and miss.site is self.nearest[0].site:
            self.nearest.append(miss)

    def lines(self, last_parts: Iterable[p.Call], *, any_found: bool) -> list[str]:
        if not self.nearest:
            wanted = _one_of(node.criteria.spelt_for(self.program) for node in last_parts)
            return [] if any_found else [f"The pattern ends in {wanted}, and there is no such op."]
        miss = self.nearest[0]
        matched = in_order(miss.matched())[::-1]
        lines = [f"The nearest miss matched {plural(len(matched), 'op')}" + ":."[not matched]]
        lines += [f"  {mention(op)}" for op in matched[:MAX_GROUPS]]
        lines += ["  ..."] * (len(matched) > MAX_GROUPS)
        return [
            *lines,
            f"It stopped at {_position(miss)}:",
            f"  wanted {_one_of(_wanted(self.program, miss) for miss in self.nearest)}",
            f"  found  {self._found(miss)}",
        ]

    def _found(self, miss: Miss) -> str:
        if isinstance(miss.node, p.Call) and miss.why in miss.node.criteria.conditions:
            has = actual(self.program, miss.culprit, miss.node.criteria, miss.why)
            return f"{mention(miss.culprit)}, with {has}"
        if miss.why == "inputs":
            return plural(len(miss.culprit.inputs), "input")
        return _thing(miss.found)


def _position(miss: Miss) -> str:
    if miss.reader is None or not isinstance(miss.site, Tensor):
        return _thing(miss.site)
    number = miss.reader.input_indices[miss.reader.inputs.index(miss.site)]
    return f"input {number} of {mention(miss.reader)}"


def _wanted(program: QueryableProgram, miss: Miss) -> str:
    node = miss.node
    if miss.why == "same":
        name = repr(node.name) if isinstance(node, p.Value) and node.name else "the same"
        return f"{name} as before: {_thing(miss.culprit)}"
    if isinstance(node, p.Call):
        if miss.why == "inputs":
            return f"at least {plural(len(node._parts), 'input')}"
        return "another " * (miss.why == "other") + node.criteria.spelt_for(program)
    if isinstance(node, p.Value):
        after = [f"that depends on {node.after!r}"] if node.after is not None else []
        conditions = [f"with {spell(node.conditions)}"] if node.conditions else []
        return " ".join(["a value", *conditions, *after])
    if isinstance(node, p.Feeding):
        return f"a value that also feeds {node.user!r}"
    assert isinstance(node, p.Guarded)
    return f"{spell({'where': node.condition})} to hold"


def _thing(thing: Op | Tensor) -> str:
    if isinstance(thing, Op):
        return mention(thing)
    if thing.producer is None:
        return f"{thing.name} {form(thing)}, which no op computes"
    return f"{mention(thing.producer)}, giving {form(thing)}"


def _one_of(options: Iterable[str]) -> str:
    return ", or ".join(dict.fromkeys(options))
