"""One timing comparison inside a test: what it is compared with, its trials, then its record."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping, NoReturn, Sequence

from harness.child.adapter import FailureKind
from harness.errors import HarnessError
from harness.plugin import recompiles, timing_exact
from harness.plugin.recompiles import Recompiles
from harness.plugin.timing_exact import CYCLES, completed, measures_of
from harness.plugin.timing_rivals import Rival, accepted_rival, revision_of
from harness.runner import CaptureFailed, reference
from harness.runner.rounds import RivalFailed
from harness.runner.runner import KERNELS, WORK
from harness.runner.trials import TimedCase, Trials
from harness.store import Case, Check
from harness.store.diffs import stored_diff
from harness.store.history import FILE_NAME, RECENT_RUNS, History
from harness.store.records import CheckKind, Status, TimingDetails
from harness.store.timings import Exact, Timing, read_timing, timing_entry, timing_variant
from harness.text import plural
from harness.timing import Conclusion, Rules, Trial, Verdict, settle
from harness.timing.estimates import typical
from harness.timing.wording import Quantity, also_measured, evidence, headline

if TYPE_CHECKING:
    from harness.diff import Diff
    from harness.plugin.captures import Capture
    from harness.plugin.context import Context

NAMED_FINDINGS = 3
#: Two more series in the history, each named after the quantity: its ratio to the stored figure,
#: less what the machine explains; and, in an inconclusive run, how many there have been in a row.
TO_BASELINE, INCONCLUSIVE_RUNS = "_to_baseline", "_inconclusive_runs"
_STATUSES = {
    Conclusion.UNCHANGED: Status.PASSED,
    Conclusion.IMPROVED: Status.PASSED,
    Conclusion.REGRESSED: Status.FAILED,
    Conclusion.INCONCLUSIVE: Status.INCONCLUSIVE,
    Conclusion.NO_BASELINE: Status.NO_BASELINE,
}


@dataclass(frozen=True)
class Figures:
    """What was measured beside the quantity that is judged."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    step_seconds: Sequence[float] = ()
    #: In one process, over all its rounds.
    recompiles: Recompiles = None
    exact: Exact = field(default_factory=Exact)
    rival_exact: Exact = field(default_factory=Exact)


