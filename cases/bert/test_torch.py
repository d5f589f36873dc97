"""BERT under `torch.compile`, where a stash is an activation saved for the backward pass."""

import pytest

BERT = "cases.bert.model:pretraining"
LAYERS = ["layers/0", "layers/1", "layers/2"]

pytestmark = pytest.mark.compilers("torch")


@pytest.mark.parametrize("checkpoint", [True, False])
def test_blocks(capture, baseline, checkpoint):
    bert = capture(BERT, checkpoint=checkpoint)
    assert bert.ir.graph_breaks == 0
    assert bert.ir.find("fused_qkv").values("scope") == LAYERS
    assert len(bert.ir.find("feed_forward")) == 3
    assert len(bert.ir.find("tied_gather")) == 1
    baseline.check(bert)


def test_checkpoints_trade_memory_for_recomputation(capture):
    on, off = (capture(BERT, checkpoint=checkpoint).ir for checkpoint in (True, False))
    assert on.stashes().bytes < 0.6 * off.stashes().bytes
    assert len(on.checkpoints()) == 3
    for layer in LAYERS:
        assert len(on.select(family="matmul", scope=layer, during="recomputed")) == 6
    assert not on.select(family="matmul", scope="heads", during="recomputed")
    assert not off.checkpoints()
    assert not off.select(family="matmul", during="recomputed")
