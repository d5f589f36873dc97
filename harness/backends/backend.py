"""What the runner asks about a compiler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Mapping

from harness.errors import HarnessError
from harness.store.records import Origin


@dataclass(frozen=True)
class DeviceKind:
    """What one value of a target's `device` means."""

    #: Those that a target may declare, the default first. With none, the device itself is asked.
    architectures: tuple[str, ...] = ()
    #: It runs steps, and so gives outputs and timings.
    runs: bool = True
    #: Its timings are a simulator's, and say nothing of the real device.
    simulated: bool = False
    #: Its steps are ordinary threads of the host.
    on_cpu: bool = False
    #: It serves one process at a time, so it is leased from the machine's budget of IPUs.
    leased: bool = False
    #: Its children may be forks of one process that has imported the compiler.
    forks: bool = False


class Backend(ABC):
    name: str
    #: The first is the default.
    devices: Mapping[str, DeviceKind]
    #: The name of the target that needs no declaration.
    builtin_name: str
    #: Where that target is found, a run that names no target uses it alone.
    builtin_is_preferred = False
    #: One executable cache serves all of a run's models.
    shares_cache = False
    #: If a target fails to load with these, the cases that do not import them still run.
    optional_packages: tuple[str, ...] = ()
    #: Its enable script sets this, and does nothing, without failing, if it is set already.
    enabled_variable = ""

    @abstractmethod
    def find_builtin(self) -> tuple[str, str]:
        """The built-in target's `device` and `python`. Raises HarnessError to say what it needs."""

    @abstractmethod
    def limitations(self, origin: Origin) -> Iterator[str]:
        """What a target that loads still cannot do, in sentences for `harness doctor`."""

    def recording_name(self, version: str, architecture: str) -> str | None:
        """The name of the target that replays a set of baselines, if they can be replayed."""
        return None

    def enable_scripts(self, folder: Path) -> list[Path]:
        """What to source, in order, when a target's `sdk` is a folder."""
        for name in ("enable", "enable.sh"):
            if (folder / name).is_file():
                return [folder / name]
        raise HarnessError(f"its sdk, {folder}, should hold an `enable` script")

    def before_enabling(self, variables: Mapping[str, str]) -> Mapping[str, str]:
        """Those of our variables that a target with an `sdk` of its own inherits."""
        return variables
