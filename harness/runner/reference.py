"""Two fixed workloads whose times show whether the machine itself has changed speed.

A busy machine slows a tight loop far less than it slows a framework's many small calls, and a step
is a mixture of the two. They run in the harness's own process, so no SDK can change them. Editing
either makes every stored timing baseline meaningless: raise `VERSION`, which is part of their key.
"""

from __future__ import annotations

import copy
import platform
import pprint
import re
import statistics
import sys
import textwrap
from functools import lru_cache
from typing import Any, Callable

from harness.child.timing import seconds_of
from harness.collector import collector_paused

VERSION = 1
LONGEST_SECONDS = 1.0


def time_reference(beside: float, *, less_waiting: bool = False) -> tuple[float, float]:
    """The mean seconds of one piece of each workload: the loops, then the calls.

    Together they run for as long as the work that they stand `beside`, up to a limit. A short
    piece would slip between the disturbances that the work had to sit through.
    """

    def mean_seconds(work: Callable[[], None]) -> float:
        work()  # The caches are full of what was just timed.
        pieces, elapsed = 0, 0.0
        while not pieces or elapsed < min(beside, LONGEST_SECONDS) / 2:
            pieces, elapsed = pieces + 1, elapsed + seconds_of(work, less_waiting=less_waiting)
        return elapsed / pieces

    # Coverage, a debugger or a large heap in this process would pass for a slower machine.
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        with collector_paused():
            return mean_seconds(_loops), mean_seconds(_calls)
    finally:
        sys.settrace(tracer)


def software() -> str:
    """What else the reference's time depends on."""
    import numpy as np

    return f"Python {platform.python_version()}, numpy {np.__version__}"


def is_comparable(stored_software: str) -> bool:
    """Whether that differs from this `software` by no more than patch releases."""
    then, now = (re.findall(r"(\d+\.\d+)\S*", each) for each in (stored_software, software()))
    return then == now


def _loops() -> None:
    """Interpret, multiply and copy."""
    import numpy as np

    matrix, product, source, copied = _buffers()
    total = 0
    for number in range(5000):
        total += number * number
    for _ in range(100):
        np.matmul(matrix, matrix, out=product)
    for _ in range(4):
        np.copyto(copied, source)


def _calls() -> None:
    """Much code, each part run once, as when a framework dispatches its ops."""
    import numpy as np

    text = "some text " * 9
    nested = {"a": [1, 2.5, "x", (3, 4)], "b": {"c": list(range(9)), "d": text}}
    pprint.pformat(copy.deepcopy(nested), width=30)
    statistics.variance([1.0, 2.0, 4.0])
    textwrap.fill(text, 20)
    small: Any = np.linspace(1, 2, 64, dtype=np.float32).reshape(8, 8)
    for function in (np.median, np.var, np.unique, np.tanh, np.stack):
        function(small)
    np.isclose(np.clip(small, 1, 2), np.einsum("ij,jk", small, small))
    np.pad(small, 1)


@lru_cache(maxsize=None)
def _buffers() -> tuple[Any, ...]:
    # The matrix is too small for BLAS to use threads. Addresses are aligned to pages, or the
    # allocator's luck would make one process faster than the next.
    matrix, product = (_aligned(48 * 48).reshape(48, 48) for _ in range(2))
    return matrix, product, _aligned(1 << 19), _aligned(1 << 19)


def _aligned(count: int) -> Any:
    import numpy as np

    spare = np.ones(count + 1024, np.float32)
    return spare[-spare.ctypes.data % 4096 // 4 :][:count]
