import numpy as np
import pytest

from harness import HarnessError
from harness.timing import find_changepoints


def noisy(levels, seed=0, noise=0.01):
    """`levels` holds pairs of a value and how many nights it lasts."""
    clean = np.repeat(*zip(*levels))
    return clean * np.exp(np.random.default_rng(seed).normal(0, noise, len(clean)))


@pytest.mark.parametrize(
    "values, steps",
    [
        ([], []),
        ([3.5], []),
        ([100, 120], [1]),
        ([1.01, 0.99, 1.2], []),
        ([0] * 9, []),
        ([5000] * 9 + [5001], [9]),
        ([8] * 5 + [0] + [8] * 5, [5, 6]),
    ],
)
def test_every_change_in_an_exact_series_is_a_step(values, steps):
    assert find_changepoints(values) == steps


@pytest.mark.parametrize(
    "levels, steps",
    [
        ([(100, 500), (110, 500)], [500]),
        ([(100, 5), (130, 5)], [5]),
        ([(100, 300), (90, 200), (120, 100), (100, 400)], [300, 500, 600]),
        ([(100, 500), (110, 4), (100, 496)], [500, 504]),
        ([(100, 998), (110, 2)], [998]),
        ([(-100, 50), (-120, 50)], [50]),
    ],
)
def test_steps_are_found_at_their_night(levels, steps):
    for seed in range(10):
        assert find_changepoints(noisy(levels, seed)) == steps


@pytest.mark.parametrize("nights", [8, 30, 1000])
def test_noise_alone_has_no_steps(nights):
    found = [find_changepoints(noisy([(100, nights)], seed, noise=0.05)) for seed in range(200)]
    assert sum(map(bool, found)) <= 4


@pytest.mark.parametrize("night", [0, 40, 99])
def test_one_bad_night_is_not_a_step(night):
    values = noisy([(100, 100)])
    values[night] *= 3
    assert find_changepoints(values) == []


def test_a_step_too_small_to_matter_is_left_out():
    assert find_changepoints(noisy([(100, 500), (101, 500)], noise=0.001)) == []


def test_a_missing_value_is_refused():
    with pytest.raises(HarnessError, match="finite"):
        find_changepoints([1.0, float("nan")])
