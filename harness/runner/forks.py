"""Fork servers, which spare each child the import of its compiler."""

from __future__ import annotations

import os
import resource
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, Mapping

import psutil

from harness.child import wire
from harness.errors import HarnessError
from harness.runner.process import ChildEnded, ProcessTree, Watchdog, command_line, environment
from harness.runner.progress import Ticker
from harness.runner.targets import Target
from harness.store.records import Case
from harness.store.source import find_module

#: Each holds a few hundred MB.
_MOST_SERVERS = 3
#: pytest changes it for each test. Each fork is given its value, and needs no server of its own.
_PER_CHILD = "PYTEST_CURRENT_TEST"
_LIMITS = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]


class ForkServers:
    """One for each way in which an interpreter is started. They end with this object."""

    def __init__(self, root: Path, folder: Path, progress: Callable[[str], None]) -> None:
        self._root, self._folder, self._progress = root, folder.absolute(), progress
        #: The least recently used is first. None for one that could not be started.
        self._servers: dict[Any, _Server | None] = {}
        #: Those that some model needs. A function that gives IR text may import none.
        self.compilers: set[str] = set()
        self.close = weakref.finalize(self, _end_all, self._servers, os.getpid())

    def expect(self, target: Target, case: Case) -> None:
        """Start a server even for the first child, if the case's module imports its compiler."""
        with suppress(HarnessError):  # The child will say what is wrong with it.
            module = find_module(self._root, case.function.partition(":")[0])
            if module and target.compiler in module.bindings:
                self.compilers.add(target.compiler)

    def fork(
        self, target: Target, root: Path, log: Path, env: Mapping[str, str], limit: float
    ) -> ProcessTree | None:
        """A forked child, or None where the caller must start a fresh interpreter."""
        can_fork = sys.platform == "linux" and target.device_kind.forks and not target.launcher
        if not (can_fork and target.compiler in self.compilers):
            return None
        variables = environment(target, env)
        own = {_PER_CHILD: variables.pop(_PER_CHILD, None)}
        relative = not all(map(os.path.isabs, variables.get("PYTHONPATH", "/").split(os.pathsep)))
        home = root if relative or target.sdk else self._root
        inherited = os.sched_getaffinity(0), os.nice(0), list(map(resource.getrlimit, _LIMITS))
        key = repr([command_line(target, []), home, sorted(variables.items()), inherited])
        ticker = Ticker(self._progress, f"{target.name}: loading the compiler")

        def watchdog() -> float:
            if ticker.elapsed >= limit:
                raise ChildEnded
            return min(limit - ticker.elapsed, ticker.tick())

        started = key in self._servers
        server = self._servers.pop(key, None)
        if not started:
            self._make_room()
            server = _Server(target, home, self._folder / os.urandom(4).hex(), env)
        if server is None:
            self._servers[key] = None
            return None
        try:
            child = server.fork(target, root, log, own, watchdog)
        except BaseException as error:
            server.process.end()
            if not isinstance(error, (ChildEnded, psutil.Error)):
                raise
            # A fresh child will say what is wrong. A server that once worked is started again.
            if not started:
                self._servers[key] = None
            return None
        self._servers[key] = server
        return child

    def _make_room(self) -> None:
        running = {key: server for key, server in self._servers.items() if server}
        idle = [key for key, server in running.items() if server.is_idle()]
        for key in idle[: max(0, len(running) + 1 - _MOST_SERVERS)]:
            running[key].process.end()
            del self._servers[key]


class _Server:
    def __init__(self, target: Target, home: Path, folder: Path, env: Mapping[str, str]) -> None:
        self._log = folder / "log.txt"
        self.process = ProcessTree(target, home, self._log, env, arguments=["--forks", str(folder)])
        self._children: weakref.WeakSet[ProcessTree] = weakref.WeakSet()

    def is_idle(self) -> bool:
        return all(child.has_ended for child in self._children)

    def fork(
        self, target: Target, root: Path, log: Path, own: Mapping[str, Any], watchdog: Watchdog
    ) -> ProcessTree:
        def start(address: str) -> int:
            self.process.connect(watchdog)
            with suppress(OSError), log.open("ab") as file:  # What the imports printed.
                file.write(self._log.read_bytes())
            paths = {"root": root.absolute(), "log": log.absolute(), "address": address}
            request = wire.pack({**paths, "variables": own})
            return self.process.exchange(request, watchdog)[0]["value"]

        child = ProcessTree(target, root, log, {}, fork=start)
        self._children.add(child)
        return child


def _end_all(servers: Mapping[Any, _Server | None], owner: int) -> None:
    if os.getpid() == owner:  # A test may have forked the harness.
        for server in filter(None, servers.values()):
            server.process.end()
