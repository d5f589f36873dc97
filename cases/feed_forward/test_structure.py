"""BERT's feed-forward block: two dense layers around a GELU, a residual and a norm."""

import pytest

BLOCK = "cases.feed_forward.model:block"

pytestmark = pytest.mark.compilers("poplar")


@pytest.mark.parametrize("mode", ["infer", "sgd", "momentum", "weight_decay"])
def test_block(capture, baseline, mode):
    block = capture(BLOCK, mode=mode)
    assert block.ir.find("feed_forward").ops("activation").all("Gelu")
    assert len(block.ir.find("residual_norm")) == 1
    assert len(block.ir.select("MatMul", during="backward")) == (0 if mode == "infer" else 3)
    baseline.check(block)


@pytest.mark.parametrize(
    "mode, updates",
    [
        ("sgd", {"SGD0VarUpdate": 6}),
        ("momentum", {"Accumulate": 6, "SGD1VarUpdate": 6, "SGD1AcclUpdate": 6}),
    ],
    ids=["sgd", "momentum"],
)
def test_all_six_weights_are_updated(capture, mode, updates):
    assert capture(BLOCK, mode=mode).ir.select(during="update").counts("type") == updates


def test_biases_and_norms_do_not_decay(capture):
    updates = capture(BLOCK, mode="weight_decay").ir.select("SGD0VarUpdate")
    matrices = updates.select(reads="FF/*/W")
    assert matrices.values("const weight decay scale factor") == [0.9999] * 2
    assert (updates - matrices).values("const weight decay scale factor") == [1.0] * 4
