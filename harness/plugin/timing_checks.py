"""One timing comparison inside a test: its baseline and history, then its record."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Callable, Mapping, Sequence

from harness.errors import HarnessError
from harness.plugin import recompiles
from harness.plugin.recompiles import Recompiles
from harness.report.commands import accept_case
from harness.runner import Target, reference
from harness.store import Case, Check
from harness.store.history import FILE_NAME, History
from harness.store.records import (
    CheckKind,
    Status,
    TimingDetails,
)
from harness.store.timings import read_timing, timing_entry, timing_variant
from harness.text import plural
from harness.timing import Conclusion, Rules, Trial, Verdict, settle
from harness.timing.wording import CALL, LOADER, Quantity, evidence, headline

if TYPE_CHECKING:
    from harness.diff import Diff
    from harness.plugin.context import Context

NAMED_FINDINGS = 3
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
    rival_recompiles: int | None = None


class TimingCheck:
    """The baseline is read first, so that a corrupt one is reported before anything is timed."""

    def __init__(
        self,
        context: Context,
        case: Case,
        quantity: Quantity,
        settings: Mapping[str, str],
        rival: Target | None,
    ) -> None:
        self._context, self._case, self._quantity, self._rival = context, case, quantity, rival
        self._settings = {**settings, "reference": str(reference.VERSION)}
        context.asked_for[case.id] = None
        self._notes: list[str] = []
        self._baseline: list[Trial] = []
        self._history: list[float] = []
        self._recompiles: int | None = None
        self._against = f"on {rival.name}" if rival else ""
        variant = timing_variant(quantity.metric, context.origin, self._settings)
        # Looked up beside a rival too, so that it is not reported as unused.
        stored = context.baseline(case.id, "timing", variant)
        if stored and not rival:
            entry = stored[1]
            self._baseline, software = read_timing(entry)
            self._recompiles = entry.data.get(recompiles.KEY)
            self._history = self._read_history()
            self._against = f"in the baseline of {entry.origin.baseline_set}"
            if software != reference.software():
                self._notes.append(
                    f"The baseline's reference workload ran on {software}, and this one on "
                    f"{reference.software()}, which can look like a change of machine."
                )

    def settle(self, measure: Callable[[], Trial], rules: Rules) -> Verdict:
        return settle(measure, rules, baseline=self._baseline, history=self._history)

    def record(
        self, verdict: Verdict, rules: Rules, figures: Figures, diff: Diff | None
    ) -> Verdict:
        __tracebackhide__ = True
        quantity = self._quantity
        summary = headline(verdict, quantity, self._against)
        if quantity not in (LOADER, CALL):
            summary += f"; {_about_the_ir(diff)}"
        lines = [evidence(verdict, rules.threshold, len(self._history)), *self._notes]
        if figures.metrics:
            others = (f"{name} {value:.6g}" for name, value in figures.metrics.items())
            lines.append(f"Also measured: {', '.join(others)}.")
        before, advice = figures.rival_recompiles, ""
        if not self._rival:
            command = self._offer(verdict, figures)
            before, advice = self._recompiles, f"If this is right: {command}"
            if verdict.conclusion == Conclusion.NO_BASELINE:
                summary += f". To make one: {command}"
            elif verdict.conclusion != Conclusion.UNCHANGED:
                lines.append(f"To make this timing the baseline: {command}")
        theirs = [t.rival for t in verdict.trials] + [t.values for t in self._baseline]
        details = TimingDetails(
            verdict=verdict.conclusion,
            metric=quantity.metric,
            unit=quantity.unit,
            change=verdict.change,
            interval=verdict.interval and list(verdict.interval),
            detectable=verdict.detectable,
            threshold=rules.threshold,
            machine_change=verdict.machine_change,
            rival=self._rival.name if self._rival else "",
            baseline_set=self._context.state.against(self._context.origin),
            samples=[value for trial in verdict.trials for value in trial.values],
            baseline_samples=[value for values in theirs for value in values],
            step_seconds=list(figures.step_seconds),
            findings=[finding.id for finding in diff.findings] if diff else [],
        )
        metrics = {**figures.metrics, quantity.metric: verdict.value}
        status = _STATUSES[verdict.conclusion]
        case, explanation = self._case.id, "\n".join(lines)
        more = list(recompiles.beyond(case, figures.recompiles, before, advice))
        self._context.record(
            *(more or recompiles.repeated(case, figures.recompiles)),
            Check(CheckKind.TIMING, status, summary, case, explanation, details, metrics),
        )
        return verdict

    def _offer(self, verdict: Verdict, figures: Figures) -> str:
        """Keep the trials in the run, and give the command that accepts them."""
        context, quantity = self._context, self._quantity
        entry = timing_entry(
            self._case,
            context.origin,
            verdict.trials,
            metric=quantity.metric,
            settings=self._settings,
            reference_software=reference.software(),
            headline=f"{quantity.name}: {quantity.spell(verdict.value)}",
        )
        if figures.recompiles is not None:
            entry.data[recompiles.KEY] = recompiles.total(figures.recompiles)
        context.captures.put(entry)
        return accept_case(context.state.run.folder, context.target.name, self._case.id, "timing")

    def _read_history(self) -> list[float]:
        context = self._context
        history = History(context.state.settings.reports_folder / FILE_NAME)
        series = self._quantity.metric, self._case.id, context.target.name
        try:
            return history.recent_values(
                *series, context.origin, before=context.state.run.manifest.started
            )
        except HarnessError as error:
            self._notes.append(f"Judged without the history: {error}")
            return []


def _about_the_ir(diff: Diff | None) -> str:
    if diff is None:
        return "the IR has no baseline"
    if diff.equal:
        return "the IR is unchanged"
    named = [finding.summary for finding in diff.findings[:NAMED_FINDINGS]]
    more = len(diff.findings) - len(named)
    listed = "; ".join([*named, f"and {more} more"] if more else named)
    return f"the IR has {plural(len(diff.findings), 'finding')}: {listed}"
