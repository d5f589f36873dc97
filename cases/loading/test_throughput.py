import pytest

LOADER = "cases.loading.loaders:host_loader"

pytestmark = [pytest.mark.live, pytest.mark.full]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_small_images(throughput, asynchronous):
    # The warm-up uses up the batches that the workers fetch ahead.
    options = {"asynchronous": asynchronous}
    throughput.check_loader(LOADER, options, processes=2, steps=100, warm_up=8)


@pytest.mark.compilers("poplar")
def test_imagenet_size(throughput, target):
    if target.device != "hardware":
        pytest.skip("the real size is for the host of an IPU machine")
    sizes = {"asynchronous": True, "side": 224, "batch_size": 128}
    throughput.check_loader(LOADER, sizes, steps=60, warm_up=8)
