"""Graphcore's Poplar SDK, with PopART and PopTorch."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, Mapping

from harness.backends.backend import Backend, DeviceKind
from harness.backends.poplar import sdk
from harness.errors import HarnessError
from harness.store.records import Origin

_ARCHITECTURES = ("ipu2", "ipu21", "ipu1")
_DEVICES = {
    "hardware": DeviceKind(_ARCHITECTURES, leased=True),
    "model": DeviceKind(_ARCHITECTURES, simulated=True),
    "offline": DeviceKind(_ARCHITECTURES, runs=False),
}


class Poplar(Backend):
    name = "poplar"
    devices = _DEVICES
    builtin_name = "sdk"
    builtin_is_preferred = True
    optional_packages = ("poptorch",)
    enabled_variable = sdk.ENABLED

    def find_builtin(self) -> tuple[str, str]:
        if not sdk.is_enabled():
            raise HarnessError("a Poplar SDK, and none is enabled: source its enable script")
        return sdk.device(), sdk.python()

    def limitations(self, origin: Origin) -> Iterator[str]:
        if "poptorch" not in origin.details:
            yield "its python has no poptorch, so only PopART cases compile. Install its wheel"
        if origin.device == "offline":
            yield "an offline target compiles, but outputs and timings are skipped"
        if origin.device == "hardware" and not any(n.startswith("IPU") for n in origin.hardware):
            yield "no IPU could be seen through gcipuinfo; `gc-monitor` says whether there are any"

    def recording_name(self, version: str, architecture: str) -> str:
        return f"recorded-{version}" + f"-{architecture}" * (architecture != _ARCHITECTURES[0])

    def enable_scripts(self, folder: Path) -> list[Path]:
        """From 3.0 an SDK has one script at its root; before, Poplar and PopART have one each."""
        try:
            return super().enable_scripts(folder)
        except HarnessError as error:
            poplar, popart = (list(folder.glob(f"{p}-*/enable.sh")) for p in ("poplar", "popart"))
            if len(poplar) == 1 and len(popart) <= 1:
                return poplar + popart
            parts = "one poplar-*/enable.sh and one popart-*/enable.sh"
            raise HarnessError(f"{error}, or {parts}") from None

    def before_enabling(self, variables: Mapping[str, str]) -> Mapping[str, str]:
        return sdk.without_enabled_sdk(variables)
