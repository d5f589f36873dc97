"""What is measured, and a verdict on it in words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator, Mapping

from harness.text import number, plural
from harness.timing.verdicts import Conclusion, Rules, TimingComparison, Verdict


@dataclass(frozen=True)
class Quantity:
    #: Its name in the history, and part of its baseline's key.
    metric: str
    name: str
    unit: str
    higher_is_better: bool = False

    def spell(self, value: float) -> str:
        return f"{number(value)} {self.unit}"


THROUGHPUT = Quantity("samples_per_second", "throughput", "samples/s", higher_is_better=True)
LOADER = Quantity("loader_samples_per_second", "loading", "samples/s", higher_is_better=True)
#: The IPU Model runs on the host, so its speed says nothing about an IPU's.
SIMULATION = Quantity("ipu_model_step_seconds", "simulation time", "s/step on the IPU Model")
COLD_COMPILE = Quantity("cold_compile_seconds", "cold compile time", "s")
CACHED_LOAD = Quantity("cached_load_seconds", "cached load time", "s")
CALL = Quantity("call_seconds", "time", "s/call")
STEP = Quantity("step_seconds", "median step", "s")


def headline(verdict: Verdict, quantity: Quantity, rival: str, baseline: str) -> str:
    """The comparison that decided, then the other. `rival` and `baseline` follow their figures."""
    in_turns, stored = verdict.in_turns, verdict.stored
    decided = next(
        (c for c in (in_turns, stored) if c and c.conclusion == verdict.conclusion), None
    )
    if decided is None:
        value = quantity.spell(verdict.value)
        return f"{quantity.name} is {value}, with no baseline for this hardware and these settings"
    doubt = f", as {decided.doubt}" if decided.doubt else ""
    # With the machine's part taken out, the change is not the ratio of the two figures.
    net = abs(decided.value / decided.baseline_value - 1 - decided.change) > 0.001
    allowing = " allowing for the machine" * (net and decided is stored)
    text = (
        f"{quantity.name} {verdict.outcome}{doubt}: {_change(decided)}{allowing}, "
        f"{'at best ' * decided.of_fastest_rounds}{quantity.spell(decided.value)} against "
        f"{quantity.spell(decided.baseline_value)} {baseline if decided is stored else rival}"
    )
    if not (in_turns and stored):
        return text
    if decided is in_turns:
        return f"{text}; {stored.change:+.1%} against the stored figure"
    apart = stored.interval[1] < in_turns.interval[0] or in_turns.interval[1] < stored.interval[0]
    elsewhere = apart and in_turns.interval[0] <= 0 <= in_turns.interval[1]
    cause = ", so the project's code is not the cause" if elsewhere else ""
    return f"{text}; {in_turns.change:+.1%} in turns with the accepted code{cause}"


def evidence(verdict: Verdict, quantity: Quantity, rules: Rules, nights: int) -> Iterator[str]:
    """A line for the trials, then one for each comparison, saying what its figures are."""
    rounds = plural(sum(len(trial.values) for trial in verdict.trials), "round")
    yield (
        f"Timed in {plural(len(verdict.trials), 'trial')}, with {rounds} in all. The threshold is "
        f"{rules.threshold * 100:g}%. Each change is in {quantity.name}, with its 95% interval."
    )
    if found := verdict.in_turns:
        yield f"In turns, each round against the other side's next to it: {_outcome(found)}"
    if found := verdict.stored:
        which = "the fastest rounds" if found.of_fastest_rounds else "all the rounds"
        yield f"Against the stored figure, by {which} of each: {_outcome(found)}"
        if found.machine_change is not None:
            yield (
                f"As measured, it is {found.value / found.baseline_value - 1:+.1%}. The reference "
                "workloads show how the machine has moved: their time changed by "
                f"{found.machine_change:+.1%}, which leaves {found.unexplained:+.1%} unexplained. "
                f"The history of the noise between runs has {plural(nights, 'run')}."
            )
        if verdict.in_turns and found.conclusion == Conclusion.UNCHANGED:
            yield (
                "The stored figure is there to see a slower compiler or environment. It passes "
                f"once it rules out {rules.environment_limit:.0%} more time."
            )
    if verdict.conclusion == Conclusion.INCONCLUSIVE:
        yield "A quieter machine, more `processes` or a wider `threshold` would help."


def also_measured(metrics: Mapping[str, float]) -> str:
    known = (each for each in (STEP, COLD_COMPILE, CACHED_LOAD) if each.metric in metrics)
    return ", ".join(f"{each.name} {each.spell(metrics[each.metric])}" for each in known)


def _change(found: TimingComparison) -> str:
    return f"{found.change:+.1%} ({found.interval[0]:+.1%} to {found.interval[1]:+.1%})"


def _outcome(found: TimingComparison) -> str:
    return (
        f"{found.conclusion}, {_change(found)}. A worsening of {found.detectable:.1%} would have "
        "failed nine times in ten."
    )
