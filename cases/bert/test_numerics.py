"""Recomputing activations from checkpoints changes neither the loss nor the trained weights."""

from dataclasses import replace

import pytest

from harness.numerics import DEFAULT_MARGIN

pytestmark = [pytest.mark.live, pytest.mark.ipus(2)]

STEPS = 3
# Dropout stays on, since recomputation must draw the same masks again. SGD, because Adam would
# blow up the rounding noise in a gradient that should be zero, such as that of the key's bias.
TRAINING = {"optimizer": "sgd", "lr": 0.1, "stochastic_rounding": False}
SIZES = {
    # A stage's input is stashed anyway, so only a second layer gains from a checkpoint.
    "poplar": {"layers_per_ipu": (0, 2), "heads": 2, "length": 16, "masked": 8, "vocab": 128},
    # Building Inductor's kernels takes most of the time, and less for the smallest shapes.
    "torch": {
        "layers_per_ipu": (0, 1),
        "accumulation": 2,
        "hidden": 8,
        "heads": 1,
        "length": 8,
        "masked": 1,
        "vocab": 8,
    },
}
#: One step of float16, squared, is 1e-6.
MARGINS = {"poplar": 1e-6, "torch": DEFAULT_MARGIN}


@pytest.fixture
def pair(capture, target):
    options = {**TRAINING, **SIZES[target.compiler]}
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
