"""The `throughput` fixture. docs/throughput.md describes it."""

from __future__ import annotations

import hashlib
import shlex
from functools import partial
from statistics import fmean, median
from timeit import Timer
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence

import pytest

from harness.child.adapter import FailureKind
from harness.diff import Diff
from harness.errors import HarnessError
from harness.plugin import recompiles
from harness.plugin.timing_checks import Figures, TimingCheck
from harness.runner import CaptureFailed, Target
from harness.runner.reference import time_reference
from harness.runner.rounds import Round, Schedule, steadied
from harness.runner.runner import KERNELS, WORK
from harness.runner.trials import REFERENCE_CALLS, Trials
from harness.store import Case, identify
from harness.store.diffs import stored_diff
from harness.store.entries import file_name
from harness.store.records import (
    Aspect,
)
from harness.timing import Rules, Trial, Verdict
from harness.timing.wording import (
    CACHED_LOAD,
    CALL,
    COLD_COMPILE,
    LOADER,
    SIMULATION,
    THROUGHPUT,
    Quantity,
)

if TYPE_CHECKING:
    from harness.plugin.captures import Capture
    from harness.plugin.context import Context

#: Work in pytest's own process shows no noise between processes, so more is assumed between runs.
IN_PROCESS_NIGHT_NOISE = 0.02


