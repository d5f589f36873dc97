"""Waiting for pytest, and stopping it on a signal or at the run's time limit."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from typing import Callable, Iterator, Sequence

from harness.errors import HarnessError

#: Time for an interrupted pytest to tear its fixtures down.
GRACE_SECONDS = 20.0
_UNITS = {"h": 3600, "m": 60, "s": 1, "": 1}


def parse_duration(text: str) -> float:
    part = r"(\d+(?:\.\d+)?)([hms]|$)"
    spelt = text.replace(" ", "").lower()
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, spelt))
    if not (seconds and re.fullmatch(f"({part})+", spelt)):
        raise HarnessError(f"a time limit is written like 6h, 1h30m or 90s, not {text!r}")
    return seconds


@contextmanager
def noting_signals() -> Iterator[list[str]]:
    """Within this, a request to stop is added to the list, and interrupts nothing."""
    noted: list[str] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)

    def note(number: int, _: object) -> None:
        noted.append(f"the run was interrupted ({signal.Signals(number).name})")

    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in numbers if on_main_thread}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def supervise(
    command: Sequence[str], reasons: list[str], limit: float | None, stopping: Callable[[], None]
) -> int:
    """The command's status. One reason to stop interrupts it; a second, or a delay, kills it."""
    deadline = time.monotonic() + (limit or float("inf"))
    process = subprocess.Popen(command)
    while not (reasons or _ends(process)):
        if time.monotonic() > deadline:
            reasons.append(f"the run passed its time limit of {limit:g} s")
    if process.poll() is None:
        stopping()
        _signal_with_workers(process.pid, signal.SIGINT)
        deadline = time.monotonic() + GRACE_SECONDS
        _ends(process)  # A wrapper such as `timeout` sends one signal twice.
        heard = len(reasons)
        while not _ends(process):
            if len(reasons) > heard or time.monotonic() > deadline:
                _signal_with_workers(process.pid, signal.SIGKILL)
    return process.wait()


def _ends(process: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(0.1)
    return process.returncode is not None


def _signal_with_workers(pid: int, number: int) -> None:
    """The processes that end the compiles have groups of their own, and are left alone."""
    import psutil

    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=number == signal.SIGKILL)):
            with suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) == os.getpgrp():
                    process.send_signal(number)
