"""How large a change is, and how well that is known.

The steps of one process share its memory layout, its core and its moment, so a process counts as
one observation however long it is timed. All arithmetic is on logarithms, where noise that is
proportional to the value becomes additive.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import exp, inf, isfinite, log, sqrt
from statistics import fmean, median, variance
from typing import Sequence, Tuple

from harness.errors import HarnessError
from harness.timing.student import upper_quantile

#: Processes that agree better than this do so by luck, or through a coarse clock.
LEAST_NOISE = 0.002
#: Fewer earlier nights than this say too little about the noise between nights.
LEAST_NIGHTS = 6
#: One process in this many is set aside at each end, so that a single odd one cannot decide.
TRIM_ONE_IN = 8
#: A jump between nights of this many times the median jump is a step, not noise.
STEP_JUMP = 6


@dataclass(frozen=True)
class Trial:
    """What one fresh process gave: a positive value for each round."""

    values: Tuple[float, ...]
    #: The same rounds in a fresh process of the other target, timed in alternation.
    rival: Tuple[float, ...] = ()
    #: Seconds that the reference workload took between the rounds.
    reference: Tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not self.values:
            raise HarnessError("A trial needs at least one round")
        if self.rival and len(self.rival) != len(self.values):
            raise HarnessError("Alternating rounds need as many values on one side as on the other")
        for value in (*self.values, *self.rival, *self.reference):
            if not (isinstance(value, (int, float)) and isfinite(value) and value > 0):
                raise HarnessError(f"A timing must be a positive number, not {value!r}")


@dataclass(frozen=True)
class Noise:
    """One independent part of an estimate's variance."""

    variance: float
    freedom: float
    #: Whether timing more processes tonight would reduce it.
    reducible: bool = False


@dataclass(frozen=True)
class Estimate:
    """The logarithm of new over old."""

    shift: float
    noises: Tuple[Noise, ...]

    @property
    def error(self) -> float:
        return sqrt(sum(noise.variance for noise in self.noises))

    @property
    def freedom(self) -> float:
        """Welch and Satterthwaite's degrees of freedom for a sum of variances."""
        if any(noise.freedom <= 0 for noise in self.noises):
            return 0
        return self.error**4 / sum(noise.variance**2 / noise.freedom for noise in self.noises)

    def margin(self, tail: float) -> float:
        """The error that is exceeded on one side with this probability."""
        return upper_quantile(tail, self.freedom) * self.error if self.freedom else inf

    def with_more(self, factor: float) -> Estimate:
        """What `factor` times as many processes of the same spread would have given."""
        noises = (
            Noise(n.variance / factor, n.freedom * factor) if n.reducible else n
            for n in self.noises
        )
        return Estimate(self.shift, tuple(noises))


def level(values: Sequence[float]) -> float:
    return median(map(log, values))


def typical(trials: Sequence[Sequence[float]]) -> float:
    """The one figure that stands for the rounds of several processes."""
    return exp(_trimmed([level(values) for values in trials])[0])


def alternating(trials: Sequence[Trial]) -> Estimate:
    """Each round is set against its neighbour in time, which cancels the machine's drift."""
    shifts = [level([new / old for new, old in zip(t.values, t.rival)]) for t in trials]
    shift, spread, freedom = _trimmed(shifts)
    return Estimate(shift, (Noise(spread / len(trials), freedom, reducible=True),))


def against_stored(
    trials: Sequence[Trial], baseline: Sequence[Trial], history: Sequence[float], assumed: float
) -> Estimate:
    """Tonight's processes, the baseline's, and the two nights each add their noise."""
    new, new_spread, new_freedom = _trimmed([level(trial.values) for trial in trials])
    old, old_spread, old_freedom = _trimmed([level(trial.values) for trial in baseline])
    freedom = new_freedom + old_freedom
    pooled = (new_spread * new_freedom + old_spread * old_freedom) / max(freedom, 1)
    # A few processes can agree by chance, so neither side is believed to be quieter than both.
    tonight = max(new_spread, pooled) / len(trials)
    stored = max(old_spread, pooled) / len(baseline)
    if len(history) < LEAST_NIGHTS:
        night, night_freedom = assumed**2, inf
    else:
        # A night's figure holds the noise of its processes too, which is counted already.
        whole, night_freedom = _between_nights(history)
        night = max(whole - pooled / len(baseline), LEAST_NOISE**2)
    share = tonight / (tonight + stored)
    noises = (
        Noise(tonight, freedom * share, reducible=True),
        Noise(stored, freedom * (1 - share)),
        Noise(2 * night, night_freedom),
    )
    return Estimate(new - old, noises)


def _trimmed(values: Sequence[float]) -> tuple[float, float, int]:
    """A trimmed mean, the variance that one value brings to it, and its degrees of freedom.

    Yuen, "The two-sample trimmed t for unequal population variances", Biometrika 61 (1974).
    """
    count = len(values)
    cut = count // TRIM_ONE_IN
    kept = sorted(values)[cut : count - cut]
    if len(kept) < 2:
        return kept[0], LEAST_NOISE**2, 0
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    spread = variance(winsorised) * count * (count - 1) / (len(kept) * (len(kept) - 1))
    return fmean(kept), max(spread, LEAST_NOISE**2), len(kept) - 1


def _between_nights(history: Sequence[float]) -> tuple[float, float]:
    """One night's variance, from successive differences: steps and drift do not inflate those."""
    jumps = [abs(log(later / earlier)) for earlier, later in zip(history, history[1:])]
    limit = STEP_JUMP * max(median(jumps), LEAST_NOISE)
    kept = [jump for jump in jumps if jump <= limit]
    # Neighbouring differences share a night, which costs a third of their degrees of freedom.
    return fmean(jump**2 for jump in kept) / 2, len(kept) * 2 / 3
