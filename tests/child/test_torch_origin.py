import pytest

from harness.child import torch_origin
from harness.child.adapter import Device, Unsupported


def describe(monkeypatch, version):
    monkeypatch.setattr(torch_origin.metadata, "version", lambda _: version)
    return torch_origin.describe(Device("cpu", "cpu", threads=3))


@pytest.mark.parametrize("version", ["2.4.0", "2.4.1+cu121", "2.4.0a0+git1234", "2.4.0.post101"])
def test_every_build_of_a_release_shares_its_baselines(monkeypatch, version):
    origin = describe(monkeypatch, version)
    assert origin["version"] == "2.4"
    assert "+" not in origin["details"]["torch"]
    assert "notice" not in origin["details"]
    assert origin["hardware"]["threads"] == "3"


def test_a_newer_torch_is_accepted_with_a_notice(monkeypatch):
    torch_origin.require_usable("2.99.0")
    assert "newer than this adapter" in describe(monkeypatch, "2.99.0")["details"]["notice"]


@pytest.mark.parametrize("version", ["1.13.1", "2.0.1+cpu", "2.3.1"])
def test_an_older_torch_is_refused_with_the_known_range(version):
    with pytest.raises(Unsupported, match=r"too old: ir-harness knows torch 2\.4 to"):
        torch_origin.require_usable(version)


def test_variables_that_change_graphs_are_recorded_and_folders_are_not(monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_FREEZING", "1")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "/somewhere")
    details = describe(monkeypatch, "2.13.0")["details"]
    assert details["env TORCHINDUCTOR_FREEZING"] == "1"
    assert "/somewhere" not in str(details)


def test_asking_for_a_gpu_where_there_is_none_says_why():
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is a GPU here")
    with pytest.raises(Unsupported, match=r"built without CUDA|finds no GPU"):
        torch_origin.describe(Device("cuda", ""))
