"""A vision transformer with one layer on each of four IPUs."""

import pytest

pytestmark = [pytest.mark.compilers("poplar"), pytest.mark.ipus(4)]


def test_training(capture, baseline, target):
    vit = capture("cases.vit.model:training")
    assert vit.ir.find("fused_qkv").values("ipu") == [0, 1, 2, 3]
    assert vit.ir.checkpoints().values("ipu") == [0, 1, 2, 3]
    assert vit.ir.select("MatMul", scope="classifier").all(ipu=3)
    # From 3.1 the layers share the attention scale, so IPUs 1 and 2 stash that constant too.
    assert len(vit.ir.stashes()) == target.pick({"<3.1": 3, ">=3.1": 5})
    assert vit.ir.stashes().bytes <= 117 * 1024
    baseline.check(vit)


def test_inference(capture, baseline):
    vit = capture("cases.vit.model:inference")
    assert vit.ir.find("fused_qkv").values("ipu") == [0, 1, 2, 3]
    assert vit.ir.select().all(during="forward")
    assert not vit.ir.stashes()
    baseline.check(vit)
