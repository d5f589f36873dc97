"""Saying that something long is still going."""

from __future__ import annotations

import time
from typing import Callable

FIRST_SECONDS = 10.0
#: Well within the silence after which CI services give a job up.
LONGEST_GAP_SECONDS = 120.0


class Ticker:
    """Reports after 10 s, then at gaps that grow, so that an hour's compile stays readable."""

    def __init__(
        self, report: Callable[[str], None], activity: str, detail: Callable[[], str] = str
    ) -> None:
        self._report, self._activity, self._detail = report, activity, detail
        self._start = time.monotonic()
        self._next = FIRST_SECONDS

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def tick(self) -> float:
        """Report if it is time. Returns the seconds until the next report."""
        elapsed = self.elapsed
        if elapsed >= self._next:
            self._next = elapsed + min(elapsed, LONGEST_GAP_SECONDS)
            self._report(f"{self._activity} ({elapsed:.0f} s) {self._detail()}".rstrip())
        return self._next - elapsed
