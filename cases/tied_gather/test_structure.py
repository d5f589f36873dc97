"""An embedding whose table is also the weight of the last product."""

import pytest

EMBEDDING = "cases.tied_gather.model:embedding"

pytestmark = pytest.mark.compilers("poplar")


@pytest.mark.parametrize("splits", [1, 4])
@pytest.mark.parametrize("mode", ["infer", "sgd", "lamb"])
def test_the_gather_is_tied(capture, baseline, mode, splits):
    tied = capture(EMBEDDING, mode=mode, splits=splits)
    assert len(tied.ir.find("tied_gather")) == len(tied.ir.select("PopartTiedGather")) == splits
    assert not tied.ir.select("Gather")
    assert tied.ir.select("MatMul").all(attributes={"fully_connected_pass": -1})
    assert len(tied.ir.find("sparse_accumulate")) == (0 if mode == "infer" else splits)
    baseline.check(tied)


@pytest.mark.parametrize("mode", ["infer", "sgd"])
def test_outlining_changes_nothing(capture, baseline, mode):
    tied = capture(EMBEDDING, mode=mode, splits=4, outline=True)
    assert tied.ir.calls()
    assert len(tied.ir.find("tied_gather")) == 4
    assert not tied.ir.select("Gather")
    assert tied.ir.select("MatMul").all(attributes={"fully_connected_pass": -1})
    assert len(tied.ir.find("sparse_accumulate")) == (0 if mode == "infer" else 4)
    baseline.check(tied)


@pytest.mark.parametrize("splits", [1, 4])
@pytest.mark.parametrize("mode", ["infer", "sgd", "lamb"])
def test_nothing_is_tied_without_the_pattern(capture, baseline, mode, splits):
    plain = capture(EMBEDDING, mode=mode, splits=splits, fuse=False)
    assert len(plain.ir.select("Gather")) == 1
    assert not plain.ir.select("PopartTiedGather", "PopartSparseAccumulate")
    baseline.check(plain)
