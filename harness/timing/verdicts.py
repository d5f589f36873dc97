"""From trials to a verdict. docs/throughput.md gives the rules in words."""

from __future__ import annotations

from dataclasses import dataclass
from math import expm1, isfinite, log1p, sqrt
from statistics import median
from typing import Callable, Optional, Sequence, Tuple

from harness.enums import StrEnum
from harness.errors import HarnessError
from harness.timing.estimates import Estimate, Trial, against_stored, alternating, level, typical

INTERVAL_TAIL = 0.025  # a 95% interval
MISS_RATE = 0.1  # a change of the detectable size is seen nine times in ten
#: Keeps an interval finite when the processes disagree wildly: a factor of 20 either way.
WIDEST_MARGIN = 3.0


class Conclusion(StrEnum):
    """The most notable first."""

    REGRESSED = "regressed"
    IMPROVED = "improved"
    INCONCLUSIVE = "inconclusive"
    NO_BASELINE = "no baseline"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Rules:
    #: The relative change that matters, either way.
    threshold: float = 0.05
    higher_is_better: bool = False
    #: Fresh processes in one attempt, and the attempts allowed while the answer is in doubt.
    processes: int = 3
    attempts: int = 4
    #: The chance that noise alone fails any one of a run's `comparisons`.
    false_alarms: float = 0.01
    comparisons: int = 1
    #: The relative noise between nights, until there is a history to measure it from.
    night_noise: float = 0.01

    def __post_init__(self) -> None:
        for name in ("threshold", "false_alarms", "night_noise"):
            value = getattr(self, name)
            if not (isinstance(value, (int, float)) and 0 < value < 1):
                raise HarnessError(f"{name} is a fraction, such as 0.05 for 5%, not {value!r}")
        for name, least in (("processes", 2), ("attempts", 2), ("comparisons", 1)):
            require_count(name, getattr(self, name), least)

    @property
    def tail(self) -> float:
        """Bonferroni's share for one look. The first attempt alone can never fail a test."""
        return self.false_alarms / self.comparisons / (self.attempts - 1)


@dataclass(frozen=True)
class Verdict:
    """What a timing showed. Changes are fractions of the old value, and None with no baseline."""

    conclusion: Conclusion
    value: float
    trials: Tuple[Trial, ...]
    baseline_value: Optional[float] = None
    change: Optional[float] = None
    interval: Optional[Tuple[float, float]] = None
    #: The size of the smallest worsening that would have failed, given every attempt allowed.
    #: None when the machine has moved, since then nothing would have.
    detectable: Optional[float] = None
    #: How much longer the reference workload took than it did beside the baseline.
    machine_change: Optional[float] = None
    #: Why the outcome is "inconclusive".
    doubt: str = ""

    @property
    def outcome(self) -> str:
        """The conclusion as a plain string, which xdist and any serialiser will take."""
        return self.conclusion.value


def require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise HarnessError(f"{name} must be a whole number, at least {least}, not {value!r}")


def settle(
    measure: Callable[[], Trial],
    rules: Rules,
    *,
    baseline: Sequence[Trial] = (),
    history: Sequence[float] = (),
) -> Verdict:
    """Call `measure` for each fresh process, attempt by attempt, until there is an answer."""
    trials: list[Trial] = []
    for _ in range(rules.attempts):
        trials += [measure() for _ in range(rules.processes)]
        verdict = judge(trials, rules, baseline=baseline, history=history)
        if verdict.conclusion != Conclusion.INCONCLUSIVE:
            break
    return verdict


