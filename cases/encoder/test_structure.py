"""Four layers on two IPUs: pipelined, explicitly pipelined, or in phases."""

import pytest

ENCODER = "cases.encoder.model:training"

pytestmark = [pytest.mark.compilers("poplar"), pytest.mark.ipus(2)]


@pytest.mark.parametrize("execution", ["pipelined", "explicit"])
def test_pipeline(capture, baseline, execution):
    encoder = capture(ENCODER, execution=execution)
    assert encoder.ir.find("attention", cadence="micro_batch").values("ipu") == [0, 0, 1, 1]
    assert len(encoder.ir.select("MatMul", during="recomputed", cadence="micro_batch")) == 20
    # Only the input is kept. One activation goes forward, and its gradient comes back.
    assert encoder.ir.stashes(ipu=0).values("depth") == [3]
    assert not encoder.ir.stashes(ipu=1)
    assert encoder.ir.copies().counts("destination") == {1: 1, 0: 1}
    baseline.check(encoder)


def test_phases(capture, baseline):
    encoder = capture(ENCODER, execution="phased")
    assert encoder.ir.find("attention").values("ipu") == [0, 1, 0, 1]
    assert not encoder.ir.stashes()
    weights = encoder.ir.find("feed_forward").ops("expand").producers(input=1, through="views")
    assert weights.all("RemoteLoad", "MultiExchange")  # They live off chip.
    baseline.check(encoder)
