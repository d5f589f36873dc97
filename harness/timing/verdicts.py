"""From trials to a verdict. docs/throughput.md gives the rules in words."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from math import expm1, isfinite, log1p, sqrt
from typing import Callable, Optional, Sequence, Tuple

from harness.enums import StrEnum
from harness.errors import HarnessError
from harness.timing.estimates import Estimate, Trial, alternating, typical
from harness.timing.stored import against_stored

INTERVAL_TAIL = 0.025  # a 95% interval
MISS_RATE = 0.1  # a change of the detectable size is seen nine times in ten
#: Keeps an interval finite when the processes disagree wildly: a factor of 20 either way.
WIDEST_MARGIN = 3.0
#: `Rules` for processes that start in about a second, where more of them cost little.
QUICK_TO_START = {"attempts": 8, "first_attempts": 3}


class Conclusion(StrEnum):
    """The most notable first."""

    REGRESSED = "regressed"
    IMPROVED = "improved"
    INCONCLUSIVE = "inconclusive"
    NO_BASELINE = "no baseline"
    UNCHANGED = "unchanged"


#: Of two comparisons, which decides. A doubt must not hide behind the other's good news.
_DECIDING = (
    Conclusion.REGRESSED,
    Conclusion.INCONCLUSIVE,
    Conclusion.IMPROVED,
    Conclusion.UNCHANGED,
)


@dataclass(frozen=True)
class Rules:
    #: The relative change that matters, either way.
    threshold: float = 0.05
    higher_is_better: bool = False
    #: The fewest fresh processes, and how many times as many are allowed while in doubt.
    processes: int = 3
    attempts: int = 4
    #: How many times as many are timed with nothing to compare, to make a baseline of.
    first_attempts: int = 1
    #: The chance that noise alone fails any one of a run's `comparisons`.
    false_alarms: float = 0.01
    comparisons: int = 1
    #: The relative noise between nights, until there is a history to measure it from.
    night_noise: float = 0.01
    #: The reference workloads ran on the same software as the baseline's did.
    same_reference: bool = True

    def __post_init__(self) -> None:
        for name in ("threshold", "false_alarms", "night_noise"):
            require_fraction(name, getattr(self, name))
        for name, least in (("processes", 2), ("attempts", 2), ("comparisons", 1)):
            require_count(name, getattr(self, name), least)

    @property
    def most_processes(self) -> int:
        return self.processes * self.attempts

    @property
    def tail(self) -> float:
        """Bonferroni's share for one comparison."""
        return self.false_alarms / self.comparisons

    @property
    def environment_limit(self) -> float:
        """Once the code has been cleared in turns, the stored figure need only rule out this much
        more time. It still fails at the threshold, on a machine steady enough to show that.
        """
        return max(0.25, 2 * self.threshold)

    @property
    def worse(self) -> int:
        """The sign of a change for the worse."""
        return -1 if self.higher_is_better else 1


@dataclass(frozen=True)
class TimingComparison:
    """Tonight's trials against their rivals, or a stored figure. Changes are of the old value."""

    conclusion: Conclusion
    value: float
    baseline_value: float
    #: Less the machine's part, where that could be measured.
    change: float
    #: It holds 95%, and every further part that the machine could have.
    interval: Tuple[float, float]
    #: The size of the smallest worsening that would have failed, given every process allowed.
    detectable: float
    #: The change, less as much of it as the machine could explain.
    unexplained: float
    #: How much longer the reference workloads took than they did beside the stored figure.
    machine_change: Optional[float] = None
    #: Why it is inconclusive.
    doubt: str = ""
    of_fastest_rounds: bool = False


@dataclass(frozen=True)
class Verdict:
    """What a timing showed. Changes are fractions of the old value, and None with no baseline.

    The figures are those of the comparison that decided.
    """

    conclusion: Conclusion
    value: float
    trials: Tuple[Trial, ...]
    baseline_value: Optional[float] = None
    change: Optional[float] = None
    interval: Optional[Tuple[float, float]] = None
    detectable: Optional[float] = None
    in_turns: Optional[TimingComparison] = None
    stored: Optional[TimingComparison] = None

    @property
    def outcome(self) -> str:
        """The conclusion as a plain string, which xdist and any serialiser will take."""
        return self.conclusion.value


def require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise HarnessError(f"{name} must be a whole number, at least {least}, not {value!r}")


def require_fraction(name: str, value: object) -> None:
    if not (isinstance(value, (int, float)) and 0 < value < 1):
        raise HarnessError(f"{name} is a fraction, such as 0.05 for 5%, not {value!r}")


def settle(
    measure: Callable[[], Trial],
    rules: Rules,
    *,
    baseline: Sequence[Trial] = (),
    history: Sequence[float] = (),
) -> Verdict:
    """Call `measure` for one fresh process after another, until there is an answer."""
    trials = [measure() for _ in range(rules.processes)]
    while True:
        verdict = judge(trials, rules, baseline=baseline, history=history)
        wanted = {
            Conclusion.INCONCLUSIVE: rules.most_processes,
            Conclusion.NO_BASELINE: rules.processes * rules.first_attempts,
        }
        if len(trials) >= wanted.get(verdict.conclusion, 0):
            return verdict
        trials.append(measure())


