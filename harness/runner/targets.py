"""Where cases compile: the targets that a project declares, and those built in."""

from __future__ import annotations

import os
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Dict, Optional, Sequence, Tuple, Union

import msgspec

from harness.errors import HarnessError
from harness.runner import sdks
from harness.settings import Settings, convert_table
from harness.store import Baselines
from harness.text import suggestion

#: A name is also a folder, and part of a test's id.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
#: What each compiler can be given. The first is the default.
_CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "poplar": {
        "device": ("hardware", "model", "offline"),
        "architecture": ("ipu2", "ipu21", "ipu1"),
    },
    "torch": {"device": ("cpu",), "architecture": ("cpu",)},
}


class Target(msgspec.Struct, frozen=True):
    name: str
    compiler: str
    device: str  # "hardware", "model", "offline", "cpu" or "recorded"
    architecture: str
    #: Of a recording. A live target is asked for its version.
    version: str = ""
    sdk: str = ""
    python: str = ""
    env: Dict[str, str] = {}
    launcher: Tuple[str, ...] = ()
    instances: int = 1
    threads: Optional[int] = None

    @property
    def replayed(self) -> bool:
        return self.device == "recorded"

    def __hash__(self) -> int:
        return hash(self.name)


class _Declaration(msgspec.Struct, forbid_unknown_fields=True):
    compiler: str = "poplar"
    device: str = ""
    architecture: str = ""
    sdk: str = ""
    python: str = ""
    env: Dict[str, Union[str, int]] = {}
    launcher: Union[str, Tuple[str, ...]] = ()
    instances: int = 1
    threads: Optional[int] = None


def resolve_targets(settings: Settings, names: Sequence[str] = ()) -> list[Target]:
    """The targets named, or the default ones. One that is missing is an error, never replaced."""
    known = known_targets(settings)
    chosen: dict[str, Target] = {}
    for name in names or default_names(settings, known):
        if name == "recorded" and name not in known:
            found = [target for target in known.values() if target.replayed]
        else:
            found = [known[name]] if name in known else []
        if not found:
            raise HarnessError(_why_missing(name, settings, known))
        chosen.update((target.name, target) for target in found)
    if not chosen:
        raise HarnessError(
            "there is nothing to run on: no target is declared in pyproject.toml, no Poplar SDK "
            f"is enabled, torch is not installed, and {settings.baselines_folder} has no recording"
        )
    for target in chosen.values():
        check_installed(target)
    return list(chosen.values())


def known_targets(settings: Settings) -> dict[str, Target]:
    """Declared targets, and the built-in ones that this machine has."""
    known = {target.name: target for target in _recordings(settings)}
    if find_spec("torch"):
        known["torch"] = Target("torch", "torch", "cpu", "cpu", python=sys.executable)
    if sdks.is_enabled():
        known["sdk"] = Target("sdk", "poplar", sdks.device(), "ipu2", python=sdks.python())
    known.update((name, _declared(name, settings)) for name in settings.targets)
    return known


def default_names(settings: Settings, known: dict[str, Target]) -> list[str]:
    enabled = ["sdk"] if "sdk" in known else []
    return settings.default_targets or list(settings.targets) or enabled or list(known)


def check_installed(target: Target) -> None:
    """What can be known without starting the target's Python."""
    try:
        for path in (target.sdk, target.python):
            unset = re.search(r"\$\{?(\w+)", path)
            if unset and not os.path.exists(path):
                raise HarnessError(f"it needs the variable {unset[1]}, which is not set")
        if target.sdk:
            sdks.enable_scripts(Path(target.sdk))
        if os.sep in target.python and not (
            os.path.isfile(target.python) and os.access(target.python, os.X_OK)
        ):
            raise HarnessError(f"its python, {target.python}, is not a program")
    except (HarnessError, OSError) as error:
        raise HarnessError(f"target {target.name!r}: {error}") from None


def _recordings(settings: Settings) -> list[Target]:
    targets = []
    for name in Baselines(settings.baselines_folder).sets():
        compiler, version, architecture = name.split("-")
        label = f"recorded-{version}" + ("" if architecture == "ipu2" else f"-{architecture}")
        if compiler == "poplar":
            targets.append(Target(label, compiler, "recorded", architecture, version))
    return targets


def _declared(name: str, settings: Settings) -> Target:
    for key, value in settings.targets[name].items():
        if value == "":  # Or a template that was not filled in would mean the default.
            raise HarnessError(f"pyproject.toml, [tool.ir-harness.targets.{name}]: {key} is empty")
        if key[:1].isdigit() and isinstance(value, dict):
            raise HarnessError(
                "pyproject.toml: a name with a dot in it needs quotes, "
                f'as in [tool.ir-harness.targets."{name}.{key}"]'
            )
    table = convert_table(settings.targets[name], _Declaration, f"targets.{name}")
    try:
        _check(name, table)
        choices = _CHOICES[_one_of(tuple(_CHOICES), "compiler", table.compiler)]
        launcher = table.launcher
        return Target(
            name,
            table.compiler or "poplar",
            _one_of(choices["device"], "device", table.device),
            _one_of(choices["architecture"], "architecture", table.architecture),
            sdk=table.sdk and _path(table.sdk, settings),
            python=_python(table.python, settings),
            env={variable: str(value) for variable, value in table.env.items()},
            launcher=tuple(shlex.split(launcher)) if isinstance(launcher, str) else launcher,
            instances=table.instances,
            threads=table.threads,
        )
    except ValueError as error:
        raise HarnessError(f"pyproject.toml, [tool.ir-harness.targets.{name}]: {error}") from None


def _check(name: str, table: _Declaration) -> None:
    rules = {
        "a name is made of letters, digits, '.', '_' and '-'": _NAME.fullmatch(name),
        "'recorded' names are kept for recordings": name.partition("-")[0] != "recorded",
        "'in-process' is kept for tests that compile by themselves": name != "in-process",
        "instances must be 1 or more": table.instances >= 1,
        "threads must be 1 or more": table.threads is None or table.threads >= 1,
        "several instances need a launcher": table.instances == 1 or table.launcher,
        "env has a name that no variable can have": all(map(str.isidentifier, table.env)),
    }
    for rule, kept in rules.items():
        if not kept:
            raise ValueError(rule)


def _one_of(choices: tuple[str, ...], field: str, given: str) -> str:
    if given and given not in choices:
        raise ValueError(f"{field} must be one of {', '.join(choices)}, not {given!r}")
    return given or choices[0]


def _python(given: str, settings: Settings) -> str:
    """A path, a virtual environment's folder, or a name to look up once the SDK is enabled."""
    if not given:
        return sys.executable
    path = _path(given, settings)
    inside = os.path.join(path, "bin", "python")
    if os.path.lexists(inside):
        return inside
    return path if os.sep in os.path.expandvars(given) or "$" in path else given


def _path(given: str, settings: Settings) -> str:
    # Links are not followed: a virtual environment's python is one.
    return os.path.join(settings.root, os.path.expanduser(os.path.expandvars(given)))


def _why_missing(name: str, settings: Settings, known: dict[str, Target]) -> str:
    if name == "torch":
        return f"target 'torch' needs PyTorch, which {sys.executable} cannot import"
    if name == "sdk":
        return "target 'sdk' needs a Poplar SDK, and none is enabled: source its enable script"
    if name == "recorded":
        return f"target 'recorded' needs recordings, and {settings.baselines_folder} has none"
    choices = ", ".join(known) or "none"
    return f"there is no target {name!r}.{suggestion(name, known)} Targets here: {choices}."
