"""LAMB scales a step by the norm of the whole weight, even when it is updated in slices."""

import pytest

LAMB = "cases.lamb.model:serialised"

pytestmark = pytest.mark.compilers("poplar")


@pytest.mark.parametrize("splits", [2, 4])
def test_slices_share_their_norms(capture, baseline, splits):
    lamb = capture(LAMB, splits=splits)
    assert len(lamb.ir.find("serialised_matmul", during="forward").ops("pieces")) == splits
    assert len(lamb.ir.find("serialised_lamb")) == len(lamb.ir.select("AdamVarUpdate")) == splits
    assert len(lamb.ir.select("Sum").producers()) == 2 * splits
    baseline.check(lamb)


def test_a_whole_weight_is_updated_once(capture, baseline):
    lamb = capture(LAMB, splits=1)
    assert not lamb.ir.find("serialised_matmul")
    assert len(lamb.ir.select("AdamVarUpdate")) == 1
    assert lamb.ir.select("LambSquare").consumers().all("AdamVarUpdate")
    baseline.check(lamb)
