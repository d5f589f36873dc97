"""The `capture` fixture."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Iterator, Mapping, Sequence

import pytest

from harness.ir import Program
from harness.ir.printing import op_line
from harness.ir.rules import RuleSeverity
from harness.plugin import recompiles
from harness.plugin.context import Context
from harness.plugin.fit import fit_check
from harness.query import QueryableProgram, queryable
from harness.query.health import examine, ignored_rules
from harness.runner import Execution, Recipe
from harness.runner.subruns import AskedCase, Purpose
from harness.store import Case, Check, Entry, Origin, identify
from harness.store.records import Aspect, CheckKind, HealthDetails, Status
from harness.text import plural

_OPS_SHOWN = 5
_CASTS_SHOWN = 10


class Capture:
    """What one case gave on one target. `replayed` is true if it was read from a recording."""

    def __init__(self, context: Context, case: Case, entry: Entry | None = None) -> None:
        """With no entry, it is compiled when one is needed."""
        self._context, self.case, self._entry = context, case, entry
        self.target = context.target
        self.replayed = self.target.replayed

    @property
    def entry(self) -> Entry:
        __tracebackhide__ = True
        return self._entry or self._compile()

    @property
    def origin(self) -> Origin:
        return self._entry.origin if self._entry else self._context.origin

    def _compile(self) -> Entry:
        __tracebackhide__ = True
        context = self._context
        self._entry = entry = context.state.runner.capture(self.target, self.case)
        context.captured[self.case.id] = entry
        context.record(*_source_checks(self), *health_checks(context, self))
        return entry

    @property
    def ir(self) -> QueryableProgram:
        """The compiled program, which answers the questions of docs/invariants.md."""
        self._context.read_ir = True
        return self._program

    def run(
        self,
        *,
        steps: int = 1,
        seed: int = 0,
        weights: Mapping[str, Any] | None = None,
        inputs: Sequence[Any] | None = None,
        state: bytes | None = None,
        save_state: bool = False,
    ) -> Execution:
        """Run steps in a fresh process, once a run. Skips the test where there is no device.

        Args:
            steps: Calls from the host. With 0, the case is only compiled in full.
            seed: For the initial weights and for random ops.
            weights: Arrays by name, exactly the model's, loaded first. Each is cast to the model's
                dtype, with a warning if that changes its values.
            inputs: One item a step, in place of the model's own, and in the same form.
            state: An earlier result's `state`, to resume from.
            save_state: Keep the weights with the optimiser's and the scheduler's state.

        Returns:
            The `outputs` of each step, `initial_weights`, `weights`, `state` and `recompiles`.

        Raises:
            HarnessError: An argument is wrong, or the model, compiler or machine failed.

        Example:
            >>> first, second = capture("cases.net:model").run(steps=2).outputs
        """
        __tracebackhide__ = True
        context = self._context
        context.aspect = Aspect.NUMERICS
        if self.replayed:
            pytest.skip(f"{self.target.name} is replayed, and a recording holds no outputs")
        context.skip_if_structure_only()
        recipe = Recipe(steps, seed, weights, inputs, state, save_state)
        done = context.state.runner.execute(self.target, self.case, recipe, ipus=context.ipus)
        context.executions.append(done)
        if done.casts:
            count = plural(len(done.casts), "supplied weight")
            summary = f"{count} changed when cast to the model's dtype"
            listed = "\n".join(done.casts[:_CASTS_SHOWN])
            context.record(Check(CheckKind.CAST, Status.WARNING, summary, self.case.id, listed))
        context.record(*recompiles.repeated(self.case.id, done.recompiles))
        return done

    def check_fit(self, *, limit: int | None = None, max_rise: float = 0.01) -> None:
        """Compile Poplar's engine, and check its fullest tile. Skips the test without `pva`.

        Args:
            limit: The most bytes that any tile may need. By default, all that it has.
            max_rise: The fraction by which that may grow since this check last passed.

        Raises:
            AssertionError: The model does not fit, passes the limit, or has grown.

        Example:
            >>> capture("cases.net:model").check_fit(limit=600_000)
        """
        __tracebackhide__ = True
        self._context.skip_if_structure_only()
        self._context.record(fit_check(self._context, self.case, limit, max_rise))

    @cached_property
    def _program(self) -> QueryableProgram:
        __tracebackhide__ = True
        entry = self.entry
        return queryable(
            self._context.captures.program(entry),
            baseline=self._baseline_program,
            custom_ops=self._context.state.settings.custom_ops,
        )

    def _baseline_program(self) -> Program | None:
        context = self._context
        against = context.against(self.origin)
        if self.replayed and against == self.origin.baseline_set:
            return None
        stored = context.baseline(self.case.id, set_name=against)
        return stored[0].program(stored[1]) if stored else None

    def __repr__(self) -> str:
        return f"<{self.case.id} on {self.target.name}{', replayed' * self.replayed}>"


class CaptureFixture:
    """The `capture` fixture."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __call__(self, function: str, /, **parameters: Any) -> Capture:
        """Compile a case, once a run however many tests ask for it.

        Args:
            function: The model function, as "package.module:function".
            parameters: Its arguments, which must be JSON values.

        Returns:
            The capture. The test is skipped if this target cannot compile or replay the case.

        Raises:
            HarnessError: There is no such function, or the model, compiler or machine failed.
            AssertionError: The IR breaks a health rule.

        Example:
            >>> assert capture("cases.net:model", splits=4).ir.select(family="matmul")
        """
        __tracebackhide__ = True
        context = self._context
        state, target = context.state, context.target
        case = identify(target.project(state.settings).root, function, parameters)
        context.asked_for[case.id] = None
        context.given[case.id] = asked = AskedCase(function, parameters)
        capture = Capture(context, case)
        if state.commit and state.commit.is_unchanged(target, case.id, asked):
            context.unchanged.add(case.id)
        elif state.purpose == Purpose.JUDGE:
            capture._compile()
        return capture


def health_checks(context: Context, capture: Capture) -> Iterator[Check]:
    for problem in examine(capture._program, ignore=ignored_rules(context.state.settings.health)):
        yield Check(
            CheckKind.HEALTH,
            Status.FAILED if problem.severity == RuleSeverity.ERROR else Status.WARNING,
            problem.summary,
            capture.case.id,
            explanation="\n".join(map(op_line, problem.ops[:_OPS_SHOWN])),
            details=HealthDetails(problem.rule, problem.bytes),
        )


def _source_checks(capture: Capture) -> Iterator[Check]:
    if not capture.replayed:
        return
    recorded = capture.entry
    if recorded.case.source_digest != capture.case.source_digest:
        yield Check(
            CheckKind.SOURCE,
            Status.WARNING,
            "stale recording: the model's source has changed since it was made",
            capture.case.id,
            explanation="Renew it on a live SDK with `harness record`. If the change cannot affect "
            f"the IR: harness record --target {capture.target.name} --unverified --reason ...",
        )
    elif recorded.accepted and recorded.accepted.unverified:
        summary = f"unverified recording: {recorded.accepted.unverified}"
        yield Check(CheckKind.SOURCE, Status.SKIPPED, summary, capture.case.id)
