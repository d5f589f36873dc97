"""An 8-bit image normalised on the device equals the same image normalised on the host."""

import numpy as np
import pytest

pytestmark = pytest.mark.full("torch")

TOLERANCES = {"fp16": {"atol": 4e-3, "rtol": 1e-3}, "fp32": {}}


def reads_bytes(side):
    return any(str(tensor.dtype).lower() == "uint8" for tensor in side.ir.tensors)


def host_and_device(capture, target, precision):
    """Twice the normalised image, from each side."""
    on_ipu = target.compiler == "poplar"
    model = f"cases.image_input.{'model:doubled' if on_ipu else 'torch_model:both_precisions'}"
    options = {"precision": precision} if on_ipu else {}
    sides = [capture(model, eight_bit=choice, **options) for choice in (False, True)]
    assert list(map(reads_bytes, sides)) == [False, True]
    outputs = [side.run().outputs[0] for side in sides]
    return outputs if on_ipu else [output[precision] for output in outputs]


@pytest.mark.parametrize("precision", TOLERANCES)
def test_device_equals_host(capture, target, numerics, precision):
    host, device = host_and_device(capture, target, precision)
    assert host.dtype.name == precision.replace("fp", "float")
    numerics.tensors(host, device, name=precision, **TOLERANCES[precision])


@pytest.mark.live
def test_dividing_by_256_on_the_device_is_caught(capture, target, numerics):
    """Even in float16, whose tolerance is the wider."""
    host, device = host_and_device(capture, target, "fp16")
    black = device.min(axis=(2, 3), keepdims=True).astype(float)
    darker = black + (device - black) * (255 / 256)
    with numerics.must_fail("elements off"):
        numerics.tensors(host, darker.astype(np.float16), **TOLERANCES["fp16"])
