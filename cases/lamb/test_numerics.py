"""LAMB trains a serialised weight as it trains the whole one."""

import pytest

from harness.numerics import DEFAULT_MARGIN, Rule, WeightMap

pytestmark = pytest.mark.full("torch")

STEPS = 2
MODELS = {"poplar": "cases.lamb.model:serialised", "torch": "cases.lamb.torch_model:serialised"}


def check(capture, target, numerics, splits, **options):
    whole = capture(MODELS[target.compiler], splits=1)
    serialised = capture(MODELS[target.compiler], splits=splits, **options)
    products = [len(side.ir.select(family="matmul")) for side in (whole, serialised)]
    assert products[1] == splits * products[0] > 0
    slices = WeightMap(Rule("slices.0", [f"slices.{i}" for i in range(splits)], axis=1))
    mapping = slices if target.compiler == "torch" else None
    numerics.equivalent(whole, serialised, mapping, steps=STEPS, margin=DEFAULT_MARGIN)


@pytest.mark.parametrize("splits", [pytest.param(2, marks=pytest.mark.compilers("poplar")), 4])
def test_serialised_equals_whole(capture, target, numerics, splits):
    check(capture, target, numerics, splits)


@pytest.mark.live
def test_a_trust_ratio_for_each_slice_is_caught(capture, target, numerics):
    with numerics.must_fail("(outputs|trained weights): .* squared relative error"):
        check(capture, target, numerics, 4, whole_norms=False)
