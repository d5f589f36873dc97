"""The vision transformer under `torch.compile`."""

import pytest

pytestmark = [pytest.mark.compilers("torch"), pytest.mark.full]


def test_training(capture, baseline):
    vit = capture("cases.vit.model:training")
    assert vit.ir.graph_breaks == 0
    assert len(vit.ir.find("fused_qkv")) == len(vit.ir.checkpoints()) == 4
    assert len(vit.ir.select(family="matmul", during="recomputed")) == 24
    assert vit.ir.stashes().bytes <= 270 * 1024
    baseline.check(vit)


def test_inference_fuses_attention(capture, baseline):
    vit = capture("cases.vit.model:inference")
    assert vit.ir.graph_breaks == 0
    fused = "aten._scaled_dot_product_flash_attention_for_cpu"
    assert vit.ir.find("fused_qkv").counts("base_type") == {fused: 4}
    assert vit.ir.select().all(during="forward")
    assert not vit.ir.stashes()
    baseline.check(vit)
