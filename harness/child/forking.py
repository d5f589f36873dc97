"""A fork server: it imports a compiler once, and each child is a fork of it.

It runs nothing of the project's and compiles nothing, so every fork starts alike.
"""

from __future__ import annotations

import gc
import os
import pkgutil
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Iterator, Mapping
from unittest import mock

from harness.child import reaper, server, wire
from harness.child.description import compiler
from harness.collector import collector_paused


class ImportedTooEarly(BaseException):
    """The model prepares an import that the server has made. It needs a fresh interpreter."""


def serve_forks(address: str, notes: str, usual: set[str]) -> None:
    """Answer each request with the id of a new child's reaper. Return if forking is unsafe.

    Forks share what they learn of the C++ compiler in the folder `notes`. `usual` has the modules
    that any child imports before the project's.
    """
    files = _open_files()
    with collector_paused():
        import_module("numpy.random")
        if compiler() == "torch":
            _import_torch(Path(notes))
        gc.freeze()  # A collection in a fork would copy every page of these objects.
    # A fork has no threads, and would share a log's offset, or a GPU driver's connection.
    if threading.active_count() > 1 or _open_files() != files:
        return
    imported = {name for name in sys.modules.keys() - usual if "." not in name}
    os.chdir("/")
    # When memory runs out, the kernel should take a compile, and not all of them with the server.
    with suppress(OSError):
        score = Path(f"/proc/{os.getppid()}/oom_score_adj").read_text()
        Path("/proc/self/oom_score_adj").write_text(score)

    connection = server.Connection(address)
    for message in connection:
        reaper.reap()
        request = wire.unpack(message)
        with socket.socket(socket.AF_UNIX) as control, open(request["log"], "r+b") as log:
            control.connect(request["address"])
            if not (pid := os.fork()):
                connection.close()
                os.setsid()
                reaper.fork_under_reaper(control.fileno(), log.fileno())
        if not pid:
            _become_child(request, imported)
        connection.send(wire.pack({"value": pid}))


def _import_torch(notes: Path) -> None:
    # torch 2.4 would start its pool of Triton compilers as it is imported.
    warm_pool = os.environ.get("TORCH_WARM_POOL")
    os.environ["TORCH_WARM_POOL"] = "0"
    import_module("harness.child.torch_adapter")
    _set_variables({"TORCH_WARM_POOL": warm_pool})
    import_module("harness.child.torch_private.toolchain").share_probes(notes)


def _become_child(request: Mapping[str, Any], imported: set[str]) -> None:
    os.chdir(request["root"])
    _set_variables(request["variables"])
    # A new interpreter seeds these from the system. Python reseeds its own `random` in a fork.
    sys.modules["numpy.random"].seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    server.serve(request["address"], request["root"], _watching_imports(imported, list(sys.path)))


@contextmanager
def _watching_imports(imported: set[str], path: list[str]) -> Iterator[None]:
    """Raises if the code within changes what those modules, or their libraries, read on loading."""

    def read_on_loading() -> Any:
        return dict(os.environ), os.sched_getaffinity(0), list(map(sys.modules.get, imported))

    def hidden() -> set[str]:
        added = [os.fspath(entry) for entry in sys.path if entry not in path]
        return imported.intersection(module.name for module in pkgutil.iter_modules(added))

    def putenv_unchanged(name: Any, value: Any) -> None:
        if os.environb.get(os.fsencode(name)) != os.fsencode(value):
            refused.append(name)  # A bare `except` would go on without the variable.
            raise ImportedTooEarly

    before = read_on_loading()
    refused: list[Any] = []
    with mock.patch.object(os, "putenv", putenv_unchanged):
        yield
    if refused or hidden() or read_on_loading() != before:
        raise ImportedTooEarly


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value


def _open_files() -> set[str]:
    return set(os.listdir("/proc/self/fd"))
