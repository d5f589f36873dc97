"""The cases' LAMB, against the paper's formula."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from cases.optimizers import Lamb  # noqa: E402

RANDOM = np.random.RandomState(0)
WEIGHT, GRADIENTS = RANDOM.standard_normal((4, 6)), RANDOM.standard_normal((3, 4, 6))


def trained(splits, **settings):
    slices = [torch.nn.Parameter(each.clone()) for each in torch.tensor(WEIGHT).chunk(splits)]
    optimizer = Lamb(slices, lr=0.1, **settings)
    for gradient in GRADIENTS:
        for weight, part in zip(slices, torch.tensor(gradient).chunk(splits)):
            weight.grad = part
        optimizer.step()
    return torch.cat(slices).detach().numpy()


@pytest.mark.parametrize("bias_correction", [True, False])
def test_steps_follow_the_formula(bias_correction):
    weight, mean, square = WEIGHT, 0, 0
    for step, gradient in enumerate(GRADIENTS, 1):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        first, second = (1 - 0.9**step, 1 - 0.999**step) if bias_correction else (1, 1)
        update = mean / first / (np.sqrt(square / second) + 1e-8) + 0.01 * weight
        weight = weight - 0.1 * np.linalg.norm(weight) / np.linalg.norm(update) * update
    np.testing.assert_allclose(trained(1, bias_correction=bias_correction), weight, atol=1e-6)


def test_slices_train_as_the_whole_weight_only_when_joined():
    np.testing.assert_allclose(trained(4, joined=True), trained(1), atol=1e-6)
    assert np.abs(trained(4) - trained(1)).max() > 1e-3