class TimingCheck:
    """The baseline is read first, so that a corrupt one is reported before anything is timed.

    A `rival` takes the place of the baseline. Without one, the baseline's own code is looked for.
    """

    def __init__(
        self,
        context: Context,
        case: Case,
        quantity: Quantity,
        settings: Mapping[str, str],
        rival: Rival | None,
        capture: Capture | None = None,
    ) -> None:
        self._context, self._case, self._quantity, self._rival = context, case, quantity, rival
        self._settings = {**settings, "reference": str(reference.VERSION)}
        self._capture = capture
        self._notes: list[str] = []
        context.asked_for[case.id] = None
        self._diff = self._ir_diff(capture) if capture else None
        self._baseline: Timing | None = None
        self._history: list[float] = []
        self._doubts_before = 0
        self._stored_label = self._why_not_in_turns = ""
        variant = timing_variant(quantity.metric, context.origin, self._settings)
        # Looked up beside a rival too, so that it is not reported as unused.
        stored = context.baseline(case.id, "timing", variant)
        if stored and not rival:
            entry = stored[1]
            self._baseline = timing = read_timing(entry)
            self._stored_label = f"in the baseline of {entry.origin.baseline_set}"
            if not reference.is_comparable(timing.reference_software):
                self._notes.append(
                    f"The baseline's reference workloads ran on {timing.reference_software}, and "
                    f"these on {reference.software()}, which can look like a change of machine. "
                    "A timing accepted anew would see more."
                )
            # Against another version's baselines the compiler is the question, not the code.
            if case.function and entry.origin.baseline_set == context.origin.baseline_set:
                try:
                    self._rival = accepted_rival(context, entry, timing.revision)
                except HarnessError as error:
                    self._do_without_rival(str(error))
        self._read_history()

    def time(self, measure: Callable[[Trials], Trial], rules: Rules) -> tuple[Verdict, Trials]:
        """Should earlier code not run, or the accepted code not fit as well, do without it."""
        __tracebackhide__ = True
        context, rival = self._context, self._rival
        try:
            with Trials(
                context.state.runner,
                TimedCase(context.target, self._case),
                rival=rival.side if rival else None,
                ipus=context.ipus if self._capture else 0,
                # Executables are large, and this is cleared even after a worker has been killed.
                folder=context.state.run.folder.absolute() / WORK / KERNELS,
            ) as trials:
                return self.settle(lambda: measure(trials), rules), trials
        except CaptureFailed as failure:
            rival_failed = isinstance(failure, RivalFailed)
            no_room = failure.kind == FailureKind.OUT_OF_MEMORY
            if rival and rival.accepted_commit and (rival_failed or no_room):
                self._do_without_rival(
                    f"beside today's, {rival.accepted_commit[:7]} {failure.summary}. Accept a "
                    "timing again, and commit it with every file that the model needs"
                )
            elif rival and rival_failed and context.state.baseline_commit:
                self._rival = None  # The change may be what mends it.
                self._notes.append(f"As it was {rival.label}, it {failure.summary}")
            else:
                raise
        return self.time(measure, rules)

    def settle(self, measure: Callable[[], Trial], rules: Rules) -> Verdict:
        __tracebackhide__ = True
        if baseline := self._baseline:
            same = reference.is_comparable(baseline.reference_software)
            rules = replace(rules, same_reference=same)
            return settle(measure, rules, baseline=baseline.trials, history=self._history)
        return settle(measure, rules if self._keeps_baselines else replace(rules, first_attempts=1))

    def count_cycles(self, trials: Trials) -> tuple[int | None, int | None]:
        """Today's, and the rival's if the baseline has none. Each count costs a compile."""
        own, stored = trials.cycles(), self._baseline and CYCLES in self._baseline.measures
        return own, trials.cycles(rival=True) if own and self._rival and not stored else None

    def missed_cache(self, *, rival_loaded: bool) -> NoReturn:
        """A baseline of a load shows that there was one. With neither, nothing has been lost."""
        __tracebackhide__ = True
        context, case = self._context, self._case.id
        before = Exact(loads_from_cache=bool(self._baseline) or rival_loaded)
        now = Exact(loads_from_cache=False)
        context.record(*timing_exact.lost_cache(case, before, now, self._against, ""))
        summary = (
            "a new process did not load from the executable cache, so there is no load to time"
        )
        context.skip(Check(CheckKind.RECOMPILES, Status.WARNING, summary, case))

    def record(
        self, verdict: Verdict, rules: Rules, figures: Figures, cycle_threshold: float = 0.0
    ) -> Verdict:
        __tracebackhide__ = True
        case, metric, rival = self._case.id, self._quantity.metric, self._rival
        before, now = self._exact(figures)
        measures = timing_exact.paired(before, now)
        command = self._offer(verdict, now) if self._keeps_baselines else ""
        doubts = (self._doubts_before + 1) * (verdict.conclusion == Conclusion.INCONCLUSIVE)
        theirs = [value for trial in verdict.trials for value in trial.rival]
        stored = [v for p in self._baseline.processes for v in p.values] if self._baseline else []
        details = self._details(
            verdict=verdict.conclusion,
            metric=metric,
            unit=self._quantity.unit,
            change=verdict.change,
            interval=verdict.interval and list(verdict.interval),
            detectable=verdict.detectable,
            threshold=rules.threshold,
            machine_change=verdict.stored and verdict.stored.machine_change,
            samples=[value for trial in verdict.trials for value in trial.values],
            baseline_samples=stored or theirs,
            step_seconds=list(figures.step_seconds),
            findings=[finding.id for finding in self._diff.findings] if self._diff else [],
            commit=rival.accepted_commit if rival else "",
            why_not_in_turns=self._why_not_in_turns,
            in_turns=verdict.in_turns,
            stored=verdict.stored,
            rival_samples=theirs if stored else [],
            measures=measures,
            inconclusive_runs=doubts,
        )
        others = {**figures.metrics, **figures.exact.measures}
        if now.recompiles:
            others[recompiles.KEY] = now.recompiles
        metrics = {**others, metric: typical([trial.values for trial in verdict.trials])}
        if verdict.stored:
            metrics[metric + TO_BASELINE] = 1 + verdict.stored.unexplained
        if doubts:
            metrics[metric + INCONCLUSIVE_RUNS] = doubts
        summary = self._summary(verdict, measures, command)
        explanation = "\n".join(
            self._explanation(verdict, rules, measures, figures.metrics, command)
        )
        status, advice = _STATUSES[verdict.conclusion], command and f"If this is right: {command}"
        more = list(recompiles.beyond(case, figures.recompiles, before.recompiles, advice))
        self._context.record(
            *(more or recompiles.repeated(case, figures.recompiles)),
            *timing_exact.lost_cache(case, before, now, self._against, advice),
            *self._cycles(before, now, cycle_threshold, advice),
            Check(CheckKind.TIMING, status, summary, case, explanation, details, metrics),
        )
        return verdict

    @property
    def _against(self) -> str:
        return self._stored_label or (self._rival.label if self._rival else "")

    @property
    def _keeps_baselines(self) -> bool:
        return bool(self._baseline) or not (self._rival or self._context.state.baseline_commit)

    def _do_without_rival(self, why: str) -> None:
        self._rival = None
        self._why_not_in_turns = (
            "Only the stored figure was judged, which sees less than timing the accepted code in "
            f"turns with today's. That code could not be had: {why}."
        )
        self._notes.append(self._why_not_in_turns)

    def _ir_diff(self, capture: Capture) -> Diff | None:
        """Against the rival that was asked for, or else the IR's baseline."""
        context, state, rival = self._context, self._context.state, self._rival
        before = (
            (state.run.captures(rival.side.target.name), state.runner.capture(*rival.side))
            if rival
            else context.baseline(capture.case.id)
        )
        return before and stored_diff(state.run, before, (context.captures, capture.entry))

    def _exact(self, figures: Figures) -> tuple[Exact, Exact]:
        """Before and now. What a baseline lacks comes from the rival, or from the IR's baseline."""
        before, now = completed(self._baseline or Exact(), figures.rival_exact), figures.exact
        if self._diff:
            before = completed(before, Exact(measures_of(self._diff.before)))
        if self._capture:
            program = self._context.captures.program(self._capture.entry)
            now = completed(now, Exact(measures_of(program)))
        return before, now

    def _details(self, **fields: Any) -> TimingDetails:
        context, rival = self._context, None if self._baseline else self._rival
        name = rival.side.target.name if rival else ""
        return TimingDetails(rival=name, baseline_set=context.against(context.origin), **fields)

    def _cycles(
        self, then: Exact, tonight: Exact, threshold: float, advice: str
    ) -> Iterator[Check]:
        before, now = then.measures.get(CYCLES), tonight.measures.get(CYCLES)
        if not before:
            return
        stored = self._baseline and CYCLES in self._baseline.measures
        against = self._rival.label if self._rival and not stored else self._against
        if not now:
            summary = f"cycles could not be counted, and were {before:,} {against}"
            details = self._details(verdict=Conclusion.INCONCLUSIVE, metric=CYCLES, unit=CYCLES)
            yield Check(CheckKind.TIMING, Status.INCONCLUSIVE, summary, self._case.id, "", details)
            return
        change = now / before - 1
        moved = Conclusion.REGRESSED if change > 0 else Conclusion.IMPROVED
        conclusion = moved if abs(change) > threshold else Conclusion.UNCHANGED
        summary = f"cycles {conclusion}: {change:+.2%}, {now:,} against {before:,} {against}"
        lines = [f"The device counted one step, once. The threshold is {threshold * 100:g}%."]
        lines += [advice] * bool(advice and conclusion != Conclusion.UNCHANGED)
        details = self._details(
            verdict=conclusion, metric=CYCLES, unit=CYCLES, change=change, threshold=threshold
        )
        status = _STATUSES[conclusion]
        yield Check(CheckKind.TIMING, status, summary, self._case.id, "\n".join(lines), details)

    def _summary(self, verdict: Verdict, measures: Mapping[str, list[int]], command: str) -> str:
        labels = self._rival.label if self._rival else "", self._stored_label
        parts = [headline(verdict, self._quantity, *labels), timing_exact.changes_text(measures)]
        if self._capture:
            parts.append(_about_the_ir(self._diff))
        if (commit := self._context.state.baseline_commit) and not self._rival:
            value = self._quantity.spell(verdict.value)
            return f"{self._quantity.name} is {value}, and could not be timed at {commit.label}"
        first = command and verdict.conclusion == Conclusion.NO_BASELINE
        return "; ".join(filter(None, parts)) + (f". To make one: {command}" if first else "")

    def _explanation(
        self,
        verdict: Verdict,
        rules: Rules,
        measures: Mapping[str, list[int]],
        metrics: Mapping[str, float],
        command: str,
    ) -> Iterator[str]:
        yield from evidence(verdict, self._quantity, rules, len(self._history))
        yield from self._notes
        if steady := timing_exact.steady_text(measures):
            yield f"Exactly as before: {steady}."
        if others := also_measured(metrics):
            yield f"Also measured, and not judged: {others}."
        if command and verdict.conclusion not in (Conclusion.UNCHANGED, Conclusion.NO_BASELINE):
            yield f"To make this timing the baseline: {command}"

    def _offer(self, verdict: Verdict, exact: Exact) -> str:
        """Keep the trials in the run, and give the command that accepts them."""
        context, quantity = self._context, self._quantity
        value = typical([trial.values for trial in verdict.trials])
        entry = timing_entry(
            self._case,
            context.origin,
            verdict.trials,
            exact,
            metric=quantity.metric,
            settings=self._settings,
            reference_software=reference.software(),
            revision=revision_of(context, self._case),
            headline=f"{quantity.name}: {quantity.spell(value)}",
        )
        context.captures.put(entry)
        return context.accept_command(self._case.id, "timing")

    def _read_history(self) -> None:
        context, metric = self._context, self._quantity.metric
        history = History(context.state.settings.reports_folder / FILE_NAME)
        case, target = self._case.id, context.target.name
        started = context.state.run.manifest.started

        def earlier_runs(metric: str) -> list[str]:
            found = history.series(metric, case=case, target=target, last=RECENT_RUNS)
            return [run for series in found for run, at, *_ in series.points if at < started]

        try:
            if self._baseline:
                series = metric + TO_BASELINE, case, target
                self._history = history.recent_values(*series, context.origin, before=started)
            doubtful = set(earlier_runs(metric + INCONCLUSIVE_RUNS))
            streak = takewhile(doubtful.__contains__, reversed(earlier_runs(metric)))
            self._doubts_before = len(list(streak))
        except HarnessError as error:
            self._notes.append(f"Judged without the history: {error}")


def _about_the_ir(diff: Diff | None) -> str:
    if diff is None:
        return "the IR has no baseline"
    if diff.equal:
        return "the IR is unchanged"
    named = [finding.summary for finding in diff.findings[:NAMED_FINDINGS]]
    more = len(diff.findings) - len(named)
    listed = "; ".join([*named, f"and {more} more"] if more else named)
    return f"the IR has {plural(len(diff.findings), 'finding')}: {listed}"
