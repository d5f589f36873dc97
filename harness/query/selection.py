"""Selections of ops: narrowing, combining, walking, and claims about order and paths."""

from __future__ import annotations

from operator import attrgetter
from typing import Any, Callable, Hashable, Iterable, Set

from harness.errors import QueryError
from harness.ir import flow
from harness.ir.criteria import Criteria
from harness.ir.model import Op, Part
from harness.ir.printing import form, mention, place, placement
from harness.query.answers import MAX_GROUPS, Found, Verdict, abridged, joined
from harness.query.conditions import dtype_of, graph_of, matching_ops, name_of, op_tests, shape_of
from harness.query.index import IndexedProgram
from harness.query.numbers import constants_read, plain
from harness.query.spelling import check_attribute

_PLAIN_FIELDS = ("type", "base_type", "family", "scope", "ipu", "stage", "phase", "cadence")


def op_fields(program: IndexedProgram) -> dict[str, Callable[[Op], Any]]:
    return {
        **{name: attrgetter(name) for name in _PLAIN_FIELDS},
        "name": name_of,
        "graph": lambda op: graph_of(program, op),
        "outlined": lambda op: bool(op.calls),
        "during": lambda op: program.passes[op.index][0],
        "dtype": dtype_of,
        "shape": shape_of,
        "input_shapes": lambda op: [tensor.shape for tensor in op.inputs],
        "reads": lambda op: [flow.earlier_forms(tensor)[-1].name for tensor in op.inputs],
        "writes": lambda op: [tensor.name for tensor in op.outputs],
        "value": lambda op: [plain(value) for value, _ in constants_read(program.dialect, op)],
        "source": attrgetter("source"),
        "computes": lambda op: [each.base_type for each in op.computes],
    }


def in_order(ops: Iterable[Op | None]) -> list[Op]:
    return sorted({op for op in ops if op is not None}, key=attrgetter("index"))


