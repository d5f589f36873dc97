"""Three dense layers, so six weights, under each optimiser."""

import pytest

MLP = "cases.mlp.model:training"

SGD = {"SGD0VarUpdate": 6}
ADAMW = {"AdamUpdater": 6, "AdamVarUpdate": 6}
LAMB = {**ADAMW, "LambSquare": 12}

pytestmark = pytest.mark.compilers("poplar")


@pytest.mark.parametrize(
    "optimizer, ops", [("sgd", SGD), ("adamw", ADAMW), ("lamb", LAMB)], ids=["sgd", "adamw", "lamb"]
)
def test_optimizer(capture, baseline, optimizer, ops):
    mlp = capture(MLP, optimizer=optimizer)
    steps = mlp.ir.select(family="optimizer")
    assert steps.counts("type") == {**ops, "AccumulatorScale": 6}
    assert steps.all(cadence="update")  # Not once a micro batch.
    baseline.check(mlp)


@pytest.mark.parametrize("activation, op_type", [("relu", "Relu"), ("gelu", "Gelu")])
def test_activation(capture, baseline, activation, op_type):
    mlp = capture(MLP, optimizer="sgd", activation=activation)
    assert len(mlp.ir.select(op_type)) == len(mlp.ir.select(f"{op_type}Grad")) == 2
    baseline.check(mlp)


def test_width(capture, baseline):
    mlp = capture(MLP, optimizer="sgd", width=96)
    assert mlp.ir.select("Relu").values("shape") == [(4, 96)] * 2
    baseline.check(mlp)
