"""The `numerics` fixture: each comparison is kept in the run, and a failed one fails the test."""

from __future__ import annotations

import math
import re
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Iterable, Iterator

import msgspec

from harness.errors import HarnessError
from harness.numerics import (
    Comparison,
    WeightMap,
    compare_bounds,
    compare_samples,
    compare_tensors,
    compare_weights,
)
from harness.numerics.arrays import flatten, path_name
from harness.numerics.results import Result
from harness.numerics.tensors import describe
from harness.plugin import recompiles
from harness.report.commands import accept_case
from harness.runner import Execution, Recipe
from harness.store.arrays import pack, unpack
from harness.store.records import (
    FORMAT,
    Aspect,
    Check,
    CheckKind,
    Entry,
    NumericsDetails,
    Origin,
    Status,
)
from harness.text import printable, size

if TYPE_CHECKING:
    from harness.plugin.captures import Capture
    from harness.plugin.context import Context

#: Baselines live in git, where every accepted version stays for ever.
MAX_BASELINE_BYTES = 256 * 1024
#: For the report: the failures, then the tensors closest to their limit.
KEPT_RESULTS = 200


class _Caught(Exception):
    """Carries a failed check to `must_fail`, past the record."""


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
        self._fault_planted = False
        context.aspect = Aspect.NUMERICS

    def tensors(
        self, expected: Any, actual: Any, *, name: str = "outputs", **tolerance: Any
    ) -> None:
        """`actual` is close to `expected`, as `compare_tensors` decides.

        Example:
            >>> numerics.tensors({"loss": 0.5}, {"loss": 0.501}, rtol=0.01)
        """
        __tracebackhide__ = True
        self._judge(name, compare_tensors(expected, actual, **tolerance))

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
        self._judge(name, compare_weights(a, b, mapping, **tolerance))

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
        self._judge(name, compare_bounds(values, at_least=at_least, at_most=at_most))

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
        self._judge(name, found)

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
        self._record(Check(CheckKind.VARIANTS, status, summary, b.case.id))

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
        """Two results of `Capture.run` agree in initial weights, outputs and final weights.

        If the model `trains`, its weights must also have moved by more than the tolerance.

        Example:
            >>> whole, split = (capture("cases.net:model", splits=n) for n in (1, 4))
            >>> numerics.same_run(whole.run(steps=2), split.run(steps=2))
        """
        __tracebackhide__ = True
        _require_runs(expected, actual)
        case = actual.case.id
        if trains or expected.weights or actual.weights:
            initial = expected.initial_weights, actual.initial_weights
            self._judge("initial weights", compare_weights(*initial, mapping, **tolerance), case)
        outputs = compare_tensors(expected.outputs, actual.outputs, **tolerance)
        across = expected.case.id == case and expected.origin != actual.origin
        between = (expected.origin, actual.origin) if across else ()
        self._judge("outputs", outputs, case, between=between)
        if trains:
            trained = compare_weights(expected.weights, actual.weights, mapping, **tolerance)
            self._judge("trained weights", _having_moved(trained, expected, tolerance), case)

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
        return {t.name: run(t, capture.case, Recipe(**recipe), ipus=context.ipus) for t in others}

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

        Args:
            execution: What `Capture.run` gave.
            values: A part or a summary of its outputs, to compare in their place.
            max_bytes: The most that the baseline may hold.

        Example:
            >>> numerics.baseline(capture("cases.net:model").run(steps=2))
        """
        __tracebackhide__ = True
        _require_runs(execution)
        case, origin = execution.case, execution.origin
        arrays = _by_name(execution.outputs if values is None else values)
        held = sum(array.nbytes for array in arrays.values())
        if held > max_bytes:
            raise HarnessError(
                f"{case.id}: the {name} take {size(held)}, and a baseline may hold "
                f"{size(max_bytes)}. Pass a part or a summary as values=, or raise max_bytes."
            )
        # What cannot match itself, being empty or NaN, must never be offered for accepting.
        sound = compare_tensors(arrays, arrays, **tolerance)
        if not sound:
            self._judge(name, sound, case.id)
        variant = f"{origin.device}-{execution.recipe_digest}-{name}"
        if not self._fault_planted:
            data: dict[str, Any] = {"summary": "".join(map(_summary_line, arrays.items()))}
            if execution.recompiles is not None:
                data[recompiles.KEY] = recompiles.total(execution.recompiles)
            entry = Entry(
                format=FORMAT,
                part="numerics",
                variant=variant,
                case=case,
                origin=origin,
                data=data,
            )
            self._offer(entry, pack(arrays), name)
        title = f"{name} against {self._context.state.against(origin)}"
        stored = self._context.baseline(case.id, "numerics", variant)
        if stored is None:
            summary = f"{name}: no baseline for this recipe on a device of kind {origin.device}"
            details = NumericsDetails(title)
            check = Check(CheckKind.NUMERICS, Status.NO_BASELINE, summary, case.id, "", details)
            (self._context.skip if self._fault_planted else self._record)(check)
            return
        store, accepted = stored
        comparison = compare_tensors(unpack(store.blob(accepted)), arrays, **tolerance)
        self._judge(title, comparison, case.id, variant, (accepted.origin, origin))
        if not self._fault_planted:
            context, before = self._context, accepted.data.get(recompiles.KEY)
            accept = accept_case(context.state.run.folder, context.target.name, case.id, "numerics")
            advice = f"If this is right: {accept}"
            context.record(*recompiles.beyond(case.id, execution.recompiles, before, advice))

    @contextmanager
    def must_fail(self, match: str) -> Iterator[None]:
        """A check in the block must fail, in words that the regex `match` finds. That is a pass.

        It shows that the check, at its tolerance, can see a fault that was planted for it.

        Example:
            >>> with numerics.must_fail("at least 0.9"):
            ...     numerics.bounds(0.5, at_least=0.9)
        """
        __tracebackhide__ = True
        self._fault_planted = True
        try:
            yield
        except _Caught as caught:
            (failed,) = caught.args
            words = f"{failed.summary}\n{failed.explanation}"
            if re.search(match, words):
                summary = f"caught the planted fault: {failed.summary}"
                check = Check(failed.kind, Status.PASSED, summary, failed.case)
            else:
                summary = f"a check failed, but not with {match!r}: {failed.summary}"
                check = Check(
                    CheckKind.NUMERICS, Status.FAILED, summary, failed.case, failed.explanation
                )
        else:
            check = Check(CheckKind.NUMERICS, Status.FAILED, "no check noticed the planted fault")
        finally:
            self._fault_planted = False
        if check.kind == CheckKind.NUMERICS:
            check = msgspec.structs.replace(check, details=NumericsDetails(f"must fail: {match}"))
        self._record(check)

    def _offer(self, entry: Entry, values: bytes, name: str) -> None:
        """Keep the values in the run, for accepting."""
        captures = self._context.captures
        earlier = captures.get(entry.case.id, entry.part, entry.variant)
        if earlier and captures.blob(earlier) != values:
            raise HarnessError(
                f"{entry.case.id}: other values of this recipe are already kept as {name!r}. "
                "Give these a name= of their own."
            )
        captures.put(entry, values)

    def _judge(
        self,
        name: str,
        comparison: Comparison,
        case: str = "",
        variant: str = "",
        between: Iterable[Origin] = (),
    ) -> None:
        __tracebackhide__ = True
        headroom = comparison.headroom
        closest = sorted(comparison.results, key=lambda r: (r.passed, r.headroom or 0))
        kept = replace(comparison, results=tuple(closest[:KEPT_RESULTS])).to_json()["tensors"]
        measured = headroom is not None and math.isfinite(headroom)
        sets = [origin.baseline_set for origin in between]
        check = Check(
            kind=CheckKind.NUMERICS,
            status=Status.PASSED if comparison else Status.FAILED,
            summary=f"{name}: {comparison.summary}",
            case=case,
            explanation="\n".join(comparison.notes) if comparison else str(comparison),
            details=NumericsDetails(name, kept, len(comparison.results), variant, sets),
            metrics={"headroom": headroom} if measured else {},  # type: ignore[dict-item]
        )
        self._record(check)

    def _record(self, check: Check) -> None:
        __tracebackhide__ = True
        if not self._fault_planted:
            self._context.record(check)
        elif check.status == Status.FAILED:
            raise _Caught(check)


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
        return replace(trained, results=(Result("training", False, note), *trained.results))
    still = [result.name for result in movement.results if result.passed]
    notes = (
        [f"moved by less than the tolerance: {', '.join(still[:KEPT_RESULTS])}"] if still else []
    )
    return replace(trained, notes=(*trained.notes, *notes))


def _by_name(values: Any) -> dict[str, Any]:
    arrays = flatten(values)
    named = {path_name(path): array for path, array in arrays.items()}
    if len(named) < len(arrays):
        raise HarnessError("two of the values have the same name, once their nesting is spelt out")
    return named


def _summary_line(item: tuple[str, Any]) -> str:
    """For reading a change of baseline in a review."""
    name, array = item
    values = (abs(array) if array.dtype.kind == "c" else array).astype(float)
    line = f"{printable(name)} {describe(array)}"
    if values.size == 1:
        return f"{line} {values.item():.6g}\n"
    if values.size:
        line += f" min {values.min():.6g} mean {values.mean():.6g} max {values.max():.6g}"
    return f"{line}\n"
