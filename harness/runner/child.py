"""A live child: requests go in, and values or a named failure come out."""

from __future__ import annotations

import errno
import math
import os
import re
import signal
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

import psutil

from harness.child.adapter import BLOCKED_VARIABLE, FailureKind
from harness.child.failures import PACKAGE
from harness.enums import StrEnum
from harness.runner.failures import CaptureFailed, DeviceUnavailable
from harness.runner.forks import ForkServers
from harness.runner.leases import Leases
from harness.runner.process import ChildEnded, Exit, ProcessTree
from harness.runner.progress import Ticker
from harness.runner.targets import Target
from harness.settings import Settings
from harness.store.arrays import pack
from harness.store.records import Case
from harness.text import printable, size


class Activity(StrEnum):
    """What a child is doing. The values follow "while" in messages."""

    STARTING = "starting Python"
    LOADING = "loading the compiler"
    BUILDING = "building the model"
    COMPILING = "compiling"
    TIMING = "timing"
    RUNNING = "running"


#: By request. Any other is running.
_ACTIVITIES = {
    "origin": Activity.LOADING,
    "build": Activity.BUILDING,
    **dict.fromkeys(("structure", "compile", "tile_memory"), Activity.COMPILING),
    **dict.fromkeys(("time", "time_loader"), Activity.TIMING),
}
#: No model has been touched yet, so a failure is the machine's.
_STARTING = (Activity.STARTING, Activity.LOADING)
_STARTING_SECONDS = 300.0
#: Requests that never touch a device. A full compile does: both libraries attach for it.
_ON_HOST = {
    *("origin", "build", "structure", "detach", "stages", "places", "watch"),
    *("weights", "buffers", "load_weights", "load_state"),
}
#: Time for a child past its limit to write its stack to the log.
_STACK_DUMP_SECONDS = 0.5
#: Time for a child whose socket was closed to run its exit handlers.
_EXIT_SECONDS = 10.0
#: A scheduler or a person sends these; a compile never causes them.
_SENT_BY_OTHERS = (signal.SIGINT, signal.SIGTERM)
#: Less than importing a framework takes, so a process of this size did not use up the memory.
_SMALL_BYTES = 256 << 20
_HEADLINES = {
    FailureKind.MODEL: "raised an error",
    FailureKind.COMPILE: "failed in the compiler",
    FailureKind.OUT_OF_MEMORY: "does not fit in the device's memory",
    FailureKind.MACHINE: "was stopped by a fault of the machine",
    FailureKind.UNUSABLE: "cannot load the compiler",
    FailureKind.BUSY: "found the device busy",
    FailureKind.RECOVERABLE: "met a recoverable device error",
}
_TAIL_LINES = 15
_LONGEST_MESSAGE = 12_000


