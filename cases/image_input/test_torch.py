"""8-bit input under `torch.compile`: the cast is inside the graph, and nothing widens."""

import pytest

pytestmark = [pytest.mark.compilers("torch"), pytest.mark.full]


@pytest.mark.parametrize("precision, dtype", [("fp16", "float16"), ("fp32", "float32")])
@pytest.mark.parametrize("eight_bit", [True, False], ids=["bytes", "floats"])
def test_only_bytes_are_cast(capture, baseline, eight_bit, precision, dtype):
    image = capture("cases.image_input.model:doubled", eight_bit=eight_bit, precision=precision)
    assert image.ir.graph_breaks == 0
    casts = image.ir.select(family="cast").items
    assert [cast.inputs[0].dtype for cast in casts] == ["uint8"] * eight_bit
    assert image.ir.select().all(dtype=dtype)
    baseline.check(image)
