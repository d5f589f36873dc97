"""An 8-bit image normalised on the device equals the same image normalised on the host."""

import pytest

pytestmark = pytest.mark.full("torch")

TOLERANCES = {"fp16": {"atol": 4e-3, "rtol": 1e-3}, "fp32": {}}


def pair(capture, precision):
    model = "cases.image_input.model:doubled"
    return [capture(model, eight_bit=choice, precision=precision) for choice in (False, True)]


def reads_bytes(side):
    return any(str(tensor.dtype).lower() == "uint8" for tensor in side.ir.tensors)


@pytest.mark.parametrize("precision", TOLERANCES)
def test_device_equals_host(capture, numerics, precision):
    host, device = pair(capture, precision)
    assert (reads_bytes(host), reads_bytes(device)) == (False, True)
    numerics.equivalent(host, device, trains=False, **TOLERANCES[precision])


@pytest.mark.live
def test_dividing_by_256_on_the_device_is_caught(capture, numerics):
    """Even in float16, whose tolerance is the wider."""
    host, device = pair(capture, "fp16")
    weights = device.run().weights
    faulty = device.run(weights={**weights, "scale": weights["scale"] * (255 / 256)})
    with numerics.must_fail("elements off"):
        numerics.tensors(host.run().outputs, faulty.outputs, **TOLERANCES["fp16"])
