"""Training that is saved, stopped and resumed ends where unbroken training does."""

import numpy as np
import pytest

from harness.numerics import DEFAULT_MARGIN

pytestmark = pytest.mark.live

HALF = 3


def batch(step):
    random = np.random.RandomState(step)
    return [random.normal(size=(8, 32)).astype(np.float32), random.randint(10, size=8)]


# Given here, so that a run which starts from bare weights still sees the second half's data.
BATCHES = [batch(step) for step in range(2 * HALF)]
SECOND_HALF = {"steps": HALF, "inputs": BATCHES[HALF:]}


@pytest.fixture
def mlp(capture):
    """AdamW with a falling rate, so that both the optimiser and the scheduler have state."""
    return capture("cases.mlp.model:training", optimizer="adamw", lr_decay=0.8)


@pytest.fixture
def unbroken(mlp):
    return mlp.run(steps=2 * HALF, inputs=BATCHES)


@pytest.fixture
def saved(mlp):
    return mlp.run(steps=HALF, inputs=BATCHES[:HALF], save_state=True)


def check(numerics, unbroken, resumed, **tolerance):
    numerics.weights(unbroken.weights, resumed.weights, **tolerance)
    numerics.tensors(unbroken.outputs[HALF:], resumed.outputs, name="losses", **tolerance)


def test_losses_match_the_baseline(unbroken, numerics):
    numerics.baseline(unbroken, rtol=1e-4)


def test_resuming_in_a_new_process(mlp, unbroken, saved, numerics):
    check(numerics, unbroken, mlp.run(state=saved.state, **SECOND_HALF), rtol=0, atol=0)


def test_resuming_on_another_target(mlp, unbroken, saved, numerics):
    for resumed in numerics.elsewhere(mlp, state=saved.state, **SECOND_HALF).values():
        check(numerics, unbroken, resumed, margin=DEFAULT_MARGIN)


def test_resuming_from_the_weights_alone_is_caught(mlp, unbroken, saved, numerics):
    resumed = mlp.run(weights=saved.weights, **SECOND_HALF)
    numerics.tensors(unbroken.outputs[HALF], resumed.outputs[0], name="first loss")
    with numerics.must_fail("weights: 6 of 6 failed"):
        check(numerics, unbroken, resumed, margin=DEFAULT_MARGIN)


def test_losses_that_drift_from_the_baseline_are_caught(unbroken, numerics):
    drifted = [loss * loss.dtype.type(1.001) for loss in unbroken.outputs]
    with numerics.must_fail("outputs against .* would pass with"):
        numerics.baseline(unbroken, drifted, rtol=1e-4)


@pytest.mark.compilers("torch")
def test_training_agrees_with_eager(mlp, numerics):
    numerics.eager(mlp, steps=2, inputs=BATCHES[:2])
