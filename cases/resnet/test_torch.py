"""The small ResNet under `torch.compile`."""

import pytest

pytestmark = [pytest.mark.compilers("torch"), pytest.mark.full]


@pytest.mark.parametrize("norm", ["batch", "group"])
def test_residual_blocks(capture, baseline, norm):
    resnet = capture("cases.resnet.model:training", norm=norm)
    assert resnet.ir.graph_breaks == 0
    assert len(resnet.ir.find("residual_norm")) == 3
    assert resnet.ir.select(family="convolution").counts("during") == {"forward": 7, "backward": 7}
    baseline.check(resnet)
