"""Model functions that hang, crash or flood. It is copied into each test's project.

No compiler is imitated: a function that succeeds hands back recorded IR.
"""

import ctypes
import errno
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path


def note(event):
    """Tests read this file to learn what ran, in which process, and when."""
    with open("events.txt", "a") as file:
        file.write(f"{event} {os.getpid()} {time.time()}\n")


def recorded(tag=0, seconds=0):
    note(f"recorded{tag}")
    print("said while compiling")
    time.sleep(seconds)
    return Path("recorded.json").read_text()


def hang(unless=""):
    if unless and Path(unless).exists():
        return recorded("-after-hanging")
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    leave_descendants()
    print("about to hang")
    note("hang")
    ctypes.PyDLL(None).sleep(600)  # PyDLL keeps the GIL, as a compiler's bindings may.


def leave_descendants():
    """Each holds the log's pipe and the request socket. Two of them leave the process group."""
    subprocess.Popen(["sleep", "600"])
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    if not (middle := os.fork()):
        os.setsid()
        if not os.fork():
            time.sleep(600)
        os._exit(0)
    os.waitpid(middle, 0)  # Or a test could count the processes between the two forks.


def recorded_with_descendants():
    leave_descendants()
    return recorded()


def crash(descendants=False):
    note("crash")
    if descendants:
        leave_descendants()
    print("about to crash")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def killed():
    print("about to be killed")
    ballast = b"x" * (64 << 20)
    os.kill(os.getpid(), signal.SIGKILL)
    return ballast


def exits(status=3):
    os._exit(status)


def flood(forever=False):
    print("first words")
    for _ in range(1 << 30 if forever else 400):
        os.write(1, b"\xff\x1b[2J" + b"x" * 50_000)
        os.write(2, b"y" * 50_000)
    print("\nlast words")
    return Path("recorded.json").read_text()


def mistake():
    note("mistake")
    try:
        _layer({})
    except KeyError as error:
        raise ValueError("no \x1b[31mwidth") from error


def _layer(config):
    return config["width"]


def raises_as_sdk(message):
    """The SDK's exception classes are absent, so this has its words judged without them."""
    from harness.child import failures, poplar_adapter

    failures.failure_kind = poplar_adapter.kind_from_message
    raise RuntimeError(message)


def recoverable(times):
    """The adapters know this error by its class, which is absent here."""
    from harness.child import failures

    note("recoverable")
    if Path("events.txt").read_text().count("recoverable") <= times:
        failures.failure_kind = lambda _: "recoverable"
        raise RuntimeError("the device needs a reset")
    return recorded()


def needs(file):
    return Path(file).read_text()


def calls_exit():
    sys.exit(0)


def nothing():
    pass


def busy(times):
    note("busy")
    if Path("events.txt").read_text().count("busy") <= times:
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
    return recorded()


def fills_the_disk():
    with open("/dev/full", "w") as file:
        file.write("x")


def work(name, until="", seconds=0):
    note(f"{name}-start")
    time.sleep(seconds)
    while until and not Path(until).exists():
        time.sleep(0.01)
    note(f"{name}-end")


def echo(value):
    return value


def evaluate(expression):
    return eval(expression)
