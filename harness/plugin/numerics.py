"""The `numerics` fixture: each comparison is kept in the run, and a failed one fails the test."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ContextManager, Iterable, Mapping, Sequence

from harness.divergence.agreement import agreement
from harness.divergence.search import against_eager
from harness.errors import HarnessError
from harness.numerics import (
    Comparison,
    WeightMap,
    compare_bounds,
    compare_samples,
    compare_tensors,
    compare_weights,
)
from harness.numerics.results import TensorResult
from harness.numerics.tensors import Tolerance
from harness.plugin.divergence import RunSpec, Searches
from harness.plugin.numerics_baseline import MAX_BASELINE_BYTES, check_baseline
from harness.plugin.numerics_judge import KEPT_RESULTS, Judge, check_of
from harness.runner import Execution, Recipe
from harness.store.records import Aspect, Check, CheckKind, Status

if TYPE_CHECKING:
    from harness.plugin.captures import Capture
    from harness.plugin.context import Context


class NumericsFixture:
    """Each check is kept in the run, for the report, and returns nothing.

    Args:
        name: What the report calls a check.
        tolerance: Any of the options of `harness.numerics.compare_tensors`.
        mapping: From the first model's weights to the second's, if they are named otherwise.

    Raises:
        AssertionError: The check failed.
        HarnessError: An argument is wrong, or a file cannot be read.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._judge = Judge(context)
        context.aspect = Aspect.NUMERICS

    def tensors(
        self, expected: Any, actual: Any, *, name: str = "outputs", **tolerance: Any
    ) -> None:
        """`actual` is close to `expected`, as `compare_tensors` decides.

        Example:
            >>> numerics.tensors({"loss": 0.5}, {"loss": 0.501}, rtol=0.01)
        """
        __tracebackhide__ = True
        check = check_of(name, compare_tensors(expected, actual, **tolerance))
        search = partial(Searches(self._context, tolerance).behind, expected, actual)
        self._judge.record(check, search=search)

    def weights(
        self,
        a: Any,
        b: Any,
        mapping: WeightMap | None = None,
        *,
        name: str = "weights",
        **tolerance: Any,
    ) -> None:
        """The weights `b` are close to `a`, as `compare_weights` decides.

        Example:
            >>> numerics.weights({"w": 1.0}, {"w": 1.0}, name="after loading")
        """
        __tracebackhide__ = True
        check = check_of(name, compare_weights(a, b, mapping, **tolerance))
        search = partial(Searches(self._context, tolerance).behind, a, b, mapping)
        self._judge.record(check, search=search)

    def bounds(
        self,
        values: Any,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        name: str = "bounds",
    ) -> None:
        """All `values` are finite and within the inclusive bounds, as `compare_bounds` decides.

        Example:
            >>> numerics.bounds(0.93, at_least=0.9, name="accuracy")
        """
        __tracebackhide__ = True
        check = check_of(name, compare_bounds(values, at_least=at_least, at_most=at_most))
        self._judge.record(check, search=partial(Searches(self._context, {}).behind, None, values))

    def samples(
        self,
        expected: Iterable[Any],
        instances: Iterable[Iterable[Any]],
        *,
        batch_size: int,
        drop_last: bool = False,
        name: str = "samples",
    ) -> None:
        """The `instances`' batches hold each `expected` id once, as `compare_samples` decides.

        Example:
            >>> numerics.samples(range(4), [[[0, 1]], [[2, 3]]], batch_size=2)
        """
        __tracebackhide__ = True
        found = compare_samples(expected, instances, batch_size=batch_size, drop_last=drop_last)
        self._judge.record(check_of(name, found))

    def differ(self, a: Capture, b: Capture) -> None:
        """The captures `a` and `b` are different programs, or their agreeing would prove nothing.

        Example:
            >>> numerics.differ(capture("cases.net:model"), capture("cases.net:model", splits=4))
        """
        __tracebackhide__ = True
        from harness.diff import compare

        findings = compare(a.ir, b.ir).findings
        if findings:
            status, summary = Status.PASSED, f"differs from {a.case.id}: {findings[0].summary}"
        else:
            status = Status.FAILED
            summary = f"the same program as {a.case.id}, so their agreeing would prove nothing"
        # Not of kind "numerics": it holds on a recording too, where no number was compared.
        self._judge.record(Check(CheckKind.VARIANTS, status, summary, b.case.id))

    def equivalent(
        self,
        a: Capture,
        b: Capture,
        mapping: WeightMap | None = None,
        *,
        steps: int = 1,
        seed: int = 0,
        trains: bool = True,
        **tolerance: Any,
    ) -> None:
        """`differ`, then `same_run` on `steps` steps of each capture from one `seed`.

        Example:
            >>> whole, split = (capture("cases.net:model", splits=n) for n in (1, 4))
            >>> numerics.equivalent(whole, split, steps=2, margin=1.5e-8)
        """
        __tracebackhide__ = True
        self.differ(a, b)
        expected, actual = (side.run(steps=steps, seed=seed) for side in (a, b))
        self.same_run(expected, actual, mapping, trains=trains, **tolerance)

    def same_run(
        self,
        expected: Execution,
        actual: Execution,
        mapping: WeightMap | None = None,
        *,
        trains: bool = True,
        **tolerance: Any,
    ) -> None:
        """Two results of `Capture.run` agree in initial weights and outputs.

        If the model `trains`, its final weights must agree too, and must have moved by more than
        the tolerance.

        Example:
            >>> whole, split = (capture("cases.net:model", splits=n) for n in (1, 4))
            >>> numerics.same_run(whole.run(steps=2), split.run(steps=2))
        """
        __tracebackhide__ = True
        _require_runs(expected, actual)
        case = actual.case.id
        search = partial(Searches(self._context, tolerance).executions, expected, actual, mapping)
        if trains or expected.weights or actual.weights:
            initial = compare_weights(
                expected.initial_weights, actual.initial_weights, mapping, **tolerance
            )
            self._judge.record(check_of("initial weights", initial, case), search=search)
        outputs = compare_tensors(expected.outputs, actual.outputs, **tolerance)
        across = expected.case.id == case and expected.origin != actual.origin
        between = (expected.origin.baseline_set, actual.origin.baseline_set) if across else ()
        self._judge.record(check_of("outputs", outputs, case, between=between), search=search)
        if trains:
            trained = compare_weights(expected.weights, actual.weights, mapping, **tolerance)
            check = check_of("trained weights", _having_moved(trained, expected, tolerance), case)
            self._judge.record(check, search=lambda: None if trained else search())

    def eager(
        self,
        capture: Capture,
        *,
        steps: int = 1,
        seed: int = 0,
        weights: Mapping[str, Any] | None = None,
        inputs: Sequence[Any] | None = None,
        state: bytes | None = None,
        **tolerance: Any,
    ) -> None:
        """The compiled model's outputs, gradients and updated weights are those of eager torch.

        Both draw the same random numbers. Unless `rtol`, `atol` or `margin` is given, each tensor
        may be as far off as measured rounding explains. The other arguments are `Capture.run`'s.
        The test is skipped where there is no eager mode to run.

        Example:
            >>> numerics.eager(capture("cases.net:model"), steps=2)
        """
        __tracebackhide__ = True
        context, case = self._context, capture.case
        spec = RunSpec(capture.target, case, Recipe(steps, seed, weights, inputs, state))
        if not steps:
            raise HarnessError("a comparison with eager needs at least one step")
        limits, searches = Tolerance(**tolerance), Searches(context, tolerance)
        context.skip_if_structure_only()
        with searches.tracer(spec) as tracer:
            if capture.replayed or not capture.target.device_kind.runs or not tracer.stages:
                reason = f"{capture.target.name} cannot run a model both compiled and eagerly"
                context.skip(Check(CheckKind.NUMERICS, Status.SKIPPED, reason, case.id))
            runs = against_eager(tracer, steps)
            found = agreement(runs, limits).items()
            checks = [check_of(f"{name} against eager", each, case.id) for name, each in found]
            self._judge.record(*checks, search=partial(searches.compiler, spec, tracer, runs))

    def elsewhere(self, capture: Capture, **recipe: Any) -> dict[str, Execution]:
        """`capture.run(**recipe)` on the run's other targets that have this compiler and a device.

        Returns:
            Each target's result, by its name. The test is skipped if there is no such target.

        Example:
            >>> net = capture("cases.net:model")
            >>> for other in numerics.elsewhere(net, steps=2).values():
            ...     numerics.same_run(net.run(steps=2), other)
        """
        context, here = self._context, self._context.target
        others = [
            target
            for target in context.state.targets
            if target != here and target.compiler == here.compiler and target.device_kind.runs
        ]
        if not others:
            reason = f"needs a second {here.compiler} target with a device, and this run has none"
            context.skip(Check(CheckKind.NUMERICS, Status.SKIPPED, reason, capture.case.id))
        run = context.state.runner.execute
        done = {t.name: run(t, capture.case, Recipe(**recipe), ipus=context.ipus) for t in others}
        context.executions += done.values()
        return done

    def baseline(
        self,
        execution: Execution,
        values: Any = None,
        *,
        name: str = "outputs",
        max_bytes: int = MAX_BASELINE_BYTES,
        **tolerance: Any,
    ) -> None:
        """Compare with what was accepted for this case, device and recipe. With none, only warn.

        Values that cannot match themselves, being empty or NaN, fail and cannot be accepted.

        Args:
            execution: What `Capture.run` gave.
            values: A part or a summary of its outputs, to compare in their place.
            name: A second baseline of one execution needs its own.
            max_bytes: The most that the baseline may hold.

        Example:
            >>> numerics.baseline(capture("cases.net:model").run(steps=2))
        """
        __tracebackhide__ = True
        _require_runs(execution)
        check_baseline(self._context, self._judge, execution, values, name, max_bytes, tolerance)

    def must_fail(self, match: str) -> ContextManager[None]:
        """A check in the block must fail, in words that the regex `match` finds. That is a pass.

        It shows that the check, at its tolerance, can see a fault that was planted for it.

        Example:
            >>> with numerics.must_fail("at least 0.9"):
            ...     numerics.bounds(0.5, at_least=0.9)
        """
        return self._judge.must_fail(match)


def _require_runs(*given: object) -> None:
    for each in given:
        if not isinstance(each, Execution):
            raise HarnessError(f"expected what capture.run() gives, not a {type(each).__name__}")


def _having_moved(trained: Comparison, run: Execution, tolerance: dict[str, Any]) -> Comparison:
    """Two runs that both learnt nothing agree too, as do any two under too wide a tolerance."""
    before, after = (
        {name: array for name, array in weights.items() if name not in run.buffers}
        for weights in (run.initial_weights, run.weights)
    )
    movement = compare_weights(before, after, **tolerance)
    if movement:
        note = (
            "no weight moved by more than the tolerance, so a wrong gradient would pass. "
            "Take more steps, tighten the tolerance, or for inference say trains=False."
        )
        return replace(trained, results=(TensorResult("training", False, note), *trained.results))
    still = [result.name for result in movement.results if result.passed]
    notes = (
        [f"moved by less than the tolerance: {', '.join(still[:KEPT_RESULTS])}"] if still else []
    )
    return replace(trained, notes=(*trained.notes, *notes))
