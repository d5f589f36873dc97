import pytest

MODEL = "cases.vit.model:training"

pytestmark = [pytest.mark.live, pytest.mark.full]


@pytest.mark.ipus(2)
def test_small_vit(capture, throughput, target):
    model = capture(MODEL, layers_per_ipu=(0, 1), checkpoint=False, replicas=target.replicas)
    throughput.check(model, processes=2, steps=3)


@pytest.mark.compilers("poplar")
@pytest.mark.ipus(4)
def test_vit_b16(capture, throughput, target):
    if target.device != "hardware":
        pytest.skip("the real size is for IPU hardware")
    model = capture(
        MODEL,
        layers_per_ipu=(3, 3, 3, 3),
        hidden=768,
        heads=12,
        image=224,
        patch=16,
        accumulation=64,
        replicas=target.replicas,
    )
    # Few rounds, as each change of sides in a comparison of SDKs loads the executable again.
    throughput.check(model, rounds=4, warm_up=2)
