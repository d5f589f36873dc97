"""Of all the attempts to match a pattern, the one that got furthest, in words.

The search runs again, listening to its failures. It may also overlook one wrong or extra op, so
that a block with a single fault near its end is not taken for something quite unlike it.
"""

from __future__ import annotations

from itertools import islice
from typing import Any, Collection, Iterable, Iterator, NamedTuple

from msgspec.structs import replace

from harness.ir import patterns as p
from harness.ir.criteria import spell
from harness.ir.model import Op, Tensor
from harness.ir.printing import form, mention
from harness.query.answers import MAX_GROUPS
from harness.query.conditions import matching_ops, spelt_for
from harness.query.index import IndexedProgram
from harness.query.matches import Match, Matched
from harness.query.search import START, Failure, PartialMatch, PatternSearch, Position, Why
from harness.query.selection import actual, in_order
from harness.text import plural

# When two attempts matched as many ops, the one with the more specific complaint is nearer.
_VAGUE = ("type", Failure.VALUE, Failure.FEEDING)
_MAX_WAYS = 50  # of overlooking a fault, at one op


class Miss(NamedTuple):
    node: p.Pattern
    position: Position
    why: Why
    culprit: Any


class Attempt(NamedTuple):
    score: tuple[int, bool]
    state: PartialMatch
    miss: Miss
    #: Every failure on the way from the same last op. Some are about the same position.
    others: list[Miss]


class NearMissSearch(PatternSearch):
    _nearest: Attempt | None
    _misses: list[Miss]
    _taken: set[Op]

    def explain(self, found: Collection[Match], scopes: Collection[str]) -> list[str]:
        """Looks first in `scopes`, where the baseline had matches that are now gone."""
        self.hopeless = set()  # What the program lacks is often the very thing to say.
        self._taken = taken = {op for match in found for op in match.ops}
        ops = matching_ops(
            self.program, self.criteria, (op for op in self.program.ops if op not in taken)
        )
        nearest = self._nearest_among(op for op in ops if op.scope in scopes)
        if nearest is None:
            nearest = self._nearest_among(ops)
            # Beside real matches, only something much like them is worth a mention.
            if nearest and 3 * nearest.score[0] < 2 * min((len(m.ops) for m in found), default=0):
                return []
        if nearest is None:
            wanted = _one_of(spelt_for(self.program, node.criteria) for node in self.last_parts)
            return [] if taken else [f"The pattern ends in {wanted}, and there is no such op."]
        _, state, miss, others = nearest
        matched = in_order(state.ops())
        alike = [
            other for other in others if other.position == miss.position and other.why == "type"
        ]
        wants = [*alike, miss] if miss.why == "type" else [miss]
        parts = p.nodes(self.pattern)
        optional = {
            part.step for part in parts if isinstance(part, p.Repeated) and not part.at_least
        }
        wants = [want for want in wants if want.node not in optional] or wants
        return [
            f"The nearest miss matches {plural(len(matched), 'op')}" + ":."[not matched],
            *(f"  {mention(op)}" for op in matched[:MAX_GROUPS]),
            *["  ..."] * (len(matched) > MAX_GROUPS),
            f"It fails at {_where(miss)}:",
            f"  wanted {_one_of(_wanted(self.program, want) for want in wants)}",
            f"  found  {self._found(miss)}",
        ]

    def _nearest_among(self, roots: Iterable[Op]) -> Attempt | None:
        self._nearest = None
        for root in roots:
            before, self._misses = self._nearest, []
            for state in islice(self._match(self.pattern, Position(root), START), _MAX_WAYS):
                if state.overlooked is None:
                    self._nearest = before  # A match, inside a longer one.
                    break
                self._consider(state, state.overlooked)
        return self._nearest

    def _consider(self, state: PartialMatch, miss: Miss) -> None:
        # An op of the wanted family is nearly right, and counts as a matched op.
        is_similar = miss.why == "type" and _is_similar(self.program, miss.node, miss.culprit)
        is_specific = is_similar or miss.why not in _VAGUE
        count = len(set(state.ops()) - self._taken) if self._taken else state.op_count
        score = (count + is_similar, is_specific)
        # Any op at all can stand for the last one, so that needs more evidence.
        if not is_specific and count < (2 if miss.position.reader is None else 1):
            return
        if self._nearest is None or score > self._nearest.score:
            self._nearest = Attempt(score, state, miss, self._misses)

    def _miss(
        self, state: PartialMatch, node: p.Pattern, position: Position, why: Why, culprit: Any
    ) -> None:
        if state.overlooked is None:
            self._misses.append(Miss(node, position, why, culprit))
            self._consider(state, self._misses[-1])

    def _call(
        self, node: p.OpPattern, position: Position, state: PartialMatch
    ) -> Iterator[tuple[Op, PartialMatch]]:
        fitting = list(super()._call(node, position, state))
        yield from fitting
        if fitting or state.overlooked is not None or node not in self.op_tests:
            return
        failure = self._misses[-1]
        op = failure.culprit or self._behind_views(position)
        if not isinstance(op, Op) or op in state.bound.values():
            return
        excused = replace(state, overlooked=failure._replace(culprit=op))
        yield op, replace(excused, bound={**state.bound, node: op})  # A wrong op...
        if position.reader is not None and op.inputs:
            # ...or an extra one.
            yield from super()._call(node, Position(op.inputs[0], op), excused)

    def _holds(self, node: p.Guarded, state: PartialMatch, item: Matched) -> bool:
        # A user's function is never shown an op that its pattern did not ask for.
        return state.overlooked is not None or super()._holds(node, state, item)

    def _behind_views(self, position: Position) -> Matched | None:
        if isinstance(position.item, Op):
            return None if position.item.family in self.through else position.item
        return self._original(position.item).producer

    def _found(self, miss: Miss) -> str:
        node, why = miss.node, miss.why
        if isinstance(node, p.OpPattern) and isinstance(why, str) and why != "type":
            has = actual(self.program, miss.culprit, node.criteria, why)
            return f"{mention(miss.culprit)}, with {has}"
        if miss.why == Failure.TOO_FEW_INPUTS:
            return plural(len(miss.culprit.inputs), "input")
        item = miss.position.item
        return _name(item if isinstance(item, Op) else self._original(item))


