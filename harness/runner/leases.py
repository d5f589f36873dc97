"""Sharing one machine among workers, and among runs.

Any work in a child holds the machine's lock shared, and timed work holds it alone. Each IPU of
the budget is one more lock, taken only under the first, so no two waiters can block each other.
"""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Callable, Iterator

from harness.child.adapter import FailureKind
from harness.errors import HarnessError
from harness.runner.failures import CaptureFailed
from harness.runner.progress import Ticker
from harness.settings import Settings
from harness.store.locks import POLL_SECONDS, Lock, locked, try_lock
from harness.text import plural

FOLDER_VARIABLE = "IR_HARNESS_LOCKS"
BUDGET_VARIABLE = "IR_HARNESS_IPUS"


def ipu_budget(settings: Settings) -> int | None:
    """How many IPUs this machine lets runs use, if anyone has said."""
    given = os.environ.get(BUDGET_VARIABLE) or settings.ipus
    if given is None:
        return None
    if not str(given).strip().isdecimal():
        raise HarnessError(f"{BUDGET_VARIABLE} or `ipus` must be a number of IPUs, not {given!r}")
    return int(given)


class Leases:
    def __init__(self, budget: int | None, progress: Callable[[str], None]) -> None:
        """With no budget, one child at a time has all the IPUs."""
        # Not under TMPDIR, which schedulers set for each job.
        self.folder = Path(os.environ.get(FOLDER_VARIABLE) or "/tmp/ir-harness-locks")
        self.budget = budget
        self._progress = progress
        self._on_machine = False
        #: True inside a lease of IPUs or of the whole machine, where a child may stay attached.
        self.has_devices = False

    @contextmanager
    def share(self, ipus: int = 0) -> Iterator[None]:
        """Work beside others, with that many IPUs. Inside another lease, that one serves."""
        count = self._slots(ipus)
        with ExitStack() as stack:
            self._enter(stack, shared=True)
            if count and not self.has_devices:
                waiting = Ticker(self._progress, f"waiting for {plural(ipus, 'IPU')}")
                while (slots := self._try_slots(count)) is None:
                    waiting.tick()
                    time.sleep(POLL_SECONDS)
                for slot in slots:
                    stack.callback(slot.close)
                self._set_until_exit(stack, "has_devices")
            yield

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._enter(stack, shared=False)
            self._set_until_exit(stack, "has_devices")
            yield

    def _enter(self, stack: ExitStack, *, shared: bool) -> None:
        if self._on_machine:
            return
        with suppress(FileExistsError):
            self.folder.mkdir(parents=True)
            self.folder.chmod(0o1777)
        what = "timed work to finish" if shared else "the machine to be idle"
        waiting = Ticker(self._progress, f"waiting for {what}").tick
        # Timed work that is waiting holds the queue, so a stream of compiles cannot starve it.
        with locked(self.folder / "queue", waiting):
            stack.enter_context(locked(self.folder / "machine", waiting, shared=shared))
        self._set_until_exit(stack, "_on_machine")

    def _set_until_exit(self, stack: ExitStack, flag: str) -> None:
        stack.callback(setattr, self, flag, getattr(self, flag))
        setattr(self, flag, True)

    def _slots(self, ipus: int) -> int:
        if not ipus or self.budget is None:
            return min(ipus, 1)
        needed = 1 << (ipus - 1).bit_length()  # Devices come in powers of two.
        if needed > self.budget:
            raise CaptureFailed(
                FailureKind.UNSUPPORTED,
                f"this needs {plural(needed, 'IPU')}, and the machine's budget is {self.budget}",
            )
        return needed

    def _try_slots(self, count: int) -> list[Lock] | None:
        """All or none: a waiter holds no IPU that another could be using."""
        slots: list[Lock] = []
        with locked(self.folder / "choosing"):
            for index in range(self.budget or 1):
                if len(slots) < count and (slot := try_lock(self.folder / f"ipu-{index}")):
                    slots.append(slot)
            if len(slots) < count:
                for slot in slots:
                    slot.close()
                return None
        return slots
