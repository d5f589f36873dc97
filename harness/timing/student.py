"""Quantiles of Student's t distribution, for any degrees of freedom above 0.

This is `scipy.stats.t.isf`, and is tested against it. It is all that we would install scipy for.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import count
from math import exp, inf, lgamma, log, log1p

_PRECISION = 1e-12
#: The logarithm of a quantile past which its square would overflow.
_LARGEST = 300
#: More would change a quantile by less than rounding does.
_MOST_FREEDOM = 1e8


@lru_cache(maxsize=256)
def upper_quantile(tail: float, freedom: float) -> float:
    """The value that is exceeded with the probability `tail`, which is at most 0.25.

    Newton's method on the logarithms of both. That curve is concave, so it converges.
    """
    freedom = min(freedom, _MOST_FREEDOM)
    log_t, half = 1.0, freedom / 2
    log_beta = lgamma(half) + lgamma(0.5) - lgamma(half + 0.5)
    while log_t < _LARGEST:
        ratio = exp(2 * log_t) / freedom
        log_t_times_density = log(ratio) / 2 - (half + 0.5) * log1p(ratio) - log_beta
        slope = freedom * _beta_fraction(half, 0.5, 1 / (1 + ratio))
        step = (log_t_times_density - log(slope * tail)) / slope
        log_t += step
        if step**2 < _PRECISION:
            return exp(log_t)
    return inf


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function, by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for n in count(1):
        m = n // 2
        term = (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) * x / ((a + n - 1) * (a + n))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        value *= upper * lower
        if n % 2 and abs(upper * lower - 1) < _PRECISION:
            break
    return value
