"""Recomputing activations from checkpoints changes neither the loss nor the trained weights."""

from dataclasses import replace

import pytest

from harness.numerics import DEFAULT_MARGIN

pytestmark = [pytest.mark.live, pytest.mark.ipus(2)]

STEPS = 3
#: One step of float16, squared, is 1e-6.
MARGINS = {"poplar": 1e-6, "torch": DEFAULT_MARGIN}


@pytest.fixture
def pair(capture):
    return [capture("cases.bert.model:tiny", checkpoint=on) for on in (False, True)]


def test_checkpoints_on_equal_off(pair, target, numerics):
    plain, checkpointed = pair
    if target.compiler == "poplar":
        assert (len(plain.ir.checkpoints()), len(checkpointed.ir.checkpoints())) == (0, 2)
        assert len(checkpointed.ir.stashes()) == len(plain.ir.stashes()) + 1
    else:
        assert checkpointed.ir.select(family="matmul", during="recomputed")
        assert not plain.ir.select(family="matmul", during="recomputed")
    numerics.equivalent(plain, checkpointed, steps=STEPS, margin=MARGINS[target.compiler])


def test_a_checkpoint_that_stops_the_gradient_is_caught(pair, target, numerics):
    plain, checkpointed = (side.run(steps=STEPS) for side in pair)
    untrained = {k: v for k, v in checkpointed.initial_weights.items() if k.startswith("layers.0.")}
    faulty = replace(checkpointed, weights={**checkpointed.weights, **untrained})
    with numerics.must_fail(r"trained weights: .* layers\.0\."):
        numerics.same_run(plain, faulty, margin=MARGINS[target.compiler])


@pytest.mark.full
@pytest.mark.compilers("torch")
def test_checkpoints_and_dropout_agree_with_eager(capture, numerics):
    numerics.eager(capture("cases.bert.model:tiny", checkpoint=True), steps=2)
