"""How versions and settings are reported. The modules here only carry version strings."""

import sys
from types import SimpleNamespace

import pytest

from harness.child import poplar_origin
from harness.child.adapter import Device
from harness.errors import HarnessError


@pytest.fixture
def imported(monkeypatch):
    def install(**modules):
        for name in ("popart", "poptorch"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        for name, module in modules.items():
            monkeypatch.setitem(sys.modules, name, module)

    for variable in poplar_origin.GRAPH_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    return install


def poptorch(version):
    return {
        "poptorch": SimpleNamespace(__version__=version),
        "torch": SimpleNamespace(__version__="2.0.1+cpu"),
    }


def test_the_build_and_only_graph_variables_are_kept(imported, monkeypatch):
    imported(**poptorch("3.3.0+113432-960e9c294b"))
    monkeypatch.setenv("POPTORCH_DEFAULT_OPTIONS", '{"deviceIterations": 4}')
    monkeypatch.setenv("POPTORCH_LOG_LEVEL", "DEBUG")
    origin = poplar_origin.describe_in_process()
    assert origin["version"] == "3.3"
    assert origin["details"] == {
        "poptorch": "3.3.0+113432-960e9c294b",
        "torch": "2.0.1+cpu",
        "env POPTORCH_DEFAULT_OPTIONS": '{"deviceIterations": 4}',
    }


@pytest.mark.parametrize(
    ("modules", "cause"),
    [
        ({}, "neither popart nor poptorch"),
        ({"popart": SimpleNamespace(__file__="popart.py")}, "not Graphcore's PopART"),
        (
            {
                "popart": SimpleNamespace(versionString=lambda: "3.1.0 (ab)", packageHash=str),
                **poptorch("3.3.0-cd"),
            },
            "different SDKs",
        ),
    ],
)
def test_a_wrong_installation_is_named(imported, modules, cause):
    imported(**modules)
    with pytest.raises(HarnessError, match=cause):
        poplar_origin.describe_in_process()


@pytest.fixture
def describe(imported, monkeypatch):
    """On a machine whose driver lists these devices, with the attributes that gc-info prints."""

    def describe(architecture, *devices):
        imported(**poptorch("3.3.0-cd"))
        monkeypatch.setattr(poplar_origin, "find_spec", sys.modules.get)
        driver = SimpleNamespace(gcipuinfo=lambda: SimpleNamespace(getDevices=lambda: devices))
        monkeypatch.setitem(sys.modules, "gcipuinfo", driver if devices else None)
        return poplar_origin.describe(Device("hardware", architecture))

    return describe


def test_every_ipus_driver_and_firmware_are_kept_but_not_its_temperature(describe):
    same = {"ipu architecture": "ipu21", "driver version": "1.3.0", "board type": "C600"}
    origin = describe(
        "ipu21",
        {**same, "firmware version": "2.6.8", "average die temp": "20.0 C"},
        {**same, "firmware version": "2.6.2"},
    )
    assert origin["details"]["IPU driver version"] == "1.3.0"
    assert origin["details"]["IPU firmware version"] == "2.6.2, 2.6.8"
    assert origin["hardware"] == {"IPU board type": "C600"}
    assert "20.0" not in str(origin)


def test_a_target_of_another_generation_than_the_ipus_is_refused(describe):
    with pytest.raises(HarnessError, match="says ipu2, but the IPUs are ipu21"):
        describe("ipu2", {"ipu architecture": "ipu21"})


def test_an_unreadable_driver_stops_nothing(describe, capsys):
    assert describe("ipu2")["version"] == "3.3"
    assert "cannot be read" in capsys.readouterr().err
