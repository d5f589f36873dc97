import pytest

MODEL = "cases.resnet.model:training"

pytestmark = [pytest.mark.live, pytest.mark.full]


@pytest.mark.ipus(1)
def test_small_resnet(capture, throughput, target):
    throughput.check(capture(MODEL, norm="group", replicas=target.replicas), processes=2, steps=3)


@pytest.mark.compilers("poplar")
@pytest.mark.ipus(1)
def test_resnet18_size(capture, throughput, target):
    if target.device != "hardware":
        pytest.skip("the real size is for IPU hardware")
    model = capture(
        MODEL,
        norm="group",
        blocks=(2, 2, 2, 2),
        channels=64,
        stem_stride=2,
        image=224,
        classes=1000,
        half=True,
        accumulation=64,
        replicas=target.replicas,
    )
    # Few rounds, as each change of sides in a comparison of SDKs loads the executable again.
    throughput.check(model, rounds=4, warm_up=2)
