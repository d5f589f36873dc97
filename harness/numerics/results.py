"""What every numerical comparison returns."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Mapping

from harness.text import printable

SHOWN_FAILURES = 12


@dataclass(frozen=True)
class Element:
    index: tuple[int, ...]
    expected: complex
    actual: complex


@dataclass(frozen=True)
class TensorResult:
    """The verdict on one tensor. With no partner of its shape and dtype, it has no error."""

    name: str
    passed: bool
    note: str = ""
    #: In the same unit, and taken where the error uses most of the tolerance.
    error: float | None = None
    tolerance: float | None = None
    worst: Element | None = None
    #: How many elements are outside the element-wise tolerance.
    off: int = 0
    elements: int = 0
    #: Options that would have let it pass, each a whole alternative.
    would_pass: tuple[Mapping[str, float], ...] = field(default=(), hash=False)

    @property
    def headroom(self) -> float | None:
        """The share of the tolerance left unused: 1 when exact, below 0 when it is exceeded."""
        if self.error is None or self.tolerance is None:
            return None
        if self.error == 0:
            return 1.0
        if self.tolerance == 0 or not math.isfinite(self.error):
            return -math.inf
        return 1 - self.error / self.tolerance

    def __str__(self) -> str:
        note = self.note or f"error {self.error:.3g}, tolerance {self.tolerance:.3g}"
        return printable(f"{self.name}: {note}")


@dataclass(frozen=True, repr=False)
class Comparison:
    """True when it passed, so `assert compare_tensors(a, b)` is a whole check."""

    results: tuple[TensorResult, ...]
    #: What was left out by name, and other facts that belong to no one tensor.
    notes: tuple[str, ...] = ()

    @property
    def failures(self) -> tuple[TensorResult, ...]:
        return tuple(result for result in self.results if not result.passed)

    @property
    def passed(self) -> bool:
        return bool(self.results) and not self.failures

    @property
    def headroom(self) -> float | None:
        """That of the tensor closest to its limit, or furthest past it."""
        return min((r.headroom for r in self.results if r.headroom is not None), default=None)

    @property
    def summary(self) -> str:
        if not self.results:
            return "nothing was compared"
        if not self.passed:
            return f"{len(self.failures):,} of {len(self.results):,} failed; {self.failures[0]}"
        passed = f"{len(self.results):,} of {len(self.results):,} passed"
        if self.headroom is None:
            return passed
        return f"{passed}, with {math.floor(self.headroom * 1000) / 10:g}% headroom"

    def to_json(self) -> dict[str, Any]:
        """JSON has no NaN or infinity, so those are text."""
        tensors = [{**asdict(result), "headroom": result.headroom} for result in self.results]
        whole = {"passed": self.passed, "headroom": self.headroom, "notes": self.notes}
        return _plain({"format": 1, **whole, "tensors": tensors})

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        failures = self.failures
        lines = [str(failure) for failure in failures[:SHOWN_FAILURES]]
        if len(failures) > SHOWN_FAILURES:
            lines.append(f"and {len(failures) - SHOWN_FAILURES:,} more")
        heading = f"{len(failures):,} of {len(self.results):,} failed" if failures else self.summary
        return "\n  ".join([heading, *lines, *map(printable, self.notes)])

    def __repr__(self) -> str:
        return f"<{self.summary}>"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    return value
