"""Where a series moved to a new level and stayed there."""

from __future__ import annotations

from math import log, sqrt
from typing import TYPE_CHECKING, Sequence

from harness.errors import HarnessError

if TYPE_CHECKING:
    import numpy as np

#: In a noisy series, a level must move by this fraction to be worth a person's attention.
LEAST_STEP = 0.02
#: The median absolute difference between two normal values, in standard deviations of one.
MEDIAN_JUMP = 0.954
#: Fewer values than this cannot tell a step from noise.
LEAST_VALUES = 6


def find_changepoints(values: Sequence[float], *, exact: bool = False) -> list[int]:
    """The index of the first value of each new level.

    In a series that is `exact`, such as an op count, or looks it, every change is a step. Otherwise
    a level has to last for two values, and the series is split at its sharpest contrast, again and
    again: binary segmentation, with windows of every scale so that a short bump is not averaged.
    """
    import numpy as np

    series = np.asarray(values, dtype=float)
    if not np.isfinite(series).all():
        raise HarnessError("Steps can be found only in a series of finite numbers")
    changes = np.flatnonzero(np.diff(series)) + 1
    short = len(series) < LEAST_VALUES
    if exact or 2 * len(changes) < len(series) or (short and (series == series.round()).all()):
        return [int(index) for index in changes]
    if short:
        return []

    if (series > 0).all():
        series, least = np.log(series), log(1 + LEAST_STEP)
    else:
        least = LEAST_STEP * float(np.median(np.abs(series)))
    noise = float(np.median(np.abs(np.diff(series)))) / MEDIAN_JUMP
    # The largest contrast in pure noise grows as the root; a short series knows its noise badly.
    hurdle = noise * (sqrt(2 * log(len(series))) + 2 + 30 / len(series))
    sums = np.concatenate(([0.0], np.cumsum(_without_spikes(series, 3 * noise))))

    cuts, pending = [0, len(series)], [(0, len(series))]
    while pending:
        start, stop = pending.pop()
        cut, contrast = _sharpest(sums, start, stop)
        if contrast > hurdle:
            cuts.append(cut)
            pending += [(start, cut), (cut, stop)]
    return _pruned(sums, np.sort(cuts), hurdle, least)


def _without_spikes(series: np.ndarray, limit: float) -> np.ndarray:
    import numpy as np

    padded = np.pad(series, 1, mode="reflect")
    local = np.median([padded[:-2], series, padded[2:]], axis=0)
    return np.where(np.abs(series - local) > limit, local, series)


def _contrast(
    sums: np.ndarray, start: np.ndarray, cut: np.ndarray, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gap between the means on the two sides of each cut: plain, and scaled to unit noise."""
    left, right = cut - start, stop - cut
    gap = abs((sums[stop] - sums[cut]) / right - (sums[cut] - sums[start]) / left)
    return gap, gap * (left * right / (left + right)) ** 0.5


def _sharpest(sums: np.ndarray, start: int, stop: int) -> tuple[int, float]:
    import numpy as np

    cuts = np.arange(start + 2, stop - 1)
    if not len(cuts):
        return start, 0.0
    widths = 2 ** np.arange(1, (stop - start).bit_length() + 1)[:, None]
    lows, highs = np.maximum(cuts - widths, start), np.minimum(cuts + widths, stop)
    best = _contrast(sums, lows, cuts, highs)[1].max(axis=0)
    return int(cuts[best.argmax()]), float(best.max())


def _pruned(sums: np.ndarray, edges: np.ndarray, hurdle: float, least: float) -> list[int]:
    """Drop, weakest first, the cuts that do not separate their final neighbours."""
    import numpy as np

    while len(edges) > 2:
        gaps, contrasts = _contrast(sums, edges[:-2], edges[1:-1], edges[2:])
        weak = (gaps < least) | (contrasts <= hurdle)
        if not weak.any():
            break
        edges = np.delete(edges, 1 + np.where(weak, contrasts, np.inf).argmin())
    return [int(edge) for edge in edges[1:-1]]
