"""Finds a pattern's matches.

A search starts at each op where `planning` says that the pattern could end, and walks backwards,
since a value has one producer, backtracking over alternatives and operand orders. The work at one
op depends on the pattern, not on the program, so a search is linear in the program's size. The
exceptions reach arbitrarily far: an unbounded `repeated` that fails is retried from each link, and
`after` visits the ops between its two values. Python's stack grows only with the pattern's depth.
"""

from __future__ import annotations

from collections import Counter
from enum import Enum, auto
from itertools import islice, permutations
from typing import Any, Hashable, Iterable, Iterator, Union

import msgspec
from msgspec.structs import replace

from harness.errors import QueryError
from harness.ir import patterns as p
from harness.ir.criteria import Criteria, shape_test
from harness.ir.dtypes import plain_dtype
from harness.ir.flow import depends_on, earlier_forms, later_forms
from harness.ir.model import Op, Tensor
from harness.query.conditions import Test, can_hold, dtype_test, matching_ops, op_tests
from harness.query.index import IndexedProgram
from harness.query.matches import Match, Matched
from harness.query.planning import Plan
from harness.query.selection import in_order


class Failure(Enum):
    """Why a part of a pattern does not match, other than by a condition on an op."""

    NOT_THE_SAME = auto()
    ALREADY_MATCHED = auto()
    TOO_FEW_INPUTS = auto()
    VALUE = auto()
    GUARD = auto()
    FEEDING = auto()


#: A failure, or the name of the condition that an op does not meet.
Why = Union[Failure, str]


class PartialMatch(msgspec.Struct, frozen=True):
    """What has been matched so far. Never changed, so that backtracking has nothing to undo."""

    #: Ops and values, by the part of the pattern that must see the same one again.
    bound: dict[p.Pattern, Matched]
    #: Everything matched, as a linked list: (part of the pattern, op or tensor, earlier trail).
    trail: tuple[p.Pattern, Matched, Any] | None
    op_count: int
    #: In a search for the nearest miss: the one failure that has been overlooked.
    overlooked: Any = None

    def noting(self, node: p.Pattern, item: Matched) -> PartialMatch:
        return PartialMatch(self.bound, (node, item, self.trail), self.op_count, self.overlooked)

    def binding(self, node: p.Pattern, item: Matched) -> PartialMatch:
        count = self.op_count + isinstance(item, Op)
        return PartialMatch(
            {**self.bound, node: item}, (node, item, self.trail), count, self.overlooked
        )

    def next_repetition(self, start: PartialMatch) -> PartialMatch:
        """Ready for another repetition: forget the ops bound since `start`, keep the values."""
        bound = {
            n: t for n, t in self.bound.items() if n in start.bound or type(n) is p.ValuePattern
        }
        return replace(self, bound=bound)

    def key(self) -> Hashable:
        """Two states with the same key can go on in just the same ways."""
        return frozenset(self.bound.items()), self.overlooked is None

    def steps(self, *, since: PartialMatch | None = None) -> list[tuple[p.Pattern, Matched]]:
        steps, trail = [], self.trail
        while trail is not None and not (since and trail is since.trail):
            node, item, trail = trail
            steps.append((node, item))
        return steps[::-1]

    def ops(self) -> list[Op]:
        return [
            op for node, op in self.steps() if isinstance(op, Op) and isinstance(node, p.OpPattern)
        ]


START = PartialMatch({}, None, 0)


class Position(msgspec.Struct, frozen=True):
    """Where a part of the pattern is tried: at an operand of `reader`, or at one op exactly."""

    item: Matched
    reader: Op | None = None


