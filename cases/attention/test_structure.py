"""Two attention layers, with the query, key and value weights fused or apart."""

import pytest

LAYERS = "cases.attention.model:layers"

pytestmark = pytest.mark.compilers("poplar")


def test_fused_qkv_is_one_product(capture, baseline):
    fused = capture(LAYERS, split_qkv=False)
    assert fused.ir.find("fused_qkv").ops("projection").values("shape") == [(1, 20, 192)] * 2
    assert len(fused.ir.select("MatMul")) == 6
    baseline.check(fused)


def test_split_qkv_is_three(capture, baseline):
    split = capture(LAYERS, split_qkv=True)
    assert len(split.ir.find("attention")) == 2
    assert not split.ir.find("fused_qkv")
    assert len(split.ir.select("MatMul", reads=["*/Q", "*/K", "*/V"])) == 6
    baseline.check(split)
