"""A Program that answers questions."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Iterable

from msgspec.structs import asdict

from harness.errors import QueryError
from harness.ir import Program
from harness.ir.costs import find_copies
from harness.ir.criteria import Criteria, check_choice, several, spell
from harness.ir.flow import VIEWS_AND_COPIES, earlier_forms, families_through
from harness.ir.model import Cadence, Op, Pass
from harness.ir.patterns import Pattern
from harness.query import library
from harness.query.answers import joined
from harness.query.calls import Call, Calls
from harness.query.compile_facts import Events, Levels, Weights, setting_of
from harness.query.conditions import name_test, number_test, op_tests, tensor_test
from harness.query.index import IndexedProgram
from harness.query.matches import Match, Matches
from harness.query.near_miss import NearMissSearch
from harness.query.pipeline import Copies, Stashes
from harness.query.search import PatternSearch
from harness.query.selection import Ops


class QueryableProgram(IndexedProgram, frozen=True, kw_only=True):
    """What `harness.load` and a capture's `.ir` give. Calls are inlined in every answer."""

    def select(self, *types: str, **conditions: Any) -> Ops:
        """The ops that have one of the types, if any is given, and meet every condition.

        An op that is marked to run again is during both "forward" and "recomputed", and as a
        key counts as "forward". An explicit clone is only "recomputed". Gradient accumulation is
        "backward". A copy between IPUs has no `ipu`.

        An IR may give no shape for a result that nothing reads. `shape` then never selects that op,
        and `dtype`, which may be "float16" or "FLOAT16", uses its first input. A tensor made in a
        called graph has the name that it had at one call site, so prefer `scope`.

        A float attribute fits its exact value or its six decimals, which may be all that was
        captured. A `value` is compared as rounded to its dtype, and may be a plain number, as in
        `x * 0.125`.

        Args:
            types: Op types. Each covers its in-place variants, unless `exact=True`.
            conditions: `family`, `name`, `scope`, `graph`, `outlined`, `ipu`, `stage`, `phase`,
                `during`, `cadence`, `dtype`, `shape`, `input_shapes`, `reads`, `writes`,
                `attributes`, `value`, `source`, `computes` and `where`.
                docs/invariants.md describes each.

        Returns:
            The ops, in the program's order.

        Raises:
            QueryError: A word is misspelt, or names something that the program could not hold.

        Example:
            >>> bert.select(family="matmul", during="forward").counts("ipu")
            {1: 18, 0: 3}
        """
        return self._everything().select(*types, **conditions)

    def checkpoints(self) -> Ops:
        """The model's recomputation checkpoints, whatever their type, without their gradients.

        In a traced graph they are the activations that leave a `checkpoint` call.

        Example:
            >>> bert.checkpoints().values("scope")
            ['0', '1', '2']
        """
        return self._everything()._then(
            "checkpoints", lambda ops: [op for op in ops.items if _is_checkpoint(ops._program, op)]
        )

    def stashes(self, *, ipu: Any = None, stage: Any = None, tensor: Any = None) -> Stashes:
        """The buffers that keep tensors for the backward pass, each once however often written.

        Args:
            ipu, stage, tensor: Only those with this number or name, or one of a list of them.

        Raises:
            QueryError: A number or name is not in the program.

        Example:
            >>> bert.stashes(tensor="input").one().depth
            5
        """
        given = _given(ipu=ipu, stage=stage, tensor=tensor)
        found = self._narrow(self.stash_buffers, given)
        return Stashes(self, found, spell(given), lambda program: program.stashes(**given))

    def copies(self, *, source: Any = None, destination: Any = None, tensor: Any = None) -> Copies:
        """The tensors copied between IPUs or layouts, but not to fill and drain a pipeline.

        Args:
            source, destination, tensor: Only those with this IPU or name, or one of a list.

        Raises:
            QueryError: A number or name is not in the program.

        Example:
            >>> len(bert.copies(source=1, destination=0))
            2
        """
        given = _given(source=source, destination=destination, tensor=tensor)
        found = self._narrow(find_copies(self.ops), given)
        return Copies(self, found, spell(given), lambda program: program.copies(**given))

    def trained(self, *, tensor: Any = None) -> Weights:
        """The weights that training updates.

        Args:
            tensor: Only those with this name, in which `*` is a wildcard, or one of a list.

        Raises:
            QueryError: No tensor has that name, or the capture does not tell what is trained.

        Example:
            >>> len(bert.trained())
            47
        """
        first = self._first_level or self
        weights = first.dialect.trained(first)
        if weights is None:
            raise QueryError("This capture does not tell which weights are trained.")
        given = _given(tensor=tensor)
        if tensor is not None:
            _check_not_empty("tensor", tensor)
            weights = list(filter(tensor_test(first, tensor), weights))
        return Weights(self, weights, spell(given), lambda program: program.trained(**given))

    def setting(self, name: str, *, default: Any = ...) -> Any:
        """The value that one of the compiler's settings had.

        Args:
            name: As `ir.txt` and `settings` have it.
            default: The answer for a real setting that was left at a default which the capture
                does not hold.

        Raises:
            QueryError: The name is misspelt, or the capture holds no settings or not that value.

        Example:
            >>> bert.setting("no such setting")  # doctest: +IGNORE_EXCEPTION_DETAIL
            Traceback (most recent call last):
            QueryError: There is no setting 'no such setting'.
        """
        return setting_of(self._first_level or self, name, default)

    def calls(self, *, callee: Any = None) -> Calls:
        """The calls as the compiler wrote them, before inlining.

        Args:
            callee: Only calls of the graph with this name, in which `*` is a wildcard.

        Raises:
            QueryError: No graph has that name.

        Example:
            >>> len(bert.calls()) > 0
            True
        """
        given = _given(callee=callee)
        found = [
            Call(graph, name, len(self.graphs[name])) for graph, name in self.dialect.calls(self)
        ]
        if callee is not None:
            wanted = name_test("graph", callee, self.graphs)
            found = [call for call in found if wanted(call.callee)]
        return Calls(self, found, spell(given), lambda program: program.calls(**given))

    def find(
        self, pattern: Pattern | str, *, through: str | Iterable[str] = "views", **conditions: Any
    ) -> Matches:
        """The matches of a pattern, or of the library's pattern of that name.

        Args:
            pattern: Made by `op` and the like, or a name in `harness.query.library`.
            through: What to look through: "views", "copies", "casts" and "stashes".
            conditions: Those of `select`. They apply to the last op of a match.

        Returns:
            One match for each op at which the pattern ends.

        Raises:
            QueryError: A word is misspelt, or the pattern has no form for this program.

        Example:
            >>> bert.find("attention").values("ipu")
            [1, 1, 1]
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
            PatternSearch(*question).matches(),
            joined(name, str(criteria)),
            lambda program: program.find(pattern, through=through, **conditions),
        )
        matches._near_misses = lambda found, scopes: NearMissSearch(*question).explain(
            found, scopes
        )
        return matches

    def consecutive(self, *types: str) -> Matches:
        """The places where the schedule has ops of these types, one directly after another.

        Args:
            types: At least two op types.

        Raises:
            QueryError: A type is misspelt, or the program is not known to be a schedule.

        Example:
            >>> len(bert.consecutive(*(op.type for op in bert.ops[:9])))
            1
        """
        self._check_scheduled()
        if len(types) < 2:
            raise QueryError("consecutive() needs at least two op types.")
        tests = [op_tests(self, Criteria([name], {}))["type"] for name in types]
        windows = zip(*(self.ops[start:] for start in range(len(types))))
        runs = [Match(run[-1], run) for run in windows if all(t(op) for t, op in zip(tests, run))]
        return Matches(self, runs, " then ".join(types), lambda other: other.consecutive(*types))

    def _everything(self) -> Ops:
        return Ops(self, self.ops, "", QueryableProgram._everything)

    def _narrow(self, items: Iterable[Any], given: dict[str, Any]) -> list[Any]:
        kept = list(items)
        for key, wanted in given.items():
            _check_not_empty(key, wanted)
            if key == "tensor":
                named, through = tensor_test(self, wanted), VIEWS_AND_COPIES
                kept = [it for it in kept if any(map(named, earlier_forms(it.tensor, through)))]
            else:
                test = number_test(self, "stage" if key == "stage" else "ipu", wanted)
                kept = [item for item in kept if test(getattr(item, key))]
        return kept


def queryable(
    program: Program,
    *,
    baseline: Callable[[], Program | None] | None = None,
    custom_ops: Iterable[str] = (),
) -> QueryableProgram:
    """The same ops, with the query methods. `baseline` is called only to explain a failure."""
    if isinstance(program, QueryableProgram) and not (baseline or custom_ops):
        return program
    fields = asdict(program)
    declared = [custom_ops] if isinstance(custom_ops, str) else custom_ops
    fields["_custom_ops"] = fields.get("_custom_ops", frozenset()).union(declared)
    if baseline:
        fields["_load_baseline"] = partial(_queryable_baseline, baseline, fields["_custom_ops"])
    events = Events(program)
    first = QueryableProgram(**{**fields, "events": events, "levels": (levels := Levels(program))})
    for name, level in program.levels.items():
        own = {"_first_level": first, "_load_baseline": partial(_baseline_level, first, name)}
        levels[name] = QueryableProgram(
            **{**asdict(level), **own, "_custom_ops": first._custom_ops}
        )
    return first


def _queryable_baseline(
    load: Callable[[], Program | None], custom_ops: Iterable[str]
) -> QueryableProgram | None:
    program = load()
    return None if program is None else queryable(program, custom_ops=custom_ops)


def _baseline_level(first: QueryableProgram, name: str) -> Any:
    return first._baseline and first._baseline.levels.get(name)


def _is_checkpoint(program: Program, op: Op) -> bool:
    is_forward = program.passes[op.index][0] == Pass.FORWARD and op.cadence != Cadence.RAMP
    return is_forward and program.dialect.is_checkpoint(op)


def _check_not_empty(key: str, wanted: Any) -> None:
    if not several(wanted):
        raise QueryError(f"{key}={wanted!r} is empty, so it checks nothing.")


def _given(**arguments: Any) -> dict[str, Any]:
    return {key: wanted for key, wanted in arguments.items() if wanted is not None}