class ThroughputFixture:
    """Each method times something and judges it. On a recording, it skips the test.

    Args:
        threshold: The relative change that matters.
        processes: Started for one attempt. More attempts follow while the answer is in doubt.
        rounds: In each process, after one that is thrown away.
        steps: Timed in each round.
        warm_up: Untimed steps at the start of each round.

    Returns:
        The verdict, which is also kept in the run.

    Raises:
        AssertionError: A rerun confirmed a regression.
        HarnessError: An argument is wrong, or the model, compiler or machine failed.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._comparisons = 0
        context.aspect = Aspect.SPEED

    def check(
        self,
        capture: Capture,
        *,
        threshold: float = 0.05,
        processes: int = 3,
        rounds: int = 10,
        steps: int = 10,
        warm_up: int = 1,
    ) -> Verdict:
        """The capture's samples a second. Latency, compile time and cycles are recorded too.

        Example:
            >>> verdict = throughput.check(capture("cases.net:model"), threshold=0.04)
        """
        __tracebackhide__ = True
        target = self._live_target()
        if not target.device_kind.runs:
            raise CaptureFailed(
                FailureKind.UNSUPPORTED, f"{target.name} has no device to time steps on"
            )
        quantity = SIMULATION if target.device_kind.simulated else THROUGHPUT
        rules = self._rules(quantity, threshold, processes)
        schedule = Schedule(rounds, steps, warm_up)
        return self._check_steps(capture.case, quantity, rules, schedule, self._ir_diff(capture))

    def check_loader(
        self,
        function: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        threshold: float = 0.1,
        processes: int = 3,
        rounds: int = 6,
        steps: int = 20,
        warm_up: int = 1,
    ) -> Verdict:
        """Samples a second from the iterable that `function` returns, given `parameters`.

        Example:
            >>> verdict = throughput.check_loader("cases.net:loader", {"batch_size": 8})
        """
        __tracebackhide__ = True
        self._live_target()
        case = identify(self._context.state.settings.root, function, parameters or {})
        rules = self._rules(LOADER, threshold, processes)
        return self._check_steps(case, LOADER, rules, Schedule(rounds, steps, warm_up), None)

    def check_compile(
        self, capture: Capture, *, cached: bool = False, threshold: float = 0.2, processes: int = 2
    ) -> Verdict:
        """The time of a cold compile, or with `cached` of a load. Each has its own baseline.

        Example:
            >>> verdict = throughput.check_compile(capture("cases.net:model"))
        """
        __tracebackhide__ = True
        target, rival = self._live_target(), self._rival()
        quantity = CACHED_LOAD if cached else COLD_COMPILE
        rules = self._rules(quantity, threshold, processes)
        check = TimingCheck(self._context, capture.case, quantity, _settings(target), rival)
        diff = self._ir_diff(capture)
        with self._trials(capture.case, self._context.ipus) as trials:
            verdict = check.settle(partial(trials.compile, cached=cached), rules)
        return check.record(verdict, rules, Figures(), diff)

    def check_benchmark(
        self,
        benchmark: Any,
        work: Callable[[], object],
        *,
        name: str | None = None,
        threshold: float = 0.1,
    ) -> Verdict:
        """Judge what pytest-benchmark's fixture `benchmark` has timed.

        Args:
            work: Repeats it, for the reruns.
            name: Of the baseline, in place of the test's.

        Example:
            >>> benchmark.pedantic(dict, rounds=9)
            >>> verdict = throughput.check_benchmark(benchmark, dict)
        """
        __tracebackhide__ = True
        context = self._context
        self._live_target()
        if benchmark.disabled:
            pytest.skip("pytest-benchmark is not timing: it is disabled, or xdist is in use")
        if benchmark.stats is None:
            raise HarnessError("call benchmark(...) before throughput.check_benchmark(...)")
        if not callable(work):
            raise HarnessError(f"work must be a function that takes no arguments, not {work!r}")
        rules = self._rules(CALL, threshold, 3, night_noise=IN_PROCESS_NIGHT_NOISE)
        data, calls = benchmark.stats.stats.data, benchmark.stats.iterations
        size = max(len(data) // rules.processes, 1)
        blocks = [data[start : start + size] for start in range(0, len(data), size)]
        del blocks[rules.processes :]
        options = benchmark.stats.options
        # timeit switches the collector off, and pytest-benchmark does only if asked.
        timer = Timer(work, "" if options["disable_gc"] else "gc.enable()", options["timer"])

        def measure() -> Trial:
            with context.state.runner.exclusive():
                values = blocks.pop(0) if blocks else [t / calls for t in timer.repeat(size, calls)]
                reference = [time_reference() for _ in range(REFERENCE_CALLS)]
            return Trial(_condensed(values), reference=tuple(reference))

        case = Case(file_name(f"benchmark.{name or self._test_name()}"), "")
        check = TimingCheck(context, case, CALL, {}, None)
        verdict = check.settle(measure, rules)
        benchmark.extra_info.update(verdict=verdict.outcome, change=verdict.change)
        return check.record(verdict, rules, Figures(), None)

    def _check_steps(
        self, case: Case, quantity: Quantity, rules: Rules, schedule: Schedule, diff: Diff | None
    ) -> Verdict:
        __tracebackhide__ = True
        context, loader = self._context, quantity is LOADER
        value = Round.seconds_per_step if quantity is SIMULATION else Round.samples_per_second
        lengths = {"steps": str(schedule.steps), "warm-up": str(schedule.warm_up)}
        settings = {**_settings(context.target), **lengths}
        check = TimingCheck(context, case, quantity, settings, self._rival())
        with self._trials(case, 0 if loader else context.ipus) as trials:
            verdict = check.settle(
                lambda: trials.steps(schedule, loader=loader).trial(value), rules
            )
        return check.record(verdict, rules, _figures(trials, quantity), diff)

    def _live_target(self) -> Target:
        target = self._context.target
        if target.replayed:
            raise CaptureFailed(
                FailureKind.UNSUPPORTED, f"{target.name} is a recording, and cannot be timed"
            )
        return target

    def _rival(self) -> Target | None:
        """Only like is timed against like. Other targets keep to their stored baselines."""
        target, rival = self._context.target, self._context.state.time_against
        if rival is None or rival == target or rival.compiler != target.compiler:
            return None
        if rival.device != target.device:
            raise HarnessError(
                f"{target.name} ({target.device}) cannot be timed against {rival.name} "
                f"({rival.device}): they need the same kind of device"
            )
        return rival

    def _trials(self, case: Case, ipus: int) -> Trials:
        context = self._context
        # Executables are large, and this folder is cleared even after a worker has been killed.
        folder, rival = context.state.run.folder.absolute() / WORK / KERNELS, self._rival()
        return Trials(
            context.state.runner, case, context.target, rival=rival, ipus=ipus, folder=folder
        )

    def _ir_diff(self, capture: Capture) -> Diff | None:
        """Against whatever the timing is compared with."""
        context, state, rival = self._context, self._context.state, self._rival()
        before = (
            (state.run.captures(rival.name), state.runner.capture(rival, capture.case))
            if rival
            else context.baseline(capture.case.id)
        )
        return before and stored_diff(state.run, before, (context.captures, capture.entry))

    def _rules(self, quantity: Quantity, threshold: float, processes: int, **more: Any) -> Rules:
        """The run's false alarms are divided among its shards' tests, and then among their checks.

        How many checks a test will make is not known, so they get 1/2, 1/6, 1/12... of its share.
        """
        items = self._context.request.session.items
        tests = sum("throughput" in getattr(item, "fixturenames", ()) for item in items)
        shards = int(self._context.state.run.manifest.shard.partition("/")[2] or 1)
        self._comparisons += 1
        comparisons = max(tests, 1) * shards * self._comparisons * (self._comparisons + 1)
        better = quantity.higher_is_better
        return Rules(threshold, better, processes, comparisons=comparisons, **more)

    def _test_name(self) -> str:
        """Without the target, whose name is only a label."""
        node = self._context.request.node
        given = getattr(getattr(node, "callspec", None), "params", {})
        plain = (str, int, float, type(None))
        parameters = [
            f"{key}={value if isinstance(value, plain) else node.callspec.indices[key]}"
            for key, value in sorted(given.items())
            if not isinstance(value, Target)
        ]
        path = node.nodeid.partition("[")[0].replace(".py::", ".").replace("::", ".")
        return "-".join([path.replace("/", "."), *parameters])


def _settings(target: Target) -> dict[str, str]:
    settings = {"threads": str(steadied(target).threads or "default")}
    if target.launcher:
        # Its arguments set the replicas, but may also name hosts, which stay out of a baseline.
        digest = hashlib.sha256(shlex.join(target.launcher[1:]).encode()).hexdigest()[:10]
        settings.update(instances=str(target.instances), launcher=digest)
    return settings


def _figures(trials: Trials, quantity: Quantity) -> Figures:
    rounds = [each for process in trials.rounds for each in process.own]
    steps = [seconds for each in rounds for seconds in each.steps]
    found: dict[str, Sequence[float]] = {
        COLD_COMPILE.metric: [each.seconds for each in trials.compiles if not each.cached],
        CACHED_LOAD.metric: [each.seconds for each in trials.compiles if each.cached],
    }
    if quantity is not SIMULATION:
        found["step_seconds"] = steps
    metrics = {name: median(values) for name, values in found.items() if values}
    if quantity is THROUGHPUT and (cycles := trials.cycles()):
        metrics["cycles"] = cycles
    if peaks := [each.peak_bytes for each in rounds if each.peak_bytes is not None]:
        metrics["allocated_bytes"] = max(peaks)
    first = trials.rounds[0]
    own, rival = (side[-1].recompiles if side else None for side in (first.own, first.rival))
    if own:
        metrics["recompiles"] = recompiles.total(own) or 0
    return Figures(metrics, [] if quantity is SIMULATION else steps, own, recompiles.total(rival))


def _condensed(values: Sequence[float], most: int = 20) -> tuple[float, ...]:
    """pytest-benchmark makes thousands of rounds, which a baseline in git does not need."""
    size = -(-len(values) // most)
    return tuple(fmean(values[start : start + size]) for start in range(0, len(values), size))
