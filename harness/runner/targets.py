"""Where cases compile: the targets that a project declares, and those built in."""

from __future__ import annotations

import os
import re
import shlex
import sys
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from pathlib import Path
from typing import Dict, Iterator, Optional, Sequence, Tuple, Union

import msgspec

from harness.backends import BACKENDS, Backend, DeviceKind
from harness.errors import HarnessError
from harness.settings import Settings, convert_table
from harness.store import Baselines
from harness.store.baselines import SetName
from harness.text import suggestion

#: A name is also a folder, and part of a test's id.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_RECORDED = "recorded"
_BUILTINS = {backend.builtin_name: backend for backend in BACKENDS.values()}


class Target(msgspec.Struct, frozen=True):
    name: str
    compiler: str
    device: str  # One of its backend's, or "recorded".
    #: Empty where the device itself is asked.
    architecture: str
    #: Of a recording. A live target is asked for its version.
    version: str = ""
    sdk: str = ""
    python: str = ""
    env: Dict[str, str] = {}
    launcher: Tuple[str, ...] = ()
    instances: int = 1
    threads: Optional[int] = None
    #: The project's root at another commit, where its models and recordings are to come from.
    source: str = ""

    @property
    def replayed(self) -> bool:
        return self.device == _RECORDED

    @property
    def recordings(self) -> str:
        """The name of the baseline set that a recorded target replays."""
        return str(SetName(self.compiler, self.version, self.architecture))

    @property
    def backend(self) -> Backend:
        return BACKENDS[self.compiler]

    @property
    def device_kind(self) -> DeviceKind:
        return DeviceKind(runs=False) if self.replayed else self.backend.devices[self.device]

    @property
    def replicas(self) -> int:
        """Over all instances: what poprun's `--num-replicas` says. Without that, 1."""
        given = re.search(r"--num-replicas[= ](\d+)", " ".join(self.launcher))
        return int(given[1]) if given else 1

    def at(self, folder: Path, label: str) -> Target:
        """The same target, for the project as it is in another folder."""
        return msgspec.structs.replace(self, name=f"{self.name}@{label}", source=str(folder))

    def project(self, settings: Settings) -> Settings:
        """The settings, rooted where this target's models are."""
        return msgspec.structs.replace(settings, root=Path(self.source or settings.root))

    def alone(self) -> Target:
        """As one instance, under no launcher. Only timings use more."""
        return msgspec.structs.replace(self, launcher=(), instances=1)

    def launching(self, ipus: int) -> Target:
        """With the launcher's blanks filled in, for a model of that many IPUs in each replica."""
        blanks = {"instances": self.instances, "ipus_per_replica": max(ipus, 1)}
        words = list(self.launcher)
        for name, count in blanks.items():
            words = [word.replace(f"{{{name}}}", str(count)) for word in words]
        return msgspec.structs.replace(self, launcher=tuple(words))

    def __hash__(self) -> int:
        return hash(self.name)


class _Declaration(msgspec.Struct, forbid_unknown_fields=True):
    compiler: str = ""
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
        if name == _RECORDED and name not in known:
            found = [target for target in known.values() if target.replayed]
        else:
            found = [known[name]] if name in known else []
        if not found:
            raise HarnessError(_why_missing(name, settings, known))
        chosen.update((target.name, target) for target in found)
    if not chosen:
        raise HarnessError(
            "there is nothing to run on: no target is declared in pyproject.toml; "
            + "; ".join(_why_missing(name, settings, known) for name in (*_BUILTINS, _RECORDED))
        )
    for target in chosen.values():
        _check_installed(target)
    return list(chosen.values())


def known_targets(settings: Settings) -> dict[str, Target]:
    """Declared targets, and the built-in ones that this machine has."""
    known = {target.name: target for target in _recordings(settings)}
    for name in _BUILTINS:
        with suppress(HarnessError):
            known[name] = _builtin(name)
    known.update((name, _declared(name, settings)) for name in settings.targets)
    return known


def default_names(settings: Settings, known: dict[str, Target]) -> list[str]:
    preferred = [each.builtin_name for each in BACKENDS.values() if each.builtin_is_preferred]
    enabled = [name for name in preferred if name in known]
    return settings.default_targets or list(settings.targets) or enabled or list(known)


def _check_installed(target: Target) -> None:
    """What can be known without starting the target's Python."""
    try:
        for path in (target.sdk, target.python):
            unset = re.search(r"\$\{?(\w+)", path)
            if unset and not os.path.exists(path):
                raise HarnessError(f"it needs the variable {unset[1]}, which is not set")
        enable_scripts(target)
        if os.sep in target.python and not (
            os.path.isfile(target.python) and os.access(target.python, os.X_OK)
        ):
            raise HarnessError(f"its python, {target.python}, is not a program")
    except (HarnessError, OSError) as error:
        raise HarnessError(f"target {target.name!r}: {error}") from None


def enable_scripts(target: Target) -> list[Path]:
    """The bash scripts to source before its Python starts."""
    if not target.sdk:
        return []
    sdk = Path(target.sdk)
    if not sdk.exists():
        raise HarnessError(f"its sdk, {sdk}, does not exist")
    scripts = [sdk] if sdk.is_file() else target.backend.enable_scripts(sdk)
    for script in scripts:
        # bash would go on, with a stray character in each path that the script sets.
        text = script.read_bytes()
        if b"\r" in text or text.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)):
            raise HarnessError(
                f"{script} has Windows line ends or a byte order mark, which bash misreads. "
                "Save it as plain UTF-8 with Unix line ends"
            )
    return scripts


def _builtin(name: str) -> Target:
    backend = _BUILTINS[name]
    device, python = backend.find_builtin()
    return Target(
        name, backend.name, device, backend.devices[device].architectures[0], python=python
    )


def _recordings(settings: Settings) -> Iterator[Target]:
    for compiler, version, architecture in Baselines(settings.baselines_folder).set_names():
        backend = BACKENDS.get(compiler)
        if backend and (name := backend.recording_name(version, architecture)):
            yield Target(name, compiler, _RECORDED, architecture, version)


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
        backend = BACKENDS[_one_of(tuple(BACKENDS), "compiler", table.compiler)]
        device = _one_of(tuple(backend.devices), "device", table.device)
        architectures = backend.devices[device].architectures
        if table.architecture and not architectures:
            raise ValueError(f"leave out architecture: a {device} device is asked for its own")
        launcher = table.launcher
        return Target(
            name,
            backend.name,
            device,
            _one_of(architectures or ("",), "architecture", table.architecture),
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
        "'recorded' names are kept for recordings": name.partition("-")[0] != _RECORDED,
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
    if name in _BUILTINS:
        try:
            _builtin(name)
        except HarnessError as needed:
            return f"target {name!r} needs {needed}"
    if name == _RECORDED:
        return f"target 'recorded' needs recordings, and {settings.baselines_folder} has none"
    choices = ", ".join(known) or "none"
    return f"there is no target {name!r}.{suggestion(name, known)} Targets here: {choices}."
