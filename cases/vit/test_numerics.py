"""ViT learns seeded data: its loss falls, and it classifies images that it has not seen."""

import numpy as np
import pytest

pytestmark = [pytest.mark.live, pytest.mark.full("torch"), pytest.mark.ipus(2)]

SMALL = {"layers_per_ipu": (0, 1), "image": 16}
STEPS, VALIDATION_STEPS = 150, 25
MAX_LOSS, MIN_ACCURACY = 0.3, 0.9


@pytest.fixture
def training(capture):
    vit = capture("cases.vit.model:training", checkpoint=False, cosine_steps=STEPS, **SMALL)
    return vit.run(steps=STEPS)


@pytest.fixture
def validation(capture, target, training):
    """The inference model's answers, with the trained weights, and the right ones."""
    vit = capture("cases.vit.model:inference", **SMALL)
    logits = vit.run(steps=VALIDATION_STEPS, weights=training.weights).outputs
    labels = target.call("cases.vit.model:validation_labels", steps=VALIDATION_STEPS)
    return np.concatenate(logits).argmax(1), np.concatenate(labels)


def mean_loss(outputs):
    return np.mean([loss for _, loss in outputs], dtype=float)


def test_the_loss_falls(training, numerics):
    numerics.bounds(mean_loss(training.outputs[-10:]), at_most=MAX_LOSS, name="final loss")


def test_unseen_images_are_classified(validation, numerics):
    answers, labels = validation
    numerics.bounds(np.mean(answers == labels), at_least=MIN_ACCURACY, name="accuracy")


def test_training_that_stops_early_is_caught(training, numerics):
    with numerics.must_fail("must be at most 0.3"):
        numerics.bounds(mean_loss(training.outputs[:10]), at_most=MAX_LOSS, name="final loss")


def test_answers_that_come_a_micro_batch_late_are_caught(validation, numerics):
    answers, labels = validation
    late = np.roll(answers, 2)
    with numerics.must_fail("must be at least 0.9"):
        numerics.bounds(np.mean(late == labels), at_least=MIN_ACCURACY, name="accuracy")