class PatternSearch:
    """One pattern, spell-checked against one program."""

    def __init__(
        self,
        program: IndexedProgram,
        pattern: p.Pattern,
        name: str,
        through: frozenset[str],
        criteria: Criteria,
    ) -> None:
        self.program, self.pattern = program, pattern
        self.through, self.criteria = through, criteria
        nodes = list(p.nodes(pattern))
        p.check_value_names(nodes)
        #: Parts written for another dialect are left out, and never match.
        self.op_tests = {
            node: op_tests(program, node.criteria)
            for node in nodes
            if isinstance(node, p.OpPattern) and can_hold(program, node.criteria)
        }
        self.value_tests = {n: self._value_tests(n) for n in nodes if isinstance(n, p.ValuePattern)}
        uses = Counter(part for node in nodes for part in node._parts)
        self.reused = {part for part, count in uses.items() if count > 1}
        self.names = [n.name for n in nodes if isinstance(n, (p.Named, p.ValuePattern)) and n.name]
        if not self._possible(pattern):
            raise QueryError(f"The pattern {name} has no form for {program.compiler} programs.")
        self.plan = Plan(program, through)
        #: Parts that need an op type which the program lacks.
        self.hopeless = {node for node in nodes if not self.plan.start_count(node)}
        self.last_parts = [node for node in p.last_ops(pattern) if node in self.op_tests]

    def matches(self) -> list[Match]:
        found: list[Match] = []
        inside: set[Matched] = set()
        ends = in_order(self.plan.ends(self.pattern))
        for root in reversed(matching_ops(self.program, self.criteria, ends)):
            ways = () if root in inside else self._match(self.pattern, Position(root), START)
            for state in islice(ways, 1):
                steps = state.steps()
                # A chain is one match, not one for each link.
                inside.update([op for node, op in steps if node in self.last_parts])
                found.append(self._match_of(steps, root))
        return found[::-1]

    def _match(
        self, node: p.Pattern, position: Position, state: PartialMatch
    ) -> Iterable[PartialMatch]:
        if node in self.hopeless:
            return ()
        if node in state.bound:
            return self._again(node, position, state)
        if isinstance(node, p.OpPattern):
            return self._with_operands(node, position, state)
        if isinstance(node, p.ValuePattern):
            return self._value(node, position, state)
        if isinstance(node, (p.Either, p.Repeated)):
            return self._choice(node, position, state)
        if isinstance(node, p.Wrapper):
            ways = self._match(node.inner, position, state)
            return (way for inner in ways for way in self._wrapped(node, position, state, inner))
        return (state,)

    def _choice(
        self, node: p.Either | p.Repeated, position: Position, state: PartialMatch
    ) -> Iterator[PartialMatch]:
        """Once chosen, the choice stands wherever else the pattern uses it."""
        if isinstance(node, p.Repeated):
            ways = self._chain(node, position, state)
        else:
            ways = (way for option in node._parts for way in self._match(option, position, state))
        for way in ways:
            if node in self.reused:
                chosen = self._matched_at(node, position, state, way)
                way = replace(way, bound={**way.bound, node: chosen})
            yield way

    def _again(
        self, node: p.Pattern, position: Position, state: PartialMatch
    ) -> Iterator[PartialMatch]:
        item = state.bound[node]
        if isinstance(item, Op):
            is_there = item in self._producers(position)
        else:
            is_there = isinstance(position.item, Tensor) and self._original(position.item) is item
        if is_there:
            yield state
        else:
            self._miss(state, node, position, Failure.NOT_THE_SAME, item)

    def _call(
        self, node: p.OpPattern, position: Position, state: PartialMatch
    ) -> Iterator[tuple[Op, PartialMatch]]:
        """The ops at the position that fit the node itself, whatever its operands."""
        tests = self.op_tests.get(node)
        if tests is None:
            return
        closest: tuple[Why, Op | None] | None = ("type", None)
        for op in self._producers(position):
            failed: Why | None = _first_failed(tests, op)
            if failed is None and op in state.bound.values():
                failed = Failure.ALREADY_MATCHED
            if failed is None:
                closest = None
                yield op, state.binding(node, op)
            elif closest and failed != "type":
                closest = failed, op
        if closest:
            self._miss(state, node, position, *closest)

    def _with_operands(
        self, node: p.OpPattern, position: Position, start: PartialMatch
    ) -> Iterator[PartialMatch]:
        parts = node._parts
        for op, state in self._call(node, position, start):
            if not parts:
                yield state
            elif isinstance(parts[0], p.Each):
                yield from self._each(parts[0], op, state)
            else:
                for inputs in self._orders(node, op, state):
                    yield from self._in_turn(parts, inputs, op, state)

    def _orders(
        self, node: p.OpPattern, op: Op, state: PartialMatch
    ) -> Iterable[tuple[Tensor, ...]]:
        count = len(node._parts)
        if len(op.inputs) < count:
            self._miss(state, node, Position(op), Failure.TOO_FEW_INPUTS, op)
            return ()
        commutative = op.traits.commutative if node.commutative is None else node.commutative
        return permutations(op.inputs, count) if commutative else [op.inputs[:count]]

    def _in_turn(
        self, parts: tuple[p.Pattern, ...], inputs: tuple[Tensor, ...], op: Op, state: PartialMatch
    ) -> Iterable[PartialMatch]:
        if not parts:
            return (state,)
        firsts = self._match(parts[0], Position(inputs[0], op), state)
        if len(parts) == 1:
            return firsts
        return (way for first in firsts for way in self._in_turn(parts[1:], inputs[1:], op, first))

    def _each(self, node: p.Each, op: Op, start: PartialMatch) -> Iterable[PartialMatch]:
        states = [start] if op.inputs else []
        for tensor in op.inputs:
            distinct: dict[Hashable, PartialMatch] = {}
            for state in states:
                for matched in self._match(node.inner, Position(tensor, op), state):
                    matched = matched.next_repetition(start)
                    distinct.setdefault(matched.key(), matched)
            states = list(distinct.values())
        return states

    def _chain(
        self, node: p.Repeated, position: Position, start: PartialMatch
    ) -> Iterator[PartialMatch]:
        """Grow the chain a link at a time, then try what precedes it, longest chain first."""
        levels = [[(position, start)]]
        seen: set[Hashable] = set()
        while levels[-1] and len(levels) - 1 != node.at_most and node.step not in self.hopeless:
            # Past the least length, a place reached before has nothing new to offer.
            length = min(len(levels), node.at_least)
            level = []
            for link in (link for end in levels[-1] for link in self._links(node.step, *end)):
                state = link[1] if node.at_most == 1 else link[1].next_repetition(start)
                key = (link[0].item, length, state.key())
                if key not in seen:
                    seen.add(key)
                    level.append((link[0], state))
            levels.append(level)
        for level in reversed(levels[node.at_least :]):
            for end, state in level:
                yield from self._match(node.start, end, state)

    def _links(
        self, step: p.OpPattern, position: Position, state: PartialMatch
    ) -> Iterator[tuple[Position, PartialMatch]]:
        for op, entered in self._call(step, position, state):
            for inputs in self._orders(step, op, entered):
                for matched in self._in_turn(step._parts[1:], inputs[1:], op, entered):
                    yield Position(inputs[0], op), matched

    def _value(
        self, node: p.ValuePattern, position: Position, state: PartialMatch
    ) -> Iterator[PartialMatch]:
        assert isinstance(position.item, Tensor)
        forms = earlier_forms(position.item, self.through)
        if all(test(forms) for test in self.value_tests[node]) and (
            node.after is None or depends_on(position.item, self._earlier(node.after, state))
        ):
            yield state.binding(node, forms[-1])
        else:
            self._miss(state, node, position, Failure.VALUE, None)

    def _wrapped(
        self, node: p.Wrapper, position: Position, start: PartialMatch, state: PartialMatch
    ) -> Iterator[PartialMatch]:
        if isinstance(node, p.Named):
            yield state.noting(node, self._matched_at(node, position, start, state))
        elif isinstance(node, p.Guarded):
            if self._holds(node, state, self._matched_at(node, position, start, state)):
                yield state
            else:
                self._miss(state, node, position, Failure.GUARD, None)
        elif isinstance(node, p.Feeding):
            item = position.item
            values = [self._original(item)] if isinstance(item, Tensor) else item.outputs
            forms = [form for tensor in values for form in later_forms(tensor, self.through)]
            for user in dict.fromkeys(op for form in forms for op in form.consumers):
                if user is not position.reader:
                    yield from self._match(node.user, Position(user), state)
            self._miss(state, node, position, Failure.FEEDING, None)

    def _matched_at(
        self, node: p.Pattern, position: Position, start: PartialMatch, state: PartialMatch
    ) -> Matched:
        """What `node` has matched there since `start`: an op, or failing that the value."""
        if isinstance(position.item, Op):
            return position.item
        while isinstance(node, p.Wrapper):
            node = node.inner
        if node in state.bound:
            return state.bound[node]
        matched = {item for _, item in state.steps(since=start)} | set(start.bound.values())
        ops = [] if isinstance(node, p.Anything) else self._producers(position)
        return next((op for op in ops if op in matched), self._original(position.item))

    def _producers(self, position: Position) -> list[Op]:
        if isinstance(position.item, Op):
            return [position.item]
        return [
            form.producer for form in earlier_forms(position.item, self.through) if form.producer
        ]

    def _original(self, tensor: Tensor) -> Tensor:
        return earlier_forms(tensor, self.through)[-1]

    def _earlier(self, node: p.Pattern, state: PartialMatch) -> Any:
        if node not in state.bound:
            raise QueryError(f"after={node!r} must name a value that is matched further left.")
        return state.bound[node]

    def _match_of(self, steps: list[tuple[p.Pattern, Matched]], root: Matched) -> Match:
        captures: dict[str, dict[Matched, None]] = {name: {} for name in self.names}
        ops = []
        for node, item in steps:
            if isinstance(node, p.OpPattern) and isinstance(item, Op):
                ops.append(item)
            elif isinstance(node, (p.Named, p.ValuePattern)) and node.name:
                captures[node.name][item] = None
        root = root if isinstance(root, Op) else ops[0]
        return Match(root, ops, {name: list(items) for name, items in captures.items()})

    def _holds(self, node: p.Guarded, state: PartialMatch, item: Matched) -> bool:
        return node.condition(self._match_of(state.steps(), item))

    def _miss(
        self, state: PartialMatch, node: p.Pattern, position: Position, why: Why, culprit: Any
    ) -> None:
        """Told of every failure. Only a search for the nearest miss listens."""

    def _value_tests(self, node: p.ValuePattern) -> list[Test]:
        """Tests of a value's forms, from the operand back to the original."""
        tests: list[Test] = []
        wanted = node.conditions
        if "shape" in wanted:
            has_shape = shape_test(wanted["shape"])
            tests.append(lambda forms: any(has_shape(form.shape) for form in forms))
        if "dtype" in wanted:
            has_dtype = dtype_test(self.program, wanted["dtype"])
            tests.append(lambda forms: has_dtype(plain_dtype(forms[0].dtype)))
        if "computed" in wanted:
            tests.append(lambda forms: (forms[-1].producer is not None) == wanted["computed"])
        return tests

    def _possible(self, node: p.Pattern) -> bool:
        """Whether some choice among the alternatives uses only this dialect's op types."""
        if isinstance(node, p.Either):
            return any(map(self._possible, node._parts))
        if isinstance(node, p.Repeated) and node.at_least == 0:
            return self._possible(node.start)
        if isinstance(node, p.OpPattern) and node not in self.op_tests:
            return False
        return all(map(self._possible, node._parts))


def _first_failed(tests: dict[str, Test], op: Op) -> str | None:
    for key, test in tests.items():
        if not test(op):
            return key
    return None
