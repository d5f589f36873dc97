"""Setting up the search behind a failed comparison, and linking its result to the diff."""

from __future__ import annotations

import time
from contextlib import ExitStack
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import psutil
from msgspec.structs import replace

from harness.divergence import search
from harness.divergence.record import Diagnosis, Direction, Divergence
from harness.divergence.runs import Runs
from harness.errors import HarnessError
from harness.ir import Op, Program
from harness.ir.dialect import Risk
from harness.numerics import WeightMap
from harness.numerics.arrays import leaves
from harness.plugin.context import Context
from harness.runner import Execution, Recipe, Target
from harness.runner.tracing import Tracer, named_outputs
from harness.store.records import Case
from harness.text import plural

#: Of the weights, for each step: each side's, their gradients, and a run that measures rounding.
_COPIES = 6
_UNTRIED = "Anchored programs are known to compile, but reading them is untried on an IPU."


class RunSpec(NamedTuple):
    """All that is needed to run some steps again."""

    target: Target
    case: Case
    recipe: Recipe


class Searches:
    """Finds where results part. Each method gives None with nothing to run, or searches off."""

    def __init__(self, context: Context, tolerance: Mapping[str, Any]) -> None:
        self._context = context
        self._allow_nonfinite = bool(tolerance.get("allow_nonfinite"))
        self._notes: list[str] = []

    def tracer(self, spec: RunSpec) -> Tracer:
        return Tracer(self._context.state.runner, *spec, ipus=self._context.ipus)

    def compiler(self, spec: RunSpec, tracer: Tracer, runs: Runs) -> Divergence | None:
        """Search the compiler's stages, going on from the runs of a comparison with eager."""

        def find(progress: search.Progress) -> Divergence:
            return search.search_compiler(runs, progress, allow_nonfinite=self._allow_nonfinite)

        with tracer:  # `must_fail` searches after the comparison has closed it.
            return self._within_limit(find, [spec], [tracer])

    def behind(
        self, expected: Any, actual: Any, mapping: WeightMap | None = None
    ) -> Divergence | None:
        """Search the executions of this test that gave these values, if any did."""
        theirs, ours = (self._source_of(values) for values in (expected, actual))
        if theirs and ours:
            return self.executions(theirs, ours, mapping)
        return self.alone(ours or theirs)

    def alone(self, execution: Execution | None) -> Divergence | None:
        """Search an execution that has no other to be compared with."""
        spec = _spec_of(execution)
        if spec is None:
            return None

        def find(progress: search.Progress) -> Divergence:
            steps, allowed = self._steps(spec, tracer), self._allow_nonfinite
            return search.search_alone(tracer, steps, progress, allow_nonfinite=allowed)

        with self.tracer(spec) as tracer:
            return self._within_limit(find, [spec], [tracer])

    def executions(
        self, expected: Execution, actual: Execution, mapping: WeightMap | None
    ) -> Divergence | None:
        theirs, ours = _spec_of(expected), _spec_of(actual)
        if theirs is None or ours is None or theirs.recipe.steps != ours.recipe.steps:
            return None  # Which step answers to which is not known.
        if expected is actual:
            return self.alone(actual)
        outputs = named_outputs(expected.outputs[0]), named_outputs(actual.outputs[0])
        return self._pair(theirs, ours, mapping, outputs)

    def baseline(self, execution: Execution) -> Divergence | None:
        """Against the other commit if there is one. A stored baseline cannot be run."""
        ours = _spec_of(execution)
        earlier = self._context.state.baseline_commit and self._context.earlier(execution.case.id)
        if ours and earlier:
            return self._pair(
                RunSpec(earlier.target, earlier.case, ours.recipe), ours, None, ({}, {})
            )
        return self.alone(execution)

    def _pair(
        self, theirs: RunSpec, ours: RunSpec, mapping: WeightMap | None, outputs: Any
    ) -> Divergence | None:
        names = theirs.case.id, ours.case.id
        if theirs.target != ours.target:
            names = theirs.target.name, ours.target.name
        elif theirs.case == ours.case:
            names = "the first run", "the second run"

        def find(progress: search.Progress) -> Divergence:
            runs = Runs(expected, actual, self._steps(ours, actual), mapping=mapping or WeightMap())
            allowed = self._allow_nonfinite
            return search.search_pair(runs, names, outputs, progress, allow_nonfinite=allowed)

        with ExitStack() as stack:
            expected, actual = (stack.enter_context(self.tracer(each)) for each in (theirs, ours))
            return self._within_limit(find, [theirs, ours], [expected, actual])

    def _steps(self, spec: RunSpec, tracer: Tracer) -> int:
        """How many of its steps there is memory to search."""
        held = _COPIES * sum(array.nbytes for array in tracer.initial_weights.values())
        room = psutil.virtual_memory().available // 2 // (held or 1)
        steps = min(spec.recipe.steps, max(1, room))
        if steps < spec.recipe.steps:
            self._notes.append(
                f"There was memory to search only the first {plural(steps, 'step')}."
            )
        return steps

    def _within_limit(
        self,
        find: Callable[[search.Progress], Divergence],
        specs: Sequence[RunSpec],
        tracers: Sequence[Tracer],
    ) -> Divergence | None:
        """The check has failed already, so nothing that goes wrong here may take its place."""
        state, start = self._context.state, time.monotonic()
        if not state.settings.search_timeout:
            return None
        for tracer in tracers:
            tracer.deadline, tracer.runs = start + state.settings.search_timeout, 0

        def progress(activity: str) -> None:
            spent = f"{time.monotonic() - start:.0f} s of {state.settings.search_timeout:g}"
            state.show_progress(
                f"{specs[-1].case.id}: finding where results part: {activity} ({spent})"
            )

        try:
            found = self._linked(find(progress), specs)
        except Exception as error:
            said = str(error) if isinstance(error, HarnessError) else repr(error)
            cause = said.partition("\n")[0]
            note = f"The search for where results part gave up: {cause}"
            found = Divergence(cause=Diagnosis.UNKNOWN, not_searched=[note])
        if any(each.target.compiler == "poplar" for each in specs):
            self._notes.append(_UNTRIED)
        found = replace(found, not_searched=[*found.not_searched, *self._notes])
        seconds = round(time.monotonic() - start, 1)
        return replace(found, runs=sum(each.runs for each in tracers), seconds=seconds)

    def _linked(self, found: Divergence, specs: Sequence[RunSpec]) -> Divergence:
        """Add the finding nearest the culprit, of the diff of the two, or from the baseline."""
        from harness.diff import Finding, compare

        culprit = found.culprit
        if culprit is None:
            return found
        try:
            if len(specs) == 2:
                before = self._program(specs[0])
            elif stored := self._context.baseline(specs[0].case.id):
                before = stored[0].program(stored[1])
            else:
                return found
            after = self._program(specs[-1])
        except HarnessError:  # The check of its IR says what is wrong.
            return found
        ours = culprit.module.replace(".", "/")
        theirs = found.counterpart.partition("#")[0].replace(".", "/") or ours
        backward = culprit.direction == Direction.BACKWARD
        ranked: list[tuple[tuple[bool, ...], int, Finding]] = []
        for finding in compare(before, after).findings:
            ops = [(before.ops[i], theirs) for place in finding.places for i in place.before]
            ops += [(after.ops[i], ours) for place in finding.places for i in place.after]
            ranks = [
                (finding.risk != Risk.RESULTS, op.scope != scope, bool(op.backward) != backward)
                for op, scope in ops
                if _lies_in(op, scope)
            ]
            ranked += [(min(ranks), len(ranked), finding)] if ranks else []
        if not ranked:
            return found
        *_, nearest = min(ranked)
        return replace(found, finding=nearest.id, finding_summary=nearest.summary)

    def _program(self, spec: RunSpec) -> Program:
        state = self._context.state
        entry = state.runner.capture(spec.target, spec.case)
        return state.run.captures(spec.target.name).program(entry)

    def _source_of(self, values: Any) -> Execution | None:
        given = {
            id(array)
            for _, leaf in leaves(values)
            for array in (leaf, getattr(leaf, "base", leaf))
            if array is not None
        }
        for execution in self._context.executions:
            made = leaves([execution.outputs, execution.weights])
            if any(id(leaf) in given and hasattr(leaf, "shape") for _, leaf in made):
                return execution
        return None


def _spec_of(execution: Execution | None) -> RunSpec | None:
    if execution and execution.target and execution.recipe and execution.recipe.steps:
        return RunSpec(execution.target, execution.case, execution.recipe)
    return None


def _lies_in(op: Op, scope: str) -> bool:
    """Every op lies in the whole model, so for that only its own count."""
    return op.scope == scope or bool(scope and op.scope.startswith(f"{scope}/"))
