"""Which Poplar SDK this is, and on what machine. Nothing here attaches to a device."""

from __future__ import annotations

import os
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Mapping

from harness.child.adapter import Device
from harness.errors import HarnessError

#: These reach the compiler without showing in a model's source.
GRAPH_VARIABLES = (
    "GCL_OPTIONS",
    "POPART_POPLINER_OUTLINER_REGEX",
    "POPART_PRINT_TENSORS",
    "POPLAR_ENGINE_OPTIONS",
    "POPLAR_TARGET_OPTIONS",
    "POPTORCH_DEFAULT_OPTIONS",
    "POPTORCH_SMALL_IPU_MODEL",
)
#: PopART comes first, because it refuses to load after onnx.
_PACKAGES = ("popart", "poptorch")


def describe(device: Device) -> dict[str, Any]:
    """Raises if there is no SDK, if part of it cannot be imported, or if its parts disagree."""
    for package in filter(find_spec, _PACKAGES):
        import_module(package)
    origin = describe_in_process()
    if device.kind == "hardware":
        ipus = _ipu_attributes()
        found = ipus.get("ipu architecture", device.architecture)
        if device.architecture not in found.split(", "):
            raise HarnessError(f"the target says {device.architecture}, but the IPUs are {found}")
        origin["details"].update(_pick(ipus, "driver version", "firmware version"))
        origin["hardware"].update(_pick(ipus, "board type", "board variant", "target"))
    return origin


def describe_in_process() -> dict[str, Any]:
    """The SDK that this process has already imported."""
    details = {}
    popart, poptorch = (sys.modules.get(package) for package in _PACKAGES)
    if popart is not None:
        if not hasattr(popart, "versionString"):
            raise HarnessError(
                f"{popart.__file__} is not Graphcore's PopART. The `popart` on PyPI is unrelated: "
                "uninstall it, and source the SDK's enable script."
            )
        details.update({"popart": popart.versionString(), "popart build": popart.packageHash()})
    if poptorch is not None:
        details.update(poptorch=poptorch.__version__, torch=str(sys.modules["torch"].__version__))
    versions = {_release(details[package]) for package in _PACKAGES if package in details}
    if not versions:
        raise HarnessError(f"{sys.executable} has neither popart nor poptorch. Is an SDK enabled?")
    if len(versions) > 1:
        raise HarnessError(
            f"PopART {details['popart']} and PopTorch {details['poptorch']} are from different "
            f"SDKs. Install this SDK's poptorch wheel for {sys.executable}."
        )
    details.update({f"env {n}": os.environ[n] for n in GRAPH_VARIABLES if n in os.environ})
    return {"version": versions.pop(), "details": details, "hardware": {}}


def _release(version: str) -> str:
    """Builds and hashes follow the numbers in several styles."""
    return ".".join(re.findall(r"\d+", version)[:2])


def _ipu_attributes() -> dict[str, str]:
    """Each attribute's values over the machine's IPUs. Empty where they cannot be read."""
    try:
        from gcipuinfo import gcipuinfo

        devices = [dict(device) for device in gcipuinfo().getDevices()]
    except Exception as error:  # Structure checks must go on without the driver.
        print(f"The IPUs' driver and firmware cannot be read: {error}", file=sys.stderr)
        return {}
    names = {name for device in devices for name in device}
    return {n: ", ".join(sorted({device[n] for device in devices if n in device})) for n in names}


def _pick(attributes: Mapping[str, str], *names: str) -> dict[str, str]:
    return {f"IPU {name}": attributes[name] for name in names if name in attributes}
