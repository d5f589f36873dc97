"""Recomputing activations from checkpoints changes neither the loss nor the trained weights."""

from dataclasses import replace

import pytest

from harness.numerics import DEFAULT_MARGIN

pytestmark = [pytest.mark.live, pytest.mark.ipus(2)]

STEPS = 3
# Dropout stays on, since recomputation must draw the same masks again. SGD, because Adam would
# blow up the rounding noise in a gradient that should be zero, such as that of the key's bias.
SMALL = {"vocab": 128, "length": 16, "heads": 2, "masked": 8, "optimizer": "sgd", "lr": 0.1}
#: A stage's input is stashed anyway, so on an IPU only a second layer gains from a checkpoint.
LAYERS = {"poplar": (0, 2), "torch": (0, 1)}
#: One step of float16, squared, is 1e-6.
MARGINS = {"poplar": 1e-6, "torch": DEFAULT_MARGIN}


@pytest.fixture
def pair(capture, target):
    options = {**SMALL, "layers_per_ipu": LAYERS[target.compiler], "stochastic_rounding": False}
    return [capture("cases.bert.model:pretraining", checkpoint=x, **options) for x in (False, True)]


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
