"""Which torch this is, whether the adapter knows it, and whether Inductor can build code here."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness.child.adapter import Device, Unsupported

#: The range that the adapter has been tried on. 2.4 is the last release for Python 3.8.
OLDEST, NEWEST = (2, 4), (2, 14)

_GRAPH_VARIABLES = ("TORCHINDUCTOR_", "TORCHDYNAMO_", "TORCH_COMPILE_", "AOT_PARTITIONER_")
#: These only say where files go, what is logged, or how a build is carried out.
_HARMLESS_VARIABLES = re.compile(r"CACHE|_DIR$|THREADS|WORKER|VERBOSE|DEBUG|LOG|VEC_ISA_OK")


def describe(device: Device) -> dict[str, Any]:
    """Reads torch's metadata where it can, since importing torch takes seconds."""
    version = _installed_version()
    details = {"torch": version.partition("+")[0]}
    if notice := version_notice(version):
        details["notice"] = notice
    details.update((f"env {name}", value) for name, value in graph_variables().items())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    hardware = {
        "processor": _processor(),
        "cores": str(cores),
        "threads": str(device.threads or os.environ.get("OMP_NUM_THREADS", "default")),
        "c++": _compiler_version(),
    }
    origin = {"version": _spelt(release(version)), "details": details, "hardware": hardware}
    if device.kind == "cuda":
        origin["architecture"], hardware["gpu"], details["cuda"] = _gpu()
    return origin


def graph_variables() -> dict[str, str]:
    """The environment's variables that can change what torch compiles."""
    return {
        name: value
        for name, value in sorted(os.environ.items())
        if name.startswith(_GRAPH_VARIABLES) and not _HARMLESS_VARIABLES.search(name)
    }


def release(version: str) -> tuple[int, int]:
    numbers = re.match(r"(\d+)\.(\d+)", version)
    if not numbers:
        raise Unsupported(f"torch gives its version as {version!r}, which names no release")
    return int(numbers[1]), int(numbers[2])


def version_notice(version: str) -> str:
    """Something to say about any torch outside the known range."""
    if OLDEST <= release(version) <= NEWEST:
        return ""
    known = f"ir-harness knows torch {_spelt(OLDEST)} to {_spelt(NEWEST)}"
    if release(version) < OLDEST:
        return f"torch {version} is too old: {known}. Install a torch in that range."
    return (
        f"torch {version} is newer than this adapter: {known}. Each capture is checked, and "
        "fails if a graph is missing; a newer ir-harness may know this torch."
    )


def require_usable(version: str) -> None:
    """A newer torch is tried, because guarding an upgrade to it is the harness's job."""
    if release(version) < OLDEST:
        raise Unsupported(version_notice(version))


def require_toolchain() -> None:
    rest = "so outputs and timings are skipped; structure is still checked"
    if not shutil.which(_compiler()):
        raise Unsupported(
            f"Inductor needs a C++ compiler and {_compiler()!r} was not found, {rest}. "
            "Install one, or name yours in CXX."
        )
    # Debian's own scheme can name a folder under /usr/local that does not exist.
    folders = (sysconfig.get_path("include"), sysconfig.get_path("include", "posix_prefix"))
    if not any(Path(folder, "Python.h").exists() for folder in folders):
        raise Unsupported(
            f"Inductor needs Python's C headers and {folders[0]} has no Python.h, {rest}. "
            "Install them (python3-dev on Debian and Ubuntu)."
        )


def _gpu() -> tuple[str, str, str]:
    """The architecture and the name of the first visible GPU, and CUDA's version."""
    import torch

    if not torch.version.cuda:
        raise Unsupported(
            f"torch {torch.__version__} was built without CUDA. Install a CUDA build."
        )
    if not torch.cuda.is_available():
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hidden = "" if visible is None else f", and CUDA_VISIBLE_DEVICES, which is {visible!r}"
        raise Unsupported(f"torch finds no GPU. Check the driver with nvidia-smi{hidden}.")
    if not find_spec("triton"):
        raise Unsupported("Inductor needs Triton for a GPU, and it is not installed.")
    major, minor = torch.cuda.get_device_capability()
    return f"sm{major}{minor}", torch.cuda.get_device_name(), torch.version.cuda


def _installed_version() -> str:
    try:
        return metadata.version("torch")
    except metadata.PackageNotFoundError:
        pass
    try:
        import torch  # A build that is only on the path has no metadata.
    except ImportError as error:
        raise Unsupported(f"{sys.executable} cannot import torch: {error}") from None
    return str(torch.__version__)


def _spelt(numbers: tuple[int, int]) -> str:
    return ".".join(map(str, numbers))


def _compiler() -> str:
    return os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")


def _compiler_version() -> str:
    return _first_line(_compiler(), "--version") or "none"


def _processor() -> str:
    if sys.platform == "darwin":
        return _first_line("sysctl", "-n", "machdep.cpu.brand_string") or platform.machine()
    try:
        first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    except OSError:
        first_core = ""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", first_core, re.M))
    # A cloud gives several generations one name, and Arm gives none.
    numbers = [fields[key] for key in ("cpu family", "model", "CPU part") if key in fields]
    name = fields.get("model name", platform.machine())
    return f"{name} ({'/'.join(numbers)})" if numbers else name


def _first_line(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.partition("\n")[0].strip()
