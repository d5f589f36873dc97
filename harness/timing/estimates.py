"""How large a change is, and how well that is known.

The steps of one process share its memory layout, its core and its moment, so a process counts as
one observation however long it is timed. All arithmetic is on logarithms, where noise that is
proportional to the value becomes additive.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import exp, inf, isfinite, log, sqrt
from statistics import fmean, median, variance
from typing import Optional, Sequence, Tuple

from harness.errors import HarnessError
from harness.timing.student import upper_quantile

#: Processes that agree better than this do so by luck, or through a coarse clock.
LEAST_NOISE = 0.002
#: One process in this many is set aside at each end, so that a single odd one cannot decide.
TRIM_ONE_IN = 8


@dataclass(frozen=True)
class Trial:
    """What one fresh process gave: a positive value for each round."""

    values: Tuple[float, ...]
    #: The same rounds in a fresh process of the other target, timed in alternation.
    rival: Tuple[float, ...] = ()
    #: Seconds that the two reference workloads took between the rounds: tight loops, and many
    #: small calls. Older baselines have only the first.
    reference: Tuple[float, ...] = ()
    reference_calls: Tuple[float, ...] = ()
    #: For work on several cores: how long its threads together waited for one, per second of it.
    waiting: Optional[float] = None

    def __post_init__(self) -> None:
        if not self.values:
            raise HarnessError("A trial needs at least one round")
        if self.rival and len(self.rival) != len(self.values):
            raise HarnessError("Alternating rounds need as many values on one side as on the other")
        if not 0 <= (self.waiting or 0) < inf:
            raise HarnessError(f"A wait cannot be {self.waiting!r}")
        for value in (*self.values, *self.rival, *self.reference, *self.reference_calls):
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
    #: The two figures, as they were measured.
    new: float
    old: float
    #: The logarithm of the reference workloads' time, new over old.
    machine: Optional[float] = None
    #: The least and the most of the shift that may still be the machine's. 0 lies between them.
    machine_share: Tuple[float, float] = (0.0, 0.0)

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that the shift can be without the machine's part."""
        return self.shift - self.machine_share[1], self.shift - self.machine_share[0]

    @property
    def unexplained(self) -> float:
        """Of all that lies within the bounds, the nearest to no change."""
        low, high = self.bounds
        return min(max(low, 0.0), high)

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
        return replace(self, noises=tuple(noises))


def level(values: Sequence[float]) -> float:
    return median(map(log, values))


def typical(trials: Sequence[Sequence[float]]) -> float:
    """The one figure that stands for the rounds of several processes."""
    return exp(_trimmed([level(values) for values in trials])[0])


def alternating(trials: Sequence[Trial]) -> Estimate:
    """Each round is set against its neighbour in time, which cancels the machine's drift."""
    shifts = [level([new / old for new, old in zip(t.values, t.rival)]) for t in trials]
    shift, spread, freedom = _trimmed(shifts)
    noise = Noise(spread / len(trials), freedom, reducible=True)
    new, old = typical([t.values for t in trials]), typical([t.rival for t in trials])
    return Estimate(shift, (noise,), new, old)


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
