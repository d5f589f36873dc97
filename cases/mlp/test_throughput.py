import pytest

MLP = "cases.mlp.model:training"

pytestmark = pytest.mark.live


def test_training(capture, throughput):
    # Its steps are mostly the host's overhead, which varies more than arithmetic does.
    throughput.check(capture(MLP, optimizer="sgd"), threshold=0.1, processes=2, steps=20)


@pytest.mark.full
@pytest.mark.parametrize("cached", [False, True], ids=["cold", "cached"])
def test_compile_time(capture, throughput, cached):
    throughput.check_compile(capture(MLP, optimizer="sgd"), cached=cached)