class Ops(Found[Op]):
    """A selection. Combine selections of one program with `|`, `&` and `-`."""

    _NOUNS = ("op", "ops")
    _criteria: Criteria | None = None

    def select(self, *types: str, **conditions: Any) -> Ops:
        """Those of these ops that have one of the types and meet every condition."""
        criteria = Criteria(types, conditions)
        chosen = self._then(
            joined(self._question, str(criteria)),
            lambda ops: matching_ops(ops._program, criteria, ops.items),
        )
        chosen._criteria = criteria
        return chosen

    def __or__(self, other: Ops) -> Ops:
        return self._combine("|", other, set.union)

    def __and__(self, other: Ops) -> Ops:
        return self._combine("&", other, set.intersection)

    def __sub__(self, other: Ops) -> Ops:
        return self._combine("-", other, set.difference)

    def producers(self, *, input: int | None = None, through: str | Iterable[str] = ()) -> Ops:
        """The ops that make these ops' inputs, or only the input with the given number.

        `through` may hold "views", "copies", "casts" and "stashes".
        """
        __tracebackhide__ = True
        families = flow.families_through(through)
        if input is not None and not any(op.input(input) for op in self):
            raise QueryError(f"None of {self!r} has an input {input!r}.")
        return self._then(
            f"producers of ({self._question})",
            lambda ops: in_order(
                flow.earlier_forms(tensor, families)[-1].producer
                for op in ops
                for index, tensor in zip(op.input_indices, op.inputs)
                if input in (None, index)
            ),
        )

    def consumers(self, *, through: str | Iterable[str] = ()) -> Ops:
        """The ops that read these ops' outputs. `through` is as for `producers`."""
        __tracebackhide__ = True
        families = flow.families_through(through)
        return self._then(
            f"consumers of ({self._question})",
            lambda ops: in_order(
                user for op in ops for tensor in op.outputs for user in flow.users(tensor, families)
            ),
        )

    def all(self, *types: str, **conditions: Any) -> Verdict:
        """Whether every op has one of the types and meets the conditions. Fails if empty."""
        __tracebackhide__ = True
        criteria = Criteria(types, conditions)
        tests = op_tests(self._program, criteria)
        if not tests:
            raise QueryError("all() needs a type or a condition. To check for presence, omit it.")
        faults: dict[str, list[str]] = {}
        for op in self:
            key = next((key for key, test in tests.items() if not test(op)), None)
            if key is not None:
                fault = f"{op.type} with {actual(self._program, op, criteria, key)}"
                faults.setdefault(op.type if key == "type" else fault, []).append(place(op))
        failing = sum(map(len, faults.values()))
        evidence = [
            f"Wanted {criteria} of {self._heading()}",
            f"{failing:,} of them {'differs' if failing == 1 else 'differ'}" + ":."[not failing],
            *(f"  {len(at):>3} x {fault}: {abridged(at)}" for fault, at in faults.items()),
        ]
        if len(faults) > MAX_GROUPS:
            evidence[2 + MAX_GROUPS :] = ["  and more"]
        return Verdict(not faults, f"all have {criteria}", evidence, self)

    def before(self, other: Ops) -> Verdict:
        """Whether the schedule has all of these ops before any of the other's."""
        __tracebackhide__ = True
        self._check_same_program(other)
        self._program._check_scheduled()
        last, first = self[-1], other[0]
        evidence = [
            f"The last of {self._heading()} is {mention(last)}.",
            f"The first of {other._heading()} is {mention(first)}.",
        ]
        claim = f"({self._question}) before ({other._question})"
        return Verdict(last.index < first.index, claim, evidence, self, other)

    def reaches(self, other: Ops, *, only_via: Ops | None = None) -> Verdict:
        """Whether data flows from any of these ops to any of the other's.

        With `only_via`, every such path must also have one of those ops inside it. A path enters a
        loop's body and leaves through its results, but is not followed into the next trip.
        """
        __tracebackhide__ = True
        self._check_same_program(other)
        claim = f"({self._question}) reaches ({other._question})"
        path = flow.shortest_path(self, set(other))
        holds, evidence = bool(path), ["There is a path:", *_path_lines(path)]
        if only_via is not None:
            self._check_same_program(only_via)
            claim += f" only via ({only_via._question})"
            bypass = flow.shortest_path(self, set(other), blocked=set(only_via))
            if bypass:
                holds = False
                evidence = [f"A path avoids all {only_via._heading()}", *_path_lines(bypass)]
        if not path:
            evidence = [f"There is no path from {self._heading()}", f"to {other._heading()}"]
        return Verdict(holds, claim, evidence, self, other, *filter(None, [only_via]))

    def _then(self, question: str, step: Callable[[Ops], Iterable[Op]]) -> Ops:
        __tracebackhide__ = True

        def ask(program: IndexedProgram) -> Ops:
            return self._ask(program)._then(question, step)  # type: ignore

        return self._like(step(self), question, ask)

    def _combine(self, sign: str, other: Ops, combine: Callable[..., Set[Op]]) -> Ops:
        self._check_same_program(other)
        return Ops(
            self._program,
            in_order(combine(set(self.items), other.items)),
            f"({self._question or 'all'}) {sign} ({other._question or 'all'})",
            lambda program: self._ask(program)._combine(sign, other._ask(program), combine),  # type: ignore
            self,
            other,
        )

    def _check_same_program(self, other: Ops) -> None:
        if not isinstance(other, Ops):
            raise QueryError(f"Expected a selection, as select() gives, not {other!r}.")
        if other._program.ops is not self._program.ops:
            raise QueryError(f"{self!r} and {other!r} are selections of different programs.")

    def _fields(self) -> dict[str, Callable[[Op], Any]]:
        return op_fields(self._program)

    def _reader(self, key: str | Callable[[Op], Any]) -> Callable[[Op], Any]:
        if key == "value":  # An attribute has this name too, and comes first.
            captured = Part.VALUES not in self._program.missing
            read = super()._reader(key)
            return lambda op: op.attributes.get(key, (read(op) or None) if captured else None)
        if callable(key) or key in self._fields():
            return super()._reader(key)
        check_attribute(self._program, key, also=self._fields())
        return lambda op: op.attributes.get(key)

    def _describe(self, op: Op) -> tuple[str, str]:
        what = op.type if shape_of(op) is None else f"{op.type} {form(op.outputs[0])}"
        during = " and ".join(self._program.passes[op.index])
        return joined(what, placement(op.ipu, op.stage, op.phase), during), place(op)

    def _likeness(self, op: Op) -> tuple[Hashable, Hashable]:
        kind = op.base_type, self._program.passes[op.index][0]
        elements = tuple(tensor.elements for tensor in op.inputs)
        return (kind, op.ipu, op.stage, elements), (kind, op.scope)

    def _advice(self, before: Found[Op] | None) -> list[str]:
        """For an empty selection: the condition that emptied it, and what was there."""
        if self.items or self._criteria is None:
            return []
        source: Any = self._sources[0]
        left = source.items
        if not left:
            return source._advice(None)  # type: ignore[no-any-return]
        for key, test in op_tests(self._program, self._criteria).items():
            if not any(map(test, left)):
                seen = dict.fromkeys(actual(self._program, op, self._criteria, key) for op in left)
                if key == "type" and not source._question:
                    words = [name.lower() for name in self._criteria.types]
                    like = [
                        t for t in self._program.types() if any(_is_similar(t, w) for w in words)
                    ]
                    return [f"Types with a like name: {abridged(like)}"] if like else []
                return [f"Before the condition on {key}: {len(left):,}, with {abridged([*seen])}"]
            left = list(filter(test, left))
        return []


def actual(program: IndexedProgram, op: Op, criteria: Criteria, key: str) -> str:
    """What the op has, where the condition `key` wanted something else."""
    if key == "where":
        return "where=False"
    if key == "attributes":
        have = op.attributes
        return ", ".join(
            f"{name}={have[name]!r}" if name in have else f"no {name}"
            for name in criteria.conditions[key]
        )
    return f"{key}={op_fields(program)[key](op)!r}"


def _is_similar(op_type: str, word: str) -> bool:
    return word in op_type.lower() or op_type.lower() in word


def _path_lines(path: list[Op]) -> list[str]:
    inner = [op for op in path[1:-1] if op.family != "view"]
    lines = [f"  {mention(op)}" for op in path[:1] + inner + path[1:][-1:]]
    if len(lines) > MAX_GROUPS:
        half = MAX_GROUPS // 2
        lines[half:-half] = [f"  ... {len(lines) - 2 * half:,} more"]
    return lines