class Child:
    """Use it in a `with` block. A request that fails ends it."""

    def __init__(
        self,
        target: Target,
        label: str,
        log: Path,
        *,
        settings: Settings,
        leases: Leases,
        progress: Callable[[str], None],
        ipus: int = 1,
        env: Mapping[str, str] | None = None,
        blocked: Mapping[str, str] | None = None,
        forks: ForkServers | None = None,
    ) -> None:
        """`blocked` has the packages that it must not import, each with how it failed to load.

        With `forks` it may be a fork, and then its first request must be `build`.
        """
        self.target, self.log, self._blocked = target, log, blocked or {}
        self._env = {BLOCKED_VARIABLE: " ".join(self._blocked), **(env or {})}
        self._launched, self._forks = target.launching(ipus), forks
        self._label = f"{label} on {target.name}"
        self._settings, self._leases, self._progress = settings, leases, progress
        self._ipus = (
            ipus * max(target.replicas, target.instances) if target.device_kind.leased else 0
        )
        self._attached = self._timed_out = False
        #: By `time.monotonic()`. No request may go on past it.
        self.deadline = math.inf
        self._logged = log.stat().st_size if log.exists() else 0
        self._start(forks)

    def _start(self, forks: ForkServers | None) -> None:
        how = self._launched, self._settings.root, self.log, self._env
        with self._leases.share():
            fork = forks and forks.fork(*how, min(self._settings.timeout, _STARTING_SECONDS))
            self._process = fork or ProcessTree(*how)
            self._forked, self._closed = bool(fork), False
            with self._watch(Activity.STARTING) as watchdog:
                self._process.connect(watchdog)

    def __enter__(self) -> Child:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._closed = True
        self._process.end(0 if kind else _EXIT_SECONDS)

    @property
    def device(self) -> dict[str, Any]:
        target = self.target
        return {
            "kind": target.device,
            "architecture": target.architecture,
            "threads": target.threads,
        }

    def build(self, case: Case, seed: int = 0) -> None:
        """Call the case's function. If that fails in a fork, try again in a fresh interpreter.

        The model may need to set a variable, or import something, before the compiler is imported.
        """
        arguments = {"function": case.function, "parameters": case.parameters, "seed": seed}
        try:
            return self.request("build", device=self.device, **arguments)
        except CaptureFailed as failure:
            models_fault = failure.kind in (FailureKind.MODEL, FailureKind.COMPILE)
            if not (self._forked and models_fault) or self._timed_out:
                raise
        os.truncate(self.log, self._logged)
        self._start(None)
        self.build(case, seed)

    def request(self, name: str, /, **arguments: Any) -> Any:
        """The first instance's answer. `harness.child.requests` lists what can be asked."""
        return self.request_all(name, **arguments)[0]

    def request_all(self, name: str, /, **arguments: Any) -> list[Any]:
        """Each instance's answer, by rank. They work at the same time."""
        if name in _ON_HOST:
            with self._leases.share():
                return self._ask(name, arguments)
        with self.on_device():
            return self._ask(name, arguments)

    @contextmanager
    def on_device(self) -> Iterator[None]:
        """Lease the IPUs across several requests. Otherwise each one leases, then detaches."""
        outermost = not self._leases.has_devices
        with self._leases.share(self._ipus):
            self._attached = bool(self._ipus)
            yield
            if outermost:
                self.release()

    def release(self) -> None:
        """Detach from the device, if it may be attached. Call it before the lease ends."""
        if self._attached and not self._closed:
            self._attached = False
            self._ask("detach", {})

    def _ask(self, name: str, arguments: dict[str, Any]) -> list[Any]:
        if self._closed:
            raise CaptureFailed(
                FailureKind.MACHINE, f"{self._label}: its process has already ended"
            )
        activity = _ACTIVITIES.get(name, Activity.RUNNING)
        message = pack([name, arguments, self._limit(activity)])
        with self._watch(activity) as watchdog:
            answers = self._process.exchange(message, watchdog)
            if "failure" in answers[0]:
                raise self._reported(**answers[0]["failure"])
        if self._forks and answers[0]["has_model"]:
            self._forks.compilers.add(self.target.compiler)
        return [answer["value"] for answer in answers]

    def _limit(self, activity: Activity) -> float:
        """The seconds that it may take. Starting has its own limit, as an SDK imports slowly."""
        limit = _STARTING_SECONDS if activity in _STARTING else self._settings.timeout
        return min(limit, max(self.deadline - time.monotonic(), _STACK_DUMP_SECONDS))

    @contextmanager
    def _watch(self, activity: Activity) -> Iterator[Callable[[], float]]:
        """Report progress and keep the time limit. Whatever goes wrong, no process is left."""
        ticker = Ticker(self._progress, f"{self._label}: {activity}", self._last_line)
        limit = self._limit(activity)

        def watchdog() -> float:
            left = limit + _STACK_DUMP_SECONDS - ticker.elapsed
            if left <= 0:
                self._timed_out = True
                self._process.end()
                what = f"passed the time limit of {limit:g} s while {activity}, and was stopped"
                raise self._died(what, activity, machines_fault=False)
            return min(left, ticker.tick())

        try:
            yield watchdog
        except ChildEnded:
            self._closed = True
            ending = self._process.end(_EXIT_SECONDS)
            what, machines_fault = describe_exit(ending, activity)
            raise self._died(what, activity, machines_fault=machines_fault) from None
        except BaseException:
            self._closed = True
            self._process.end()
            raise

    def _reported(self, kind: str, cause: str, text: str) -> CaptureFailed:
        """The failure that the child described."""
        kind = FailureKind(kind)
        if kind is FailureKind.UNSUPPORTED:
            return CaptureFailed(kind, f"{self._label}: {printable(text)}", printable(cause))
        if kind in (FailureKind.BUSY, FailureKind.RECOVERABLE):
            details = self._details(_HEADLINES[kind], cause, text)
            return DeviceUnavailable(FailureKind.MACHINE, *details)
        if kind is FailureKind.UNUSABLE:
            for package, why in self._blocked.items():
                cause, text = f"{package} fails to load", f"{text}\nWith {package}, {why}"
            return CaptureFailed(FailureKind.MACHINE, *self._details(_HEADLINES[kind], cause, text))
        return CaptureFailed(kind, *self._details(_HEADLINES[kind], cause, text))

    def _died(self, what: str, activity: Activity, *, machines_fault: bool) -> CaptureFailed:
        """The failure of a child that gave no answer."""
        tail = "\n".join(self._tail()[-_TAIL_LINES:])
        machines_fault |= activity in _STARTING or os.strerror(errno.ENOSPC) in tail
        kind = FailureKind.MACHINE if machines_fault else FailureKind.COMPILE
        cause = self._last_line() if activity in _STARTING else ""
        return CaptureFailed(kind, *self._details(what, cause, tail))

    def _details(self, headline: str, cause: str, text: str) -> tuple[str, str, str]:
        """A failure's message, summary and log."""
        if len(text) > _LONGEST_MESSAGE:
            half = _LONGEST_MESSAGE // 2
            text = f"{text[:half]}\n[the rest is in the log]\n{text[-half:]}"
        body = [printable(line.expandtabs()) for line in text.splitlines()]
        summary = printable(f"{headline}: {cause[:300]}" if cause else headline)
        return "\n".join([f"{self._label} {headline}.", *body]), summary, str(self.log)

    def _tail(self) -> list[str]:
        try:
            with self.log.open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 8192))
                text = file.read().decode(errors="replace")
        except OSError:
            return []
        lines = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text).splitlines()
        ours = f'  File "{PACKAGE}'
        return [line[:300] for line in lines if line.strip() and not line.startswith(ours)]

    def _last_line(self) -> str:
        return printable("".join(self._tail()[-1:]))[:100]


