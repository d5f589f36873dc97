"""Tonight's trials against a stored baseline's, less what the machine has done in between.

A busy machine only ever adds time, so the fastest rounds of two nights differ less than their
medians do. The reference workloads' fastest rounds show how far the machine has moved even so. How
much a case feels that is measured too: by how far its rounds swing beside the reference's.
"""

from __future__ import annotations

from math import ceil, exp, fsum, inf, log, log1p, sqrt
from statistics import fmean, median
from typing import Callable, List, NamedTuple, Sequence

from harness.timing.estimates import LEAST_NOISE, Estimate, Noise, Trial

#: The share of all rounds that count as the fastest.
FASTEST = 0.05
#: The weight of the reference's tight loops. Its many small calls, more like a step, have the rest.
LOOPS_WEIGHT = 0.25
#: No case is believed to feel the machine more than this many times as much as the reference does.
MOST_SENSITIVITY = 2.0
#: A sensitivity is measured only from this many rounds, over which the reference swung this much.
LEAST_ROUNDS, LEAST_SWING = 20, 0.03
#: The relative error of a sensitivity. Not every cause of a slower machine is felt alike.
SENSITIVITY_ERROR = 0.15
#: Fewer earlier nights than this say too little about the noise between nights.
LEAST_NIGHTS = 6
#: A jump between nights of this many times the median jump is a step, not noise.
STEP_JUMP = 6

_Figure = Callable[[Sequence[Sequence[float]]], float]


class _LogTimes(NamedTuple):
    """The logarithms of one process's rounds' times, and of the reference's."""

    own: List[float]
    reference: List[float]


def against_stored(
    trials: Sequence[Trial],
    baseline: Sequence[Trial],
    history: Sequence[float],
    assumed: float,
    worse: int,
    least_processes: int,
    *,
    every_round: bool = False,
    same_reference: bool = True,
) -> Estimate:
    """Tonight's processes, the baseline's, and the two nights each add their noise.

    A night's noise is `assumed` until the history shows it. `worse` is 1 for times, -1 for rates.
    With `every_round` the slow ones count too, and the machine is allowed the most that it can be.
    So it is without the `same_reference`, whose move may then be its software's own.
    """
    both = [*trials, *baseline]
    loops, calls = all(t.reference for t in both), all(t.reference_calls for t in both)
    now, then = ([_log_times(t, worse, loops, calls) for t in side] for side in (trials, baseline))
    figure = _mean if every_round else _fastest
    new, old = (figure([p.own for p in side]) for side in (now, then))
    machine = None
    if loops:
        machine = figure([p.reference for p in now]) - figure([p.reference for p in then])
    felt, at_most = 0.0, MOST_SENSITIVITY
    if same_reference and not every_round:
        felt, at_most = _sensitivity([now, then])

    spreads = [_spread(side, figure, felt) for side in (now, then)]
    freedom = len(both) - 2
    pooled = (spreads[0] * (len(now) - 1) + spreads[1] * (len(then) - 1)) / max(freedom, 1)
    # A few processes can agree by chance, so neither side is believed to be quieter than both.
    tonight, stored = (
        max(spread, pooled, LEAST_NOISE**2) / len(side)
        for spread, side in zip(spreads, (now, then))
    )
    if len(history) < LEAST_NIGHTS:
        night, night_freedom = assumed**2, inf
    else:
        # A night's figure holds the noise of its processes too, which is counted already.
        whole, night_freedom = _between_nights(history)
        night = max(whole - pooled / least_processes, LEAST_NOISE**2)
    share, moved = tonight / (tonight + stored), machine or 0.0
    noises = (
        Noise(tonight, freedom * share, reducible=True),
        Noise(stored, freedom * (1 - share)),
        Noise(2 * night, night_freedom),
        Noise((SENSITIVITY_ERROR * felt * moved) ** 2, inf),
    )
    shift = worse * new - worse * (old + felt * moved)
    parts = [worse * at_most * moved, worse * MOST_SENSITIVITY * _crowding(trials, baseline)]
    bounds = sum(min(part, 0.0) for part in parts), sum(max(part, 0.0) for part in parts)
    return Estimate(shift, noises, exp(worse * new), exp(worse * old), machine, bounds)


def _crowding(trials: Sequence[Trial], baseline: Sequence[Trial]) -> float:
    """How much more the work waited for cores. The reference needs only one, and may find it."""
    now, then = (
        [log1p(t.waiting) for t in side if t.waiting is not None] for side in (trials, baseline)
    )
    return min(now) - min(then) if now and then else 0.0


def _log_times(trial: Trial, worse: int, loops: bool, calls: bool) -> _LogTimes:
    """Only the reference workloads that every process has can be compared."""
    reference = list(map(log, trial.reference)) if loops else []
    if loops and calls:
        pairs = zip(reference, map(log, trial.reference_calls))
        reference = [LOOPS_WEIGHT * first + (1 - LOOPS_WEIGHT) * second for first, second in pairs]
    return _LogTimes([worse * log(value) for value in trial.values], reference)


def _fastest(processes: Sequence[Sequence[float]]) -> float:
    rounds = sorted(value for values in processes for value in values)
    return fmean(rounds[: ceil(FASTEST * len(rounds))]) if rounds else 0.0


def _mean(processes: Sequence[Sequence[float]]) -> float:
    rounds = [value for values in processes for value in values]
    return fmean(rounds) if rounds else 0.0


def _sensitivity(nights: Sequence[Sequence[_LogTimes]]) -> tuple[float, float]:
    """How much of the reference's move the case is seen to share, and how much more it might.

    It is the ratio of their swings within a night. A regression of one on the other would come out
    too low, since the machine also changes between a round and its reference.
    """
    own: list[float] = []
    reference: list[float] = []
    for night in nights:
        paired = [p for p in night if len(p.own) == len(p.reference)]
        own += _centred([value for p in paired for value in p.own])
        reference += _centred([value for p in paired for value in p.reference])
    if len(own) < LEAST_ROUNDS or _swing(reference) < LEAST_SWING:
        return 0.0, MOST_SENSITIVITY
    ratio = min(_swing(own) / _swing(reference), MOST_SENSITIVITY)
    together = fmean(a * b for a, b in zip(own, reference))
    # Three standard errors of a correlation. A step on a device may swing for reasons of its own.
    follows = together * sqrt(len(own)) > 3 * _swing(own) * _swing(reference)
    return (ratio, 0.0) if follows else (0.0, ratio)


def _centred(values: Sequence[float]) -> list[float]:
    mean = _mean([values])
    return [value - mean for value in values]


def _swing(centred: Sequence[float]) -> float:
    return sqrt(fmean(value**2 for value in centred))


def _spread(night: Sequence[_LogTimes], figure: _Figure, felt: float) -> float:
    """The variance that one process brings to a night's figure, by the jackknife."""
    others = ([*night[:at], *night[at + 1 :]] for at in range(len(night)))
    figures = [
        figure([p.own for p in rest]) - felt * figure([p.reference for p in rest])
        for rest in others
    ]
    return (len(night) - 1) * fsum(value**2 for value in _centred(figures))


def _between_nights(history: Sequence[float]) -> tuple[float, float]:
    """One night's variance, from successive differences: steps and drift do not inflate those."""
    jumps = [abs(log(later / earlier)) for earlier, later in zip(history, history[1:])]
    limit = STEP_JUMP * max(median(jumps), LEAST_NOISE)
    kept = [jump for jump in jumps if jump <= limit]
    # Neighbouring differences share a night, which costs a third of their degrees of freedom.
    return fmean(jump**2 for jump in kept) / 2, len(kept) * 2 / 3
