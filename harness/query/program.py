"""A Program that answers questions."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from operator import attrgetter
from typing import Any, Callable, Iterable, TypeVar

from msgspec.structs import asdict

from harness.ir.families import base_type
from harness.ir.model import Op, Program
from harness.ir.stashes import find_stashes
from harness.query import library
from harness.query.calls import Calls, find_calls
from harness.query.criteria import Criteria, kind_of, name_test, number_test, spell, tensor_test
from harness.query.flow import earlier_forms, families_through, several
from harness.query.found import joined
from harness.query.matches import Match, Matches
from harness.query.near_miss import NearMissSearch
from harness.query.passes import passes
from harness.query.patterns import Pattern
from harness.query.pipeline import Copies, Stashes, find_copies, is_checkpoint
from harness.query.search import Search
from harness.query.selection import Ops
from harness.query.vocabulary import QueryError, check_choice

T = TypeVar("T")


class QueryableProgram(Program, frozen=True):
    """What `harness.load` and a capture's `.ir` give. Calls are inlined in every answer."""

    _custom_ops: frozenset[str] = frozenset()
    _load_baseline: Callable[[], Program | None] | None = None

    def select(self, *types: str, **conditions: Any) -> Ops:
        """The ops that have one of the types, if any is given, and meet every condition.

        A type covers its in-place variants unless `exact=True`. The conditions are `family`,
        `name`, `scope`, `graph`, `outlined`, `ipu`, `stage`, `phase`, `during`, `cadence`,
        `dtype`, `shape`, `input_shapes`, `reads`, `writes`, `attributes` and `where`.
        """
        return self._everything().select(*types, **conditions)

    def checkpoints(self) -> Ops:
        """The model's recomputation checkpoints, whatever their type, without their gradients."""
        return self._everything()._then(
            "checkpoints", lambda ops: [op for op in ops.items if is_checkpoint(ops._program, op)]
        )

    def stashes(self, *, ipu: Any = None, stage: Any = None, tensor: Any = None) -> Stashes:
        """The buffers that keep tensors for the backward pass."""
        given = _given(ipu=ipu, stage=stage, tensor=tensor)
        found = self._narrow(find_stashes(self), given)
        return Stashes(self, found, spell(given), lambda program: program.stashes(**given))

    def copies(self, *, source: Any = None, destination: Any = None, tensor: Any = None) -> Copies:
        """The tensors copied between IPUs, without those that fill and drain a pipeline."""
        given = _given(source=source, destination=destination, tensor=tensor)
        found = self._narrow(find_copies(self), given)
        return Copies(self, found, spell(given), lambda program: program.copies(**given))

    def calls(self, *, callee: Any = None) -> Calls:
        """The `Call` ops as the compiler wrote them, before inlining."""
        given = _given(callee=callee)
        found = list(find_calls(self))
        if callee is not None:
            wanted = name_test("graph", callee, self.graphs)
            found = [call for call in found if wanted(call.callee)]
        return Calls(self, found, spell(given), lambda program: program.calls(**given))

    def find(
        self, pattern: Pattern | str, *, through: str | Iterable[str] = "views", **conditions: Any
    ) -> Matches:
        """The matches of a pattern, or of the library's pattern of that name.

        `conditions` are those of `select`, and apply to the last op of a match.
        """
        criteria, through = Criteria((), conditions), several(through)
        if isinstance(pattern, str):
            check_choice("library pattern", pattern, library.__all__)
            pattern = getattr(library, pattern)
        if not isinstance(pattern, Pattern):
            raise QueryError(f"find() takes a pattern, or the name of one, not {pattern!r}.")
        name = library._NAMES.get(pattern) or repr(pattern)
        question = self, pattern, name, families_through(through), criteria
        matches = Matches(
            self,
            Search(*question).matches(),
            joined(name, str(criteria)),
            lambda program: program.find(pattern, through=through, **conditions),
        )
        matches._near_misses = lambda: NearMissSearch(*question)
        return matches

    def consecutive(self, *types: str) -> Matches:
        """The places where the schedule has ops of these types, one directly after another."""
        self._check_scheduled()
        if len(types) < 2:
            raise QueryError("consecutive() needs at least two op types.")
        tests = [Criteria([name], {}).tests(self)["type"] for name in types]
        windows = zip(*(self.ops[start:] for start in range(len(types))))
        runs = [Match(run[-1], run) for run in windows if all(t(op) for t, op in zip(tests, run))]
        return Matches(self, runs, " then ".join(types), lambda other: other.consecutive(*types))

    def _everything(self) -> Ops:
        return Ops(self, self.ops, "", QueryableProgram._everything)

    def _narrow(self, items: Iterable[Any], given: dict[str, Any]) -> list[Any]:
        kept = list(items)
        for key, wanted in given.items():
            if not several(wanted):
                raise QueryError(f"{key}={wanted!r} is empty, so it checks nothing.")
            if key == "tensor":
                named, through = tensor_test(self, wanted), families_through(("views", "copies"))
                kept = [it for it in kept if any(map(named, earlier_forms(it.tensor, through)))]
            else:
                test = number_test(self, "stage" if key == "stage" else "ipu", wanted)
                kept = [item for item in kept if test(getattr(item, key))]
        return kept

    def _check_scheduled(self) -> None:
        if self.reordered:
            raise QueryError("This IR lists ops before their producers, so it is not a schedule.")
        if not self.scheduled:
            raise QueryError(
                "A file does not say whether it lists ops in schedule order. A session's IR does, "
                "and a POPART_IR_DUMP file does not. If this one does, load(..., scheduled=True)."
            )

    def _values_of(self, field: str) -> frozenset[Any]:
        if field not in self._values:
            self._values[field] = frozenset(map(attrgetter(field), self.ops))
        return self._values[field]

    @cached_property
    def _values(self) -> dict[str, frozenset[Any]]:
        return {}

    @cached_property
    def _by_type(self) -> dict[str, list[Op]]:
        return _grouped(self.ops, attrgetter("type"))

    @cached_property
    def _variants(self) -> dict[str, list[str]]:
        return _grouped(self._by_type, base_type)

    @cached_property
    def _type_names(self) -> frozenset[str]:
        names = self._custom_ops.union(self._by_type)
        return names | frozenset(map(base_type, names))

    @cached_property
    def _attribute_kinds(self) -> dict[str, dict[type, Any]]:
        """For each attribute, one example of each kind of value that it has."""
        kinds: dict[str, dict[type, Any]] = {}
        for attributes in {id(op.attributes): op.attributes for op in self.ops}.values():
            for name, value in attributes.items():
                kinds.setdefault(name, {}).setdefault(kind_of(value), value)
        return kinds

    @cached_property
    def _passes(self) -> list[tuple[str, ...]]:
        return passes(self)

    @cached_property
    def _baseline(self) -> QueryableProgram | None:
        program = self._load_baseline() if self._load_baseline else None
        return None if program is None else queryable(program, custom_ops=self._custom_ops)


def queryable(
    program: Program,
    *,
    baseline: Callable[[], Program | None] | None = None,
    custom_ops: Iterable[str] = (),
) -> QueryableProgram:
    """The same ops, with the query methods. `baseline` is called only to explain a failure."""
    fields = asdict(program)
    declared = [custom_ops] if isinstance(custom_ops, str) else custom_ops
    fields["_custom_ops"] = fields.get("_custom_ops", frozenset()).union(declared)
    fields["_load_baseline"] = baseline or fields.get("_load_baseline")
    return QueryableProgram(**fields)


def _given(**arguments: Any) -> dict[str, Any]:
    return {key: wanted for key, wanted in arguments.items() if wanted is not None}


def _grouped(items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
