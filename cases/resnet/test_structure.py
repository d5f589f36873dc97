"""A small ResNet: three residual blocks, and 22 weights in all."""

import pytest

RESNET = "cases.resnet.model:training"

pytestmark = pytest.mark.compilers("poplar")


@pytest.mark.parametrize("norm", ["batch", "group"])
def test_residual_blocks(capture, baseline, norm):
    resnet = capture(RESNET, norm=norm)
    assert len(resnet.ir.find("residual_norm")) == 3
    assert len(resnet.ir.select("Conv", during="forward")) == 7
    assert len(resnet.ir.select(f"{norm.title()}Normalization")) == 6
    assert not resnet.ir.select(family="collective")
    baseline.check(resnet)


def test_running_variance(capture, target):
    norms = capture(RESNET, norm="batch").ir.select("BatchNormalization")
    assert norms.values("unbiased_variance") == [target.pick({"<3.1": None, ">=3.1": True})] * 6


@pytest.mark.ipus(2)
def test_replicas_share_every_gradient(capture, baseline):
    resnet = capture(RESNET, norm="group", replicas=2)
    reductions = resnet.ir.find("gradient_all_reduce", cadence="update")
    updates = resnet.ir.select("SGD0VarUpdate")
    assert len(reductions) == len(updates) == 22
    gradients = resnet.ir.select(during="backward")
    assert gradients.reaches(updates, only_via=resnet.ir.select("ReplicatedAllReduce"))
    baseline.check(resnet)
