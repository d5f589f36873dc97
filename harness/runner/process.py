"""A child's processes and sockets: starting, talking within a time limit, and ending."""

from __future__ import annotations

import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

from harness.child import wire
from harness.child.description import COMPILER_VARIABLE
from harness.runner import sdks
from harness.runner.targets import Target
from harness.store.arrays import unpack

_WARDEN = Path(__file__).with_name("warden.py")
_MAIN = Path(wire.__file__).with_name("main.py")
#: Longer than the warden waits for a process that will not die.
_WARDEN_PATIENCE = 10.0
#: A child that is waiting for a request reads it at once.
_SEND_PATIENCE = 120.0
#: A Unix socket's path holds about 100 bytes.
_LONGEST_FOLDER = 70

#: Called while waiting. It raises to give up, else says how long to wait before asking again.
Patience = Callable[[], float]


class Ended(Exception):
    """The child is gone, or has hung up."""


@dataclass(frozen=True)
class Exit:
    status: int  # Negative for a signal.
    peak_bytes: int = 0
    log_errno: int = 0


class Process:
    """One command under a warden, with a connection to each instance that it starts."""

    def __init__(self, target: Target, root: Path, log: Path, env: Mapping[str, str]) -> None:
        variables = _variables(target, env)
        self._instances = target.instances
        self._connections: list[socket.socket] = []
        self._exit: Exit | None = None
        # A named socket, because launchers do not pass file descriptors on.
        short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
        self._folder = tempfile.TemporaryDirectory(prefix="harness-", dir=None if short else "/tmp")
        self._listener = socket.socket(socket.AF_UNIX)
        self._lifeline, far_end = socket.socketpair()
        try:
            address = os.path.join(self._folder.name, "requests")
            self._listener.bind(address)
            self._listener.listen(self._instances)
            log.parent.mkdir(parents=True, exist_ok=True)
            log.touch()
            with log.open("r+b") as file:
                passed = (far_end.fileno(), file.fileno())
                warden = [sys.executable, "-I", "-S", str(_WARDEN), *map(str, passed)]
                self._warden = subprocess.Popen(
                    warden + _command(target, [str(_MAIN), address, str(root)]),
                    cwd=root,
                    env={**_inherited(target), **variables},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=passed,
                    start_new_session=True,
                )
        except BaseException:
            self._close_sockets()
            raise
        finally:
            far_end.close()

    def connect(self, patience: Patience) -> None:
        while len(self._connections) < self._instances:
            self._readable([self._listener], patience)
            self._connections.append(self._listener.accept()[0])
        self._folder.cleanup()
        ranks = {c: self._receive(c, patience)["rank"] for c in self._connections}
        self._connections.sort(key=ranks.__getitem__)

    def exchange(self, message: bytes, patience: Patience) -> list[Any]:
        """Every instance's answer, or only the first failure: the others may wait for that one."""
        for connection in self._connections:
            connection.settimeout(_SEND_PATIENCE)
            try:
                connection.sendall(wire.LENGTH.pack(len(message)))
                connection.sendall(message)
            except OSError:
                raise Ended from None
        answers: dict[socket.socket, Any] = {}
        while waiting := [c for c in self._connections if c not in answers]:
            connection = self._readable(waiting, patience)
            answers[connection] = answer = self._receive(connection, patience)
            if "failure" in answer:
                return [answer]
        return [answers[connection] for connection in self._connections]

    def end(self, grace: float = 0.0) -> Exit:
        """Hang up, give the child that long to leave, and then end all that is left."""
        if self._exit is None:
            self._exit = Exit(-signal.SIGKILL)
            try:
                for connection in self._connections:
                    connection.close()
                report = self._report(grace)
                if not report:
                    self._lifeline.shutdown(socket.SHUT_WR)
                    report = self._report(_WARDEN_PATIENCE)
                if report:
                    self._exit = Exit(*map(int, report.split()))
                # Before the warden is reaped, its group's number cannot be anyone else's.
                with suppress(OSError):
                    os.killpg(self._warden.pid, signal.SIGKILL)
                self._warden.wait()
            finally:
                self._close_sockets()
        return self._exit

    def _report(self, seconds: float) -> bytes:
        self._lifeline.settimeout(seconds)
        try:
            return self._lifeline.recv(256)
        except OSError:
            return b""

    def _receive(self, connection: socket.socket, patience: Patience) -> Any:
        (length,) = wire.LENGTH.unpack(self._read(connection, wire.LENGTH.size, patience))
        return unpack(self._read(connection, length, patience))

    def _read(self, connection: socket.socket, count: int, patience: Patience) -> bytearray:
        data = bytearray()
        while len(data) < count:
            self._readable([connection], patience)
            try:
                chunk = connection.recv(min(count - len(data), 1 << 20))
            except OSError:
                chunk = b""
            if not chunk:
                raise Ended
            data += chunk
        return data

    def _readable(self, sockets: Sequence[socket.socket], patience: Patience) -> socket.socket:
        with selectors.PollSelector() as selector:
            for each in (*sockets, self._lifeline):
                selector.register(each, selectors.EVENT_READ)
            ready: list[Any] = []
            while not ready:
                ready = [key.fileobj for key, _ in selector.select(patience())]
        for each in sockets:
            if each in ready:
                return each
        raise Ended

    def _close_sockets(self) -> None:
        for each in (self._listener, self._lifeline, *self._connections):
            each.close()
        self._folder.cleanup()


def _command(target: Target, arguments: list[str]) -> list[str]:
    launcher = [word.replace("{instances}", str(target.instances)) for word in target.launcher]
    command = [*launcher, target.python or sys.executable, *arguments]
    return sdks.inside(Path(target.sdk), command) if target.sdk else command


def _variables(target: Target, extra: Mapping[str, str]) -> dict[str, str]:
    # A crash must not take the end of the log with it.
    variables = {COMPILER_VARIABLE: target.compiler, "PYTHONUNBUFFERED": "1"}
    if target.threads:
        variables["OMP_NUM_THREADS"] = variables["MKL_NUM_THREADS"] = str(target.threads)
    return {**variables, **target.env, **extra}


def _inherited(target: Target) -> dict[str, str]:
    inherited = sdks.without_enabled_sdk(os.environ) if target.sdk else os.environ
    return {"PYTHONHASHSEED": "0", **inherited}  # The order of a set can reach the IR.
