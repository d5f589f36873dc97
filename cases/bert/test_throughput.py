import pytest

pytestmark = [pytest.mark.live, pytest.mark.full]


@pytest.mark.ipus(2)
def test_small_bert(capture, throughput, target):
    throughput.check(
        capture("cases.bert.model:small", replicas=target.replicas), processes=2, steps=3
    )


@pytest.mark.compilers("poplar")
@pytest.mark.ipus(4)
def test_bert_base(capture, throughput, target):
    if target.device != "hardware":
        pytest.skip("the real size is for IPU hardware")
    model = capture(
        "cases.bert.model:pretraining",
        layers_per_ipu=(0, 4, 4, 4),
        hidden=768,
        heads=12,
        micro_batch=4,
        accumulation=64,
        replicas=target.replicas,
        iterations=1,
        lr=1e-4,
    )
    # Few rounds, as each change of sides in a comparison of SDKs loads the executable again.
    throughput.check(model, rounds=4, warm_up=2)