def _is_similar(program: IndexedProgram, node: p.Pattern, op: Op | None) -> bool:
    if op is None or op.family == "other" or not isinstance(node, p.OpPattern):
        return False
    return any(program.dialect.traits(name).family == op.family for name in node.criteria.types)


def _where(miss: Miss) -> str:
    if miss.position.reader is None or not isinstance(miss.position.item, Tensor):
        return _name(miss.position.item)
    number = miss.position.reader.input_indices[
        miss.position.reader.inputs.index(miss.position.item)
    ]
    return f"input {number} of {mention(miss.position.reader)}"


def _wanted(program: IndexedProgram, miss: Miss) -> str:
    node = miss.node
    if miss.why == Failure.NOT_THE_SAME:
        name = repr(node.name) if isinstance(node, p.ValuePattern) and node.name else "the same"
        return f"{name} as before: {_name(miss.culprit)}"
    if isinstance(node, p.OpPattern):
        if miss.why == Failure.TOO_FEW_INPUTS:
            return f"at least {plural(len(node._parts), 'input')}"
        return "another " * (miss.why == Failure.ALREADY_MATCHED) + spelt_for(
            program, node.criteria
        )
    if isinstance(node, p.ValuePattern):
        after = [f"that depends on {node.after!r}"] if node.after is not None else []
        conditions = [f"with {spell(node.conditions)}"] if node.conditions else []
        return " ".join(["a value", *conditions, *after])
    if isinstance(node, p.Feeding):
        return f"a value that also feeds {node.user!r}"
    assert isinstance(node, p.Guarded)
    return f"{spell({'where': node.condition})} to hold"


def _name(item: Op | Tensor) -> str:
    if isinstance(item, Op):
        return mention(item)
    if item.producer is None:
        return f"{item.name} {form(item)}, which no op computes"
    return f"{mention(item.producer)}, giving {form(item)}"


def _one_of(options: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(options))
