"""The `throughput` fixture. docs/throughput.md describes it."""

from __future__ import annotations

import hashlib
import shlex
from statistics import median
from time import perf_counter
from timeit import Timer
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence

import pytest

from harness.child.adapter import FailureKind
from harness.errors import HarnessError
from harness.plugin import recompiles
from harness.plugin.selection import uses
from harness.plugin.timing_checks import Figures, TimingCheck
from harness.plugin.timing_exact import ALLOCATED, CYCLES, loads_from_cache
from harness.plugin.timing_rivals import Rival, rival_of_capture, rival_of_loader
from harness.runner import CaptureFailed, Target
from harness.runner.rounds import Round, Schedule, steadied, time_calls
from harness.runner.shards import parse_shard
from harness.runner.subruns import AskedCase
from harness.runner.trials import Trials
from harness.store import Case, identify
from harness.store.entries import file_name
from harness.store.records import Aspect
from harness.store.timings import Exact
from harness.timing import Rules, Trial, Verdict
from harness.timing.verdicts import QUICK_TO_START, require_fraction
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
#: Its trials follow each other at once, and must outlast a passing disturbance.
IN_PROCESS_TRIALS = 6
#: Calls are gathered into rounds of at least this long.
ROUND_SECONDS = 0.01


class ThroughputFixture:
    """Each method times something and judges it. On a recording, it skips the test.

    Args:
        threshold: The relative change that matters.
        processes: The fewest that are timed. While the answer is in doubt, up to 4 times as many
            are. For torch's steps on the CPU that is 8 times, and a first baseline has 3 times.
        rounds: In each process, after one that is thrown away. None is 10, or up to 40 if they
            take less than 0.4 s together.
        steps: Timed in each round.
        warm_up: Untimed steps at the start of each round.

    Returns:
        The verdict, which is also kept in the run.

    Raises:
        AssertionError: A rerun confirmed a regression, or an exact measure shows one.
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
        rounds: int | None = None,
        steps: int = 10,
        warm_up: int = 1,
        cycle_threshold: float = 0.01,
    ) -> Verdict:
        """The capture's samples a second, and its cycles where the device counts them.

        Args:
            cycle_threshold: The rise in cycles that fails. They are counted once.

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
        quick = QUICK_TO_START if target.device_kind.forks else {}
        rules = self._rules(quantity, threshold, processes, **quick)
        require_fraction("cycle_threshold", cycle_threshold)
        schedule = Schedule(rounds, steps, warm_up)
        rival = rival_of_capture(self._context, capture.case)
        check = self._step_check(capture.case, quantity, schedule, rival, capture)
        value = Round.seconds_per_step if quantity is SIMULATION else Round.samples_per_second
        verdict, trials = check.time(lambda trials: trials.steps(schedule).trial(value), rules)
        cycles = check.count_cycles(trials)
        return check.record(verdict, rules, _figures(trials, quantity, *cycles), cycle_threshold)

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
        context, asked = self._context, AskedCase(function, dict(parameters or {}))
        root = self._live_target().project(context.state.settings).root
        case = identify(root, function, asked.given)
        rules = self._rules(LOADER, threshold, processes)
        schedule = Schedule(rounds, steps, warm_up)
        check = self._step_check(case, LOADER, schedule, rival_of_loader(context, case, asked))
        verdict, trials = check.time(
            lambda trials: trials.steps(schedule, loader=True).trial(Round.samples_per_second),
            rules,
        )
        return check.record(verdict, rules, _figures(trials, LOADER))

    def check_compile(
        self, capture: Capture, *, cached: bool = False, threshold: float = 0.2, processes: int = 2
    ) -> Verdict:
        """The time of a cold compile, or with `cached` of a load. Each has its own baseline.

        Example:
            >>> verdict = throughput.check_compile(capture("cases.net:model"))
        """
        __tracebackhide__ = True
        context, target = self._context, self._live_target()
        if cached and target.device_kind.simulated:
            raise CaptureFailed(FailureKind.UNSUPPORTED, f"{target.name} has no executable cache")
        quantity = CACHED_LOAD if cached else COLD_COMPILE
        rules = self._rules(quantity, threshold, processes)
        rival = rival_of_capture(context, capture.case)
        check = TimingCheck(context, capture.case, quantity, _settings(target), rival, capture)

        def measure(trials: Trials) -> Trial:
            __tracebackhide__ = True
            trial = trials.compile(cached=cached)
            if cached and not trials.compiles[-1].cached:
                check.missed_cache(rival_loaded=bool(loads_from_cache(trials.rival_compiles)))
            return trial

        return check.record(check.time(measure, rules)[0], rules, Figures())

    def check_benchmark(
        self,
        benchmark: Any,
        work: Callable[[], object],
        *,
        name: str | None = None,
        threshold: float = 0.1,
    ) -> Verdict:
        """Judge the work that pytest-benchmark's fixture `benchmark` has timed.

        Args:
            work: Repeats it, so that it can be timed in turns with the reference workloads.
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
        rules = self._rules(CALL, threshold, IN_PROCESS_TRIALS, night_noise=IN_PROCESS_NIGHT_NOISE)
        options = benchmark.stats.options
        # timeit switches the collector off, and pytest-benchmark does only if asked.
        timer = Timer(work, "" if options["disable_gc"] else "gc.enable()", options["timer"])
        calls = max(round(ROUND_SECONDS / (benchmark.stats.stats.median or ROUND_SECONDS)), 1)
        rounds = max(len(benchmark.stats.stats.data) // rules.processes, 1)

        def measure() -> Trial:
            with context.state.runner.exclusive():
                return time_calls(timer, calls, rounds, wall_clock=options["timer"] is perf_counter)

        case = Case(file_name(f"benchmark.{name or self._test_name()}"), "")
        check = TimingCheck(context, case, CALL, {}, None)
        verdict = check.settle(measure, rules)
        benchmark.extra_info.update(verdict=verdict.outcome, change=verdict.change)
        return check.record(verdict, rules, Figures())

    def _step_check(
        self,
        case: Case,
        quantity: Quantity,
        schedule: Schedule,
        rival: Rival | None,
        capture: Capture | None = None,
    ) -> TimingCheck:
        lengths = {"steps": str(schedule.steps), "warm-up": str(schedule.warm_up)}
        settings = {**_settings(self._context.target), **lengths}
        return TimingCheck(self._context, case, quantity, settings, rival, capture)

    def _live_target(self) -> Target:
        target = self._context.target
        if target.replayed:
            raise CaptureFailed(
                FailureKind.UNSUPPORTED, f"{target.name} is a recording, and cannot be timed"
            )
        return target

    def _rules(self, quantity: Quantity, threshold: float, processes: int, **more: Any) -> Rules:
        """The run's false alarms are divided among its shards' tests, and then among their checks.

        How many checks a test will make is not known, so they get 1/2, 1/6, 1/12... of its share.
        """
        items = self._context.request.session.items
        tests = sum(uses(item, "throughput") for item in items)
        _, shards = parse_shard(self._context.state.run.manifest.shard or "1/1")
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


def _figures(
    trials: Trials, quantity: Quantity, cycles: int | None = None, rival_cycles: int | None = None
) -> Figures:
    steps = [seconds for process in trials.rounds for each in process.own for seconds in each.steps]
    found: dict[str, Sequence[float]] = {
        COLD_COMPILE.metric: [each.seconds for each in trials.compiles if not each.cached],
        CACHED_LOAD.metric: [each.seconds for each in trials.compiles if each.cached],
    }
    if quantity is not SIMULATION:
        found["step_seconds"] = steps

    def exact(rounds: Sequence[Round], loads: bool | None, cycles: int | None) -> Exact:
        peak = max((each.peak_bytes or 0 for each in rounds), default=0)
        measures = {name: count for name, count in ((CYCLES, cycles), (ALLOCATED, peak)) if count}
        return Exact(measures, recompiles.total(rounds[-1].recompiles if rounds else None), loads)

    first = trials.rounds[0]
    return Figures(
        {name: median(values) for name, values in found.items() if values},
        found.get("step_seconds", ()),
        first.own[-1].recompiles,
        exact(first.own, loads_from_cache(trials.compiles), cycles),
        exact(first.rival, loads_from_cache(trials.rival_compiles), rival_cycles),
    )
