"""A child's processes and sockets: starting, talking within a time limit, and ending."""

from __future__ import annotations

import os
import re
import selectors
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

import psutil

from harness.child import wire
from harness.child.description import COMPILER_VARIABLE
from harness.runner.targets import Target, enable_scripts
from harness.store.arrays import unpack

_REAPER = Path(wire.__file__).with_name("reaper.py")
_MAIN = Path(wire.__file__).with_name("main.py")
#: Longer than the reaper waits for a process that will not die.
_REAPER_SECONDS = 10.0
#: A child that is waiting for a request reads it at once.
_SEND_SECONDS = 120.0
#: A Unix socket's path holds about 100 bytes.
_LONGEST_FOLDER = 70

#: Called while waiting. It raises to give up, else says how long to wait before asking again.
Watchdog = Callable[[], float]


class ChildEnded(Exception):
    """The child is gone, or has hung up."""


@dataclass(frozen=True)
class Exit:
    status: int  # Negative for a signal.
    peak_bytes: int = 0
    log_errno: int = 0
    #: The kernel killed some process for want of memory while this one ran.
    memory_ran_out: bool = False


class ProcessTree:
    """One command under a reaper, with a connection to each instance that it starts."""

    def __init__(
        self,
        target: Target,
        root: Path,
        log: Path,
        env: Mapping[str, str],
        *,
        arguments: Sequence[str] = (),
        fork: Callable[[str], int] | None = None,
    ) -> None:
        """`arguments` are the child's, in place of the root.

        `fork` starts it in our place: it takes our address, and gives its reaper's id.
        """
        self._instances = target.instances
        self._connections: list[socket.socket] = []
        self._exit: Exit | None = None
        self._oom_kills = _oom_kills()
        # A named socket, because launchers do not pass file descriptors on.
        short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
        self._folder = tempfile.TemporaryDirectory(prefix="harness-", dir=None if short else "/tmp")
        self._listener = socket.socket(socket.AF_UNIX)
        self._control, far_end = socket.socketpair()
        self._reaper: subprocess.Popen[bytes] | None = None
        try:
            address = os.path.join(self._folder.name, "requests")
            self._listener.bind(address)
            self._listener.listen(self._instances + 1)
            log.parent.mkdir(parents=True, exist_ok=True)
            log.touch()
            if fork:
                self._leader = psutil.Process(fork(address))
                self._control.close()
                self._control = self._listener.accept()[0]
                return
            arguments = [str(_MAIN), address, *(arguments or [str(root)])]
            with log.open("r+b") as file:
                passed = (far_end.fileno(), file.fileno())
                reaper = [sys.executable, "-I", "-S", str(_REAPER), *map(str, passed)]
                self._reaper = subprocess.Popen(
                    reaper + command_line(target, arguments),
                    cwd=root,
                    env=environment(target, env),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=passed,
                    start_new_session=True,
                )
            self._leader = psutil.Process(self._reaper.pid)
        except BaseException:
            self._close_sockets()
            raise
        finally:
            far_end.close()

    @property
    def has_ended(self) -> bool:
        return self._exit is not None

    def connect(self, watchdog: Watchdog) -> None:
        if self._connections:
            return
        while len(self._connections) < self._instances:
            self._readable([self._listener], watchdog)
            self._connections.append(self._listener.accept()[0])
        self._folder.cleanup()
        ranks = {c: self._receive(c, watchdog)["rank"] for c in self._connections}
        self._connections.sort(key=ranks.__getitem__)

    def exchange(self, message: bytes, watchdog: Watchdog) -> list[Any]:
        """Every instance's answer, or only the first failure: the others may wait for that one."""
        for connection in self._connections:
            connection.settimeout(_SEND_SECONDS)
            try:
                connection.sendall(wire.LENGTH.pack(len(message)))
                connection.sendall(message)
            except OSError:
                raise ChildEnded from None
        answers: dict[socket.socket, Any] = {}
        while waiting := [c for c in self._connections if c not in answers]:
            connection = self._readable(waiting, watchdog)
            answers[connection] = answer = self._receive(connection, watchdog)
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
                    self._control.shutdown(socket.SHUT_WR)
                    report = self._report(_REAPER_SECONDS)
                if report:
                    status, peak, log_errno = map(int, report.split())
                    self._exit = Exit(status, peak, log_errno, _oom_kills() > self._oom_kills)
                # Before the reaper is reaped, its group's number cannot be anyone else's.
                with suppress(OSError):
                    if self._leader.is_running():
                        os.killpg(self._leader.pid, signal.SIGKILL)
                if self._reaper:
                    self._reaper.wait()
            finally:
                self._close_sockets()
        return self._exit

    def _report(self, seconds: float) -> bytes:
        self._control.settimeout(seconds)
        try:
            return self._control.recv(256)
        except OSError:
            return b""

    def _receive(self, connection: socket.socket, watchdog: Watchdog) -> Any:
        (length,) = wire.LENGTH.unpack(self._read(connection, wire.LENGTH.size, watchdog))
        return unpack(self._read(connection, length, watchdog))

    def _read(self, connection: socket.socket, count: int, watchdog: Watchdog) -> bytearray:
        data = bytearray()
        while len(data) < count:
            self._readable([connection], watchdog)
            try:
                chunk = connection.recv(min(count - len(data), 1 << 20))
            except OSError:
                chunk = b""
            if not chunk:
                raise ChildEnded
            data += chunk
        return data

    def _readable(self, sockets: Sequence[socket.socket], watchdog: Watchdog) -> socket.socket:
        with selectors.PollSelector() as selector:
            for each in (*sockets, self._control):
                selector.register(each, selectors.EVENT_READ)
            ready: list[Any] = []
            while not ready:
                ready = [key.fileobj for key, _ in selector.select(watchdog())]
        for each in sockets:
            if each in ready:
                return each
        raise ChildEnded

    def _close_sockets(self) -> None:
        for each in (self._listener, self._control, *self._connections):
            each.close()
        self._folder.cleanup()


def _oom_kills() -> int:
    """Since the machine started, for its own limit or a container's. Only Linux counts them."""
    with suppress(OSError):
        return sum(map(int, re.findall(r"oom_kill (\d+)", Path("/proc/vmstat").read_text())))
    return 0


def command_line(target: Target, arguments: list[str]) -> list[str]:
    command = [*target.launcher, target.python or sys.executable, *arguments]
    if not target.sdk:
        return command
    lines = [
        f"source {shlex.quote(str(script))} || {{ echo 'the enable script failed'; exit 126; }}"
        for script in enable_scripts(target)
    ]
    if name := target.backend.enabled_variable:
        refusal = f"another SDK is enabled already, so this one cannot be: {name}=${name}"
        lines.insert(0, f'[ -z "${name}" ] || {{ echo "{refusal}"; exit 126; }}')
    # A script may change folder.
    lines = ["_harness_folder=$PWD", *lines, 'cd "$_harness_folder"', f"exec {shlex.join(command)}"]
    return ["bash", "-c", "\n".join(lines)]


def environment(target: Target, extra: Mapping[str, str]) -> dict[str, str]:
    inherited = target.backend.before_enabling(os.environ) if target.sdk else os.environ
    # The order of a set can reach the IR.
    variables = {"PYTHONHASHSEED": "0", **inherited, COMPILER_VARIABLE: target.compiler}
    variables["PYTHONUNBUFFERED"] = "1"  # A crash must not take the end of the log with it.
    if target.threads:
        variables["OMP_NUM_THREADS"] = variables["MKL_NUM_THREADS"] = str(target.threads)
    return {**variables, **target.env, **extra}