def describe_exit(ending: Exit, activity: Activity) -> tuple[str, bool]:
    """What ended a process, and whether that is the machine's fault and not the compile's."""
    peak, machines_fault = ending.peak_bytes, False
    if ending.status >= 0:
        what = f"exited with status {ending.status}"
    elif -ending.status in _SENT_BY_OTHERS:
        what = f"was stopped from outside ({signal.strsignal(-ending.status)})"
        machines_fault = True
    elif -ending.status != signal.SIGKILL:
        what = f"crashed ({signal.strsignal(-ending.status)})"
    elif ending.memory_ran_out and peak < _SMALL_BYTES:
        what = f"was killed when the host ran out of memory, of which it had only {size(peak)},"
        machines_fault = True
    # Daemons and schedulers also kill for memory, and the kernel does not count those.
    elif ending.memory_ran_out or peak > psutil.virtual_memory().total / 2:
        what = f"was killed, most likely for want of host memory (it had reached {size(peak)}),"
    else:
        reached = f", at a peak of {size(peak)}" if peak else ""
        what, machines_fault = f"was killed from outside (SIGKILL{reached})", True
    what += f" while {activity}"
    if ending.log_errno:
        return f"{what}; its log could not be written ({os.strerror(ending.log_errno)})", True
    return what, machines_fault
