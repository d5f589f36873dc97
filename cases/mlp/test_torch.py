"""The MLP under `torch.compile`, which leaves the optimiser outside the graph."""

import pytest

pytestmark = pytest.mark.compilers("torch")


def test_training(capture, baseline):
    mlp = capture("cases.mlp.model:training", optimizer="sgd")
    assert mlp.ir.graph_breaks == 0
    # Each weight has a gradient, and so has each layer's input but the first.
    assert mlp.ir.select(family="matmul").counts("during") == {"forward": 3, "backward": 5}
    assert len(mlp.ir.select("aten.relu")) == 2
    baseline.check(mlp)