def judge(
    trials: Sequence[Trial],
    rules: Rules,
    *,
    baseline: Sequence[Trial] = (),
    history: Sequence[float] = (),
) -> Verdict:
    """Compare trials with their rivals if they have any, else with the baseline's trials.

    `history` is one figure for each earlier night, oldest first. It tells only how noisy nights
    are: the level always comes from the baseline, so a slow drift cannot carry it along.
    """
    if not trials:
        raise HarnessError("A verdict needs at least one trial")
    paired = bool(trials[0].rival)
    if any(bool(trial.rival) != paired for trial in trials):
        raise HarnessError("Either every trial has a rival or none has")
    if not paired and not baseline:
        return Verdict(Conclusion.NO_BASELINE, typical([t.values for t in trials]), tuple(trials))
    nights = [value for value in history if isfinite(value) and value > 0]

    def estimate(some: Sequence[Trial]) -> Estimate:
        if paired:
            return alternating(some)
        return against_stored(some, baseline, nights, rules.night_noise)

    def machine_shift(some: Sequence[Trial]) -> float | None:
        return None if paired else _machine_shift(some, baseline)

    # Trials are set aside for what the reference did, never for their own result.
    steady = [t for t in trials if abs(machine_shift([t]) or 0) <= log1p(rules.threshold)]
    moved = len(steady) < min(rules.processes, len(trials))
    used = trials if moved else steady
    found, machine = estimate(used), machine_shift(used)

    # Of a smaller move, any part from none to all may have reached the work that was timed.
    machine_part = 0.0 if moved else (machine or 0) * (-1 if rules.higher_is_better else 1)
    low, high = sorted((found.shift, found.shift - machine_part))
    margin = min(found.margin(INTERVAL_TAIL), WIDEST_MARGIN)
    interval = expm1(low - margin), expm1(high + margin)
    direction = _direction(low, rules) if _direction(low, rules) == _direction(high, rules) else 0
    reruns = used[rules.processes :]

    conclusion, doubt = Conclusion.INCONCLUSIVE, ""
    if moved:
        doubt = "the machine itself has moved"
    elif -rules.threshold <= interval[0] and interval[1] <= rules.threshold:
        conclusion = Conclusion.UNCHANGED
    elif not direction:
        doubt = f"the interval reaches past the threshold of {rules.threshold * 100:g}%"
    elif min(abs(low), abs(high)) <= found.margin(rules.tail):
        doubt = "noise could explain a change of this size"
    elif not reruns or _direction(estimate(reruns).shift, rules) != direction:
        doubt = "no rerun has confirmed the change"
    else:
        better = (direction > 0) == rules.higher_is_better
        conclusion = Conclusion.IMPROVED if better else Conclusion.REGRESSED

    unused = max(rules.processes * rules.attempts - len(trials), 0)
    at_best = found.with_more(1 + unused / len(used))
    return Verdict(
        conclusion,
        typical([trial.values for trial in used]),
        tuple(trials),
        typical([t.rival for t in used] if paired else [t.values for t in baseline]),
        expm1(found.shift),
        interval,
        None if moved else _detectable(at_best, abs(machine_part), rules),
        None if machine is None else expm1(machine),
        doubt,
    )


def _machine_shift(trials: Sequence[Trial], baseline: Sequence[Trial]) -> float | None:
    now, then = ([level(t.reference) for t in side if t.reference] for side in (trials, baseline))
    return median(now) - median(then) if now and then else None


def _direction(shift: float, rules: Rules) -> int:
    """1 or -1 for a shift past the threshold, else 0."""
    return (expm1(shift) > rules.threshold) - (expm1(shift) < -rules.threshold)


def _detectable(estimate: Estimate, machine: float, rules: Rules) -> float:
    """A failure must clear the threshold, in the reruns alone too, and the noise."""
    worse = -1 if rules.higher_is_better else 1
    size = WIDEST_MARGIN
    if estimate.freedom:
        luck, noise = estimate.margin(MISS_RATE), estimate.margin(rules.tail)
        in_reruns = luck * sqrt(rules.attempts / (rules.attempts - 1))
        # The noise to be cleared is itself an estimate, and may come out high.
        with_noise = luck * sqrt(1 + (noise / estimate.error) ** 2 / (2 * estimate.freedom))
        needed = max(abs(log1p(worse * rules.threshold)) + in_reruns, noise + with_noise)
        size = min(size, needed + machine)
    return abs(expm1(worse * size))