def judge(
    trials: Sequence[Trial],
    rules: Rules,
    *,
    baseline: Sequence[Trial] = (),
    history: Sequence[float] = (),
) -> Verdict:
    """Compare trials with their rivals, if they have any, and with the baseline's trials.

    `history` has, for each earlier night, 1 plus its `unexplained` change. It tells only how noisy
    nights are: the level always comes from the baseline, so a slow drift cannot carry it along.
    """
    if not trials:
        raise HarnessError("A verdict needs at least one trial")
    paired = bool(trials[0].rival)
    if any(bool(trial.rival) != paired for trial in trials):
        raise HarnessError("Either every trial has a rival or none has")
    if not paired and not baseline:
        return Verdict(Conclusion.NO_BASELINE, typical([t.values for t in trials]), tuple(trials))
    if paired and baseline:
        rules = replace(rules, comparisons=2 * rules.comparisons)
    # Looking again after each process gives noise more chances. Not so against a stored figure,
    # whose noise is mostly the same at every look.
    looking_again = replace(rules, comparisons=rules.comparisons * rules.attempts)
    in_turns = _compare(alternating, trials, looking_again) if paired else None
    stored = _compare_stored(trials, baseline, history, rules) if baseline else None
    decided = min(
        filter(None, (in_turns, stored)), key=lambda each: _DECIDING.index(each.conclusion)
    )
    return Verdict(
        decided.conclusion,
        decided.value,
        tuple(trials),
        decided.baseline_value,
        decided.change,
        decided.interval,
        decided.detectable,
        in_turns,
        stored,
    )


def _compare_stored(
    trials: Sequence[Trial], baseline: Sequence[Trial], history: Sequence[float], rules: Rules
) -> TimingComparison:
    """By the fastest rounds, unless the others show a large slowdown that those have escaped."""
    estimate = partial(
        against_stored,
        baseline=baseline,
        history=[value for value in history if isfinite(value) and value > 0],
        assumed=rules.night_noise,
        worse=rules.worse,
        least_processes=rules.processes,
        same_reference=rules.same_reference,
    )
    fastest = _compare(estimate, trials, rules, coarse=bool(trials[0].rival))
    overall = _compare(partial(estimate, every_round=True), trials, rules)
    large = rules.worse * log1p(overall.unexplained) > log1p(rules.environment_limit)
    if large and fastest.conclusion != Conclusion.REGRESSED:
        return overall
    return replace(fastest, of_fastest_rounds=True)


def _compare(
    estimate: Callable[[Sequence[Trial]], Estimate],
    trials: Sequence[Trial],
    rules: Rules,
    *,
    coarse: bool = False,
) -> TimingComparison:
    """With `coarse`, it passes on ruling out the environment limit, if no change is in sight."""
    found = estimate(trials)
    margin = min(found.margin(INTERVAL_TAIL), WIDEST_MARGIN)
    low, high = found.bounds
    interval = low - margin, high + margin
    direction, reruns = _direction(found.unexplained, rules), trials[rules.processes :]

    conclusion, doubt = Conclusion.INCONCLUSIVE, ""
    if not any(_direction(end, rules) for end in interval):
        conclusion = Conclusion.UNCHANGED
    elif not direction and any(_direction(each, rules) for each in found.machine_share):
        doubt = "the machine itself has moved far enough to explain a change, or to hide one"
    elif not direction:
        doubt = f"the interval reaches past the threshold of {rules.threshold * 100:g}%"
    elif abs(found.unexplained) <= found.margin(rules.tail):
        doubt = "noise could explain a change of this size"
    elif not reruns or _direction(estimate(reruns).unexplained, rules) != direction:
        doubt = "no rerun has confirmed the change"
    else:
        conclusion = Conclusion.REGRESSED if direction == rules.worse else Conclusion.IMPROVED

    if coarse and doubt:
        in_sight = _direction(interval[0], rules) == _direction(interval[1], rules)
        worst = max(rules.worse * end for end in interval)
        if worst < log1p(rules.environment_limit) and not in_sight:
            conclusion, doubt = Conclusion.UNCHANGED, ""
    at_best = found.with_more(max(rules.most_processes / len(trials), 1))
    return TimingComparison(
        conclusion,
        found.new,
        found.old,
        expm1(found.shift),
        (expm1(interval[0]), expm1(interval[1])),
        _detectable(at_best, rules),
        expm1(found.unexplained),
        None if found.machine is None else expm1(found.machine),
        doubt,
    )


def _direction(shift: float, rules: Rules) -> int:
    """1 or -1 for a shift past the threshold, else 0."""
    return (expm1(shift) > rules.threshold) - (expm1(shift) < -rules.threshold)


def _detectable(estimate: Estimate, rules: Rules) -> float:
    """A failure must clear the machine's share, the noise, and the threshold in the reruns too."""
    size = WIDEST_MARGIN
    if estimate.freedom:
        luck, noise = estimate.margin(MISS_RATE), estimate.margin(rules.tail)
        in_reruns = luck * sqrt(rules.attempts / (rules.attempts - 1))
        # The noise to be cleared is itself an estimate, and may come out high.
        with_noise = luck * sqrt(1 + (noise / estimate.error) ** 2 / (2 * estimate.freedom))
        needed = max(abs(log1p(rules.worse * rules.threshold)) + in_reruns, noise + with_noise)
        size = min(size, needed + max(rules.worse * each for each in estimate.machine_share))
    return abs(expm1(rules.worse * size))
