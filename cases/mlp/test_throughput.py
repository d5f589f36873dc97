import pytest

MLP = "cases.mlp.model:training"

pytestmark = pytest.mark.live


def test_mlp(capture, throughput):
    # Its steps are mostly the host's overhead, which varies more than arithmetic does.
    throughput.check(capture(MLP, optimizer="sgd"), threshold=0.1, processes=2, steps=20)


@pytest.mark.full
def test_cached_load(capture, throughput):
    throughput.check_compile(capture(MLP, optimizer="sgd"), cached=True)


@pytest.mark.full
@pytest.mark.compilers("poplar")  # Inductor's cold compile is mostly the C++ compiler's.
def test_cold_compile(capture, throughput):
    throughput.check_compile(capture(MLP, optimizer="sgd"))
