"""A live child: requests go in, and values or a named failure come out."""

from __future__ import annotations

import errno
import os
import re
import signal
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

from harness.child.failures import PACKAGE
from harness.runner.failures import CaptureFailed, DeviceUnavailable
from harness.runner.leases import Leases
from harness.runner.process import Ended, Exit, Process
from harness.runner.progress import Ticker
from harness.runner.targets import Target
from harness.settings import Settings
from harness.store.arrays import pack
from harness.store.records import Case
from harness.text import printable, size

_ACTIVITIES = {
    "origin": "loading the compiler",
    "build": "building the model",
    "structure": "compiling",
    "compile": "compiling",
    "time": "timing",
    "time_loader": "timing",
}
#: No model has been touched yet, so a failure is the machine's.
_STARTING = ("starting Python", _ACTIVITIES["origin"])
_STARTING_SECONDS = 300.0
#: Requests that never touch a device. A full compile does: both libraries attach for it.
_ON_HOST = {"origin", "build", "structure", "weights", "load_weights", "load_state", "detach"}
#: Time for a child past its limit to write its stack to the log.
_LAST_WORDS_SECONDS = 0.5
#: Time for a child that has been dismissed to run its exit handlers.
_LEAVING_SECONDS = 10.0
#: A scheduler or a person sends these; no compile earns them.
_SENT_BY_OTHERS = (signal.SIGINT, signal.SIGTERM)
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
    ) -> None:
        self.target, self.log = target, log
        self._label = f"{label} on {target.name}"
        self._settings, self._leases, self._progress = settings, leases, progress
        self._ipus = ipus if target.device == "hardware" else 0
        self._attached = self._closed = False
        with leases.share():
            self._process = Process(target, settings.root, log, env or {})
            with self._watch("starting Python") as patience:
                self._process.connect(patience)

    def __enter__(self) -> Child:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._closed = True
        self._process.end(0 if kind else _LEAVING_SECONDS)

    def close(self) -> None:
        self.__exit__(None)

    @property
    def device(self) -> dict[str, Any]:
        target = self.target
        return {
            "kind": target.device,
            "architecture": target.architecture,
            "threads": target.threads,
        }

    def build(self, case: Case, seed: int = 0) -> None:
        self.request(
            "build",
            function=case.function,
            parameters=case.parameters,
            device=self.device,
            seed=seed,
        )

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
        """Let go of the device, if it may be held: its lease is about to end."""
        if self._attached and not self._closed:
            self._attached = False
            self._ask("detach", {})

    def _ask(self, name: str, arguments: dict[str, Any]) -> list[Any]:
        if self._closed:
            raise CaptureFailed("machine", f"{self._label}: its process has already ended")
        activity = _ACTIVITIES.get(name, "running")
        message = pack([name, arguments, self._limit(activity)])
        with self._watch(activity) as patience:
            answers = self._process.exchange(message, patience)
            if "failure" in answers[0]:
                raise self._reported(**answers[0]["failure"])
        return [answer["value"] for answer in answers]

    def _limit(self, activity: str) -> float:
        """A tight limit on cases is no reason to give up on a slow import of the SDK."""
        return _STARTING_SECONDS if activity in _STARTING else self._settings.timeout

    @contextmanager
    def _watch(self, activity: str) -> Iterator[Callable[[], float]]:
        """Report progress and keep the time limit. Whatever goes wrong, no process is left."""
        ticker = Ticker(self._progress, f"{self._label}: {activity}", self._last_line)
        limit = self._limit(activity)

        def patience() -> float:
            left = limit + _LAST_WORDS_SECONDS - ticker.elapsed
            if left <= 0:
                self._process.end()
                what = f"passed the time limit of {limit:g} s while {activity}, and was stopped"
                raise self._died(what, activity)
            return min(left, ticker.tick())

        try:
            yield patience
        except Ended:
            self._closed = True
            ending = self._process.end(_LEAVING_SECONDS)
            raise self._died(f"{_cause(ending)} while {activity}", activity, ending) from None
        except BaseException:
            self._closed = True
            self._process.end()
            raise

    def _reported(self, kind: str, text: str) -> CaptureFailed:
        if kind == "unsupported":
            return CaptureFailed(kind, f"{self._label}: {printable(text)}")
        headline = {
            "model": "raised an error",
            "compile": "failed in the compiler",
            "out_of_memory": "does not fit in the device's memory",
            "unusable": "cannot load the compiler",
            "busy": "found the device busy",
            "recoverable": "met a recoverable device error",
        }.get(kind, "was stopped by a fault of the machine")
        if kind in ("busy", "recoverable"):
            return DeviceUnavailable("machine", self._message(headline, text))
        return CaptureFailed(kind.replace("unusable", "machine"), self._message(headline, text))

    def _died(self, what: str, activity: str, ending: Exit | None = None) -> CaptureFailed:
        tail = "\n".join(self._tail()[-_TAIL_LINES:])
        disk_full = os.strerror(errno.ENOSPC) in tail
        if ending and ending.log_errno:
            what += f"; its log could not be written ({os.strerror(ending.log_errno)})"
            disk_full = True
        from_outside = ending and -ending.status in _SENT_BY_OTHERS
        kind = "machine" if disk_full or from_outside or activity in _STARTING else "compile"
        return CaptureFailed(kind, self._message(what, tail))

    def _message(self, headline: str, text: str) -> str:
        if len(text) > _LONGEST_MESSAGE:
            half = _LONGEST_MESSAGE // 2
            text = f"{text[:half]}\n[the rest is in the log]\n{text[-half:]}"
        body = [printable(line.expandtabs()) for line in text.splitlines()]
        return "\n".join([f"{self._label} {headline}.", *body, f"Log: {self.log}"])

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


def _cause(ending: Exit) -> str:
    if ending.status >= 0:
        return f"exited with status {ending.status}"
    if ending.status == -signal.SIGKILL:
        peak = f" (it had reached {size(ending.peak_bytes)})" if ending.peak_bytes else ""
        return f"was killed, most likely for want of host memory{peak},"
    if -ending.status in _SENT_BY_OTHERS:
        return f"was stopped from outside ({signal.strsignal(-ending.status)})"
    return f"crashed ({signal.strsignal(-ending.status)})"
