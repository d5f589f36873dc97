"""Runs one command, keeps its log, and sees that nothing it started outlives it or the harness.

Started by path: `python -I -S reaper.py CONTROL LOG COMMAND...`. It is a process of its own
because a harness that has been killed can clean up nothing. When the command exits, or the
harness closes the control socket, every descendant is killed. The reaper then writes
`STATUS PEAK_BYTES LOG_ERRNO` to that socket. A fork server's children get theirs by
`fork_under_reaper`.
"""

from __future__ import annotations

import os
import resource
import select
import signal
import sys
import time
from contextlib import suppress

#: A log keeps this much of its start, and between this much and twice it of its end.
KEPT_BYTES = 1 << 20
_PR_SET_CHILD_SUBREAPER = 36
#: A process stuck in a driver ignores SIGKILL; waiting longer would hang the run too.
_KILL_SECONDS = 5.0


class Log:
    """Always current on disk, never large, and never a reason for the command to block."""

    def __init__(self, descriptor: int) -> None:
        self.errno = 0
        self._descriptor = descriptor
        self._end = os.fstat(descriptor).st_size
        self._head_end = self._end + KEPT_BYTES
        self._received = 0

    def write(self, data: bytes) -> None:
        self._received += len(data)
        try:
            self._append(data)
            if self._end > self._head_end + 2 * KEPT_BYTES:
                self._drop_middle()
        except OSError as error:
            self.errno = error.errno or 0

    def _append(self, data: bytes) -> None:
        while data:
            written = os.pwrite(self._descriptor, data, self._end)
            self._end, data = self._end + written, data[written:]

    def _drop_middle(self) -> None:
        tail = os.pread(self._descriptor, KEPT_BYTES, self._end - KEPT_BYTES)
        self._end = self._head_end
        self._append(f"\n[{self._received - 2 * KEPT_BYTES:,} bytes left out]\n".encode() + tail)
        os.ftruncate(self._descriptor, self._end)


def fork_under_reaper(control: int, log: int) -> None:
    """Returns in a new process, whose output goes to the log. This one is its reaper."""
    harness = os.getppid()
    _adopt_orphans()
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    numbers = (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    output, writing = os.pipe()
    if pid := os.fork():
        try:
            _watch(pid, harness, control, signals, output, Log(log))
        finally:
            os.killpg(0, signal.SIGKILL)  # Without /proc, this is what ends the grandchildren.

    signal.set_wakeup_fd(-1)
    for number in numbers:
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.dup2(writing, 1)
    os.dup2(writing, 2)
    for descriptor in (signals, wake, output, writing):
        os.close(descriptor)
    # When memory runs out, the kernel should take the compile and not the harness.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")


def _watch(pid: int, harness: int, control: int, signals: int, output: int, log: Log) -> None:
    status = None
    # A fork of the harness may hold the socket open, so its parent is watched too.
    while status is None and os.getppid() == harness:
        ready = select.select([control, signals, output], [], [], 1.0)[0]
        if output in ready:
            log.write(os.read(output, 1 << 16))
        if control in ready:
            break
        if signals in ready:
            if set(os.read(signals, 1 << 12)) != {signal.SIGCHLD}:
                break
            status = reap().get(pid)

    _end_descendants(pid if status is None else None)
    deadline = time.monotonic() + 1
    while select.select([output], [], [], 0)[0] and time.monotonic() < deadline:
        log.write(os.read(output, 1 << 16))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    status = -signal.SIGTERM if status is None else status
    with suppress(OSError):
        os.write(control, f"{status} {peak} {log.errno}".encode())


def _adopt_orphans() -> None:
    """On Linux, keep hold of descendants that leave the process group, as launchers' do."""
    with suppress(ImportError, AttributeError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def reap() -> dict[int, int]:
    """The exit status of each child that has ended; negative for a signal."""
    ended = {}
    with suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = found
            ended[pid] = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    return ended


def _end_descendants(command: int | None) -> None:
    """Killing a child makes its children ours, so go round until there are none."""
    deadline = time.monotonic() + _KILL_SECONDS
    children = _children() or ([command] if command else [])
    while children and time.monotonic() < deadline:
        for pid in children:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)
        reap()
        children = _children()


def _children() -> list[int]:
    found, me = [], os.getpid()
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        if name.isdigit():
            with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == me:
                    found.append(int(name))
    return found


def main() -> None:
    control, log, *command = sys.argv[1:]
    for descriptor in (control, log):
        os.set_inheritable(int(descriptor), False)
    fork_under_reaper(int(control), int(log))
    try:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, os.fsencode(f"cannot run {command[0]}: {error.strerror}\n"))
    finally:
        os._exit(127)


if __name__ == "__main__":
    main()
