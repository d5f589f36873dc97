"""What is measured, and a verdict on it in words."""

from __future__ import annotations

from dataclasses import dataclass

from harness.text import plural
from harness.timing.verdicts import Verdict


@dataclass(frozen=True)
class Quantity:
    #: Its name in the history, and part of its baseline's key.
    metric: str
    name: str
    unit: str
    higher_is_better: bool = False

    def spell(self, value: float) -> str:
        return f"{value:,.0f} {self.unit}" if value >= 1000 else f"{value:.4g} {self.unit}"


THROUGHPUT = Quantity("samples_per_second", "throughput", "samples/s", higher_is_better=True)
LOADER = Quantity("loader_samples_per_second", "loading", "samples/s", higher_is_better=True)
#: The IPU Model runs on the host, so its speed says nothing about an IPU's.
SIMULATION = Quantity("ipu_model_step_seconds", "simulation time", "s/step on the IPU Model")
COLD_COMPILE = Quantity("cold_compile_seconds", "cold compile time", "s")
CACHED_LOAD = Quantity("cached_load_seconds", "cached load time", "s")
CALL = Quantity("call_seconds", "time", "s/call")


def headline(verdict: Verdict, quantity: Quantity, against: str) -> str:
    value = quantity.spell(verdict.value)
    if verdict.interval is None or verdict.baseline_value is None:
        return f"{quantity.name} is {value}, with no baseline for this hardware and these settings"
    low, high = verdict.interval
    doubt = f", as {verdict.doubt}" if verdict.doubt else ""
    return (
        f"{quantity.name} {verdict.outcome}{doubt}: {verdict.change:+.1%} "
        f"({low:+.1%} to {high:+.1%}), {value} against "
        f"{quantity.spell(verdict.baseline_value)} {against}"
    )


def evidence(verdict: Verdict, threshold: float, nights: int) -> str:
    first = verdict.trials[0]
    timed = plural(len(verdict.trials), "trial") + f" of {plural(len(first.values), 'round')}"
    lines = [f"Timed in {timed}{', alternating' if first.rival else ''}."]
    if verdict.interval is not None:
        reach = (
            "this run could not have told any change from the machine's"
            if verdict.detectable is None
            else f"the smallest change that this run could have seen is {verdict.detectable:.1%}"
        )
        lines.append(f"The threshold is {threshold * 100:g}%, the interval holds 95%, and {reach}.")
    if verdict.machine_change is not None:
        lines.append(
            f"The reference workload's time changed by {verdict.machine_change:+.1%}. "
            f"The history has {plural(nights, 'earlier run')}."
        )
    return "\n".join(lines)
