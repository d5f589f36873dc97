"""Images can cross to the device as bytes, and be normalised there."""

import pytest

DOUBLED = "cases.image_input.model:doubled"

pytestmark = [
    pytest.mark.compilers("poplar"),
    pytest.mark.parametrize("precision, dtype", [("fp16", "float16"), ("fp32", "float32")]),
]


def test_bytes_are_cast_on_the_device(capture, baseline, precision, dtype):
    image = capture(DOUBLED, eight_bit=True, precision=precision)
    assert image.ir.select(reads="input").all("Cast")
    assert image.ir.select("Cast").one().inputs[0].dtype == "UINT8"
    assert image.ir.select().all(dtype=dtype)
    baseline.check(image)


def test_floats_need_no_cast(capture, baseline, precision, dtype):
    image = capture(DOUBLED, eight_bit=False, precision=precision)
    assert not image.ir.select("Cast")
    assert image.ir.select().all(dtype=dtype)
    baseline.check(image)
