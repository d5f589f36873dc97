"""Finding a Poplar SDK, and starting a Python inside it."""

from __future__ import annotations

import os
import shlex
import sys
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from importlib.util import find_spec
from pathlib import Path
from typing import Mapping, Sequence

from harness.errors import HarnessError

_ENABLED = "POPLAR_SDK_ENABLED"


def is_enabled() -> bool:
    # PyPI has an unrelated `popart`, so that name alone is no evidence.
    return bool(os.environ.get(_ENABLED)) or find_spec("poptorch") is not None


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
    configured = os.path.isdir(os.path.expanduser("~/.ipuof.conf.d"))
    return "hardware" if over_fabric or configured or any(Path("/dev").glob("ipu*")) else "offline"


def enable_scripts(sdk: Path) -> list[Path]:
    scripts = _find_scripts(sdk)
    for script in scripts:
        # bash would go on, with a stray character in each path that the script sets.
        text = script.read_bytes()
        if b"\r" in text or text.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)):
            raise HarnessError(
                f"{script} has Windows line ends or a byte order mark, which bash misreads. "
                "Save it as plain UTF-8 with Unix line ends"
            )
    return scripts


def _find_scripts(sdk: Path) -> list[Path]:
    """From 3.0 an SDK has one script at its root; before, Poplar and PopART have one each."""
    if sdk.is_file():
        return [sdk]
    if not sdk.is_dir():
        raise HarnessError(f"its sdk, {sdk}, does not exist")
    for name in ("enable", "enable.sh"):
        if (sdk / name).is_file():
            return [sdk / name]
    poplar, popart = (sorted(sdk.glob(f"{part}-*/enable.sh")) for part in ("poplar", "popart"))
    if len(poplar) != 1 or len(popart) > 1:
        raise HarnessError(
            f"its sdk, {sdk}, should hold an `enable` script, "
            "or one poplar-*/enable.sh and one popart-*/enable.sh"
        )
    return poplar + popart


def inside(sdk: Path, command: Sequence[str]) -> list[str]:
    """The command, run with the SDK enabled."""
    lines = [
        f"source {shlex.quote(str(script))} || {{ echo 'the enable script failed'; exit 126; }}"
        for script in enable_scripts(sdk)
    ]
    # A script may change folder.
    lines = ["_harness_folder=$PWD", *lines, 'cd "$_harness_folder"', f"exec {shlex.join(command)}"]
    return ["bash", "-c", "\n".join(lines)]


def without_enabled_sdk(variables: Mapping[str, str]) -> dict[str, str]:
    """An enable script refuses to run over another SDK, whose libraries must not be found."""
    if not variables.get(_ENABLED):
        return dict(variables)
    poplar = Path(variables[_ENABLED])
    folders = {poplar, *poplar.parent.glob("popart*")}

    def outside(entry: str) -> bool:
        return folders.isdisjoint([Path(entry), *Path(entry).parents])

    cleaned = {}
    for name, value in variables.items():
        if kept := list(filter(outside, value.split(os.pathsep))):
            cleaned[name] = os.pathsep.join(kept)
    return cleaned
