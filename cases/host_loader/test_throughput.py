import pytest

IMAGES = "cases.host_loader.model:images"

pytestmark = [pytest.mark.live, pytest.mark.full]


def test_small(throughput):
    throughput.check_loader(IMAGES)


@pytest.mark.compilers("poplar")
@pytest.mark.parametrize("eight_bit", [False, True])
def test_imagenet_size(throughput, target, eight_bit):
    if target.device != "hardware":
        pytest.skip("the real size is for the host of an IPU machine")
    sizes = {"image": 224, "length": 65_536, "accumulation": 16, "workers": 16}
    # The warm-up uses up the two batches that each worker fetches ahead.
    throughput.check_loader(
        IMAGES, {**sizes, "eight_bit": eight_bit}, rounds=4, steps=160, warm_up=32
    )
