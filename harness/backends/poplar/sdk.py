"""The Poplar SDK that the shell has enabled."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Mapping

ENABLED = "POPLAR_SDK_ENABLED"
_POD_FOLDERS = ("~/.ipuof.conf.d", "/etc/ipuof.conf.d")


def is_enabled() -> bool:
    # PyPI has an unrelated `popart`, so that name alone is no evidence.
    return bool(os.environ.get(ENABLED)) or find_spec("poptorch") is not None


def python() -> str:
    """The enabled SDK's Python: ours, unless the SDK is in another active environment."""
    active = Path(os.environ.get("VIRTUAL_ENV", sys.prefix), "bin", "python")
    return sys.executable if find_spec("poptorch") or not active.exists() else str(active)


def device() -> str:
    """The device that the environment points to."""
    variables = os.environ
    if any(variables.get(f"POPTORCH_{size}IPU_MODEL", "0") != "0" for size in ("", "SMALL_")):
        return "model"
    over_fabric = variables.get("IPUOF_VIPU_API_HOST") or variables.get("IPUOF_CONFIG_PATH")
    configured = any(any(Path(folder).expanduser().glob("*")) for folder in _POD_FOLDERS)
    return "hardware" if over_fabric or configured or any(Path("/dev").glob("ipu*")) else "offline"


def without_enabled_sdk(variables: Mapping[str, str]) -> dict[str, str]:
    """An enable script refuses to run over another SDK, whose libraries must not be found."""
    # bash would run this file first, and it may enable an SDK too.
    variables = {name: value for name, value in variables.items() if name != "BASH_ENV"}
    if not variables.get(ENABLED):
        return dict(variables)
    poplar = Path(variables[ENABLED])
    folders = {poplar, *poplar.parent.glob("popart*")}

    def outside(entry: str) -> bool:
        return folders.isdisjoint([Path(entry), *Path(entry).parents])

    cleaned = {}
    for name, value in variables.items():
        if kept := list(filter(outside, value.split(os.pathsep))):
            cleaned[name] = os.pathsep.join(kept)
    return cleaned
