"""BERT pre-training: embeddings and heads on IPU 0, the encoder layers on the IPUs after it."""

import pytest

BERT = "cases.bert.model:pretraining"

pytestmark = [pytest.mark.compilers("poplar"), pytest.mark.ipus(2)]


@pytest.mark.parametrize("outline", [True, False], ids=["outlined", "flat"])
@pytest.mark.parametrize("checkpoint, stashes, checkpoints", [(True, 8, 3), (False, 6, 0)])
def test_recomputation(capture, baseline, outline, checkpoint, stashes, checkpoints):
    bert = capture(BERT, checkpoint=checkpoint, outline=outline)
    assert len(bert.ir.stashes()) == stashes
    assert len(bert.ir.checkpoints()) == checkpoints
    assert len(bert.ir.select("MatMul", during="recomputed")) == 18
    baseline.check(bert)


def test_what_is_stashed(capture):
    ir = capture(BERT).ir
    assert set(ir.stashes(ipu=0).values("origin")) == {"GetRandomSeed", "input", "input/1"}
    assert set(ir.stashes(ipu=1).values("origin")) == {
        "GetRandomSeed",
        "embeddings/Mul",  # the attention mask
        "embeddings/dropout/Dropout",  # the input of each layer
        "0/output_norm/GroupNormalization",
        "1/output_norm/GroupNormalization",
    }
    assert ir.stashes(ipu=1).bytes <= 75 * 1024


def test_layers_are_on_their_ipus(capture):
    ir = capture(BERT).ir
    assert ir.select("Gather", "PopartTiedGather").all(ipu=0, stage=0)
    assert ir.select("MatMul", scope=["0", "1", "2"]).all(ipu=1)
    assert ir.select("MatMul", scope="heads").all(ipu=0, stage=2)
    assert not ir.select("MatMul", scope="heads", during="recomputed")


def test_blocks(capture):
    ir = capture(BERT).ir
    assert len(ir.find("fused_qkv")) == 3
    assert len(ir.find("feed_forward")) == 3
    assert len(ir.find("residual_norm")) == 6
    assert len(ir.find("tied_gather")) == 1
    assert len(ir.find("sparse_accumulate")) == 1


@pytest.mark.parametrize("half, partials", [(True, "HALF"), (False, "FLOAT")])
def test_partials(capture, baseline, half, partials):
    bert = capture(BERT, half_partials=half)
    attributes = {"partialsType": f"MatMulPartialsType::{partials}"}
    assert bert.ir.select("MatMul").all(dtype="float16", attributes=attributes)
    baseline.check(bert)


@pytest.mark.ipus(4)
def test_a_layer_on_each_ipu(capture, baseline, target):
    bert = capture(BERT, layers_per_ipu=(0, 1, 1, 1))
    assert bert.ir.find("attention").values("ipu") == [1, 2, 3]
    # From 3.1 the layers share the attention scale, so the later IPUs stash that constant too.
    assert len(bert.ir.stashes()) == target.pick({"<3.1": 12, ">=3.1": 14})
    baseline.check(bert)


@pytest.mark.full
@pytest.mark.ipus(4)
@pytest.mark.parametrize("outline", [True, False], ids=["outlined", "flat"])
def test_24_layers(capture, baseline, target, outline):
    bert = capture(BERT, layers_per_ipu=(3, 7, 7, 7), outline=outline)
    assert bert.ir.find("attention").counts("ipu") == {0: 3, 1: 7, 2: 7, 3: 7}
    assert len(bert.ir.checkpoints()) == 24
    assert len(bert.ir.stashes()) == target.pick({"<3.1": 33, ">=3.1": 36})
    baseline.check(bert)
