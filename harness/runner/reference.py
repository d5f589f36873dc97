"""A fixed workload whose time shows whether the machine itself has changed speed.

It runs in the harness's own process, so no SDK can change it. Editing it makes every stored
timing baseline meaningless: raise `VERSION`, which is part of their key.
"""

from __future__ import annotations

import platform
from functools import lru_cache
from time import perf_counter
from typing import Any

VERSION = 1
#: Several of the scheduler's time slices.
LONGEST_SECONDS = 0.05


def time_reference(beside: float = LONGEST_SECONDS) -> float:
    """The mean seconds of one piece of what a host does: interpret, multiply and copy.

    It runs for as long as the work that it stands `beside`, up to a limit. A single short piece
    would slip between the turns of a competing process that the work had to wait for.
    """
    _work()  # The caches are full of the work that was just timed.
    start = perf_counter()
    pieces, elapsed = 0, 0.0
    while not pieces or elapsed < min(beside, LONGEST_SECONDS):
        _work()
        pieces, elapsed = pieces + 1, perf_counter() - start
    return elapsed / pieces


def software() -> str:
    """What else the reference's time depends on."""
    import numpy as np

    return f"Python {platform.python_version()}, numpy {np.__version__}"


def _work() -> None:
    import numpy as np

    matrix, product, source, copy = _buffers()
    total = 0
    for number in range(5000):
        total += number * number
    for _ in range(100):
        np.matmul(matrix, matrix, out=product)
    for _ in range(4):
        np.copyto(copy, source)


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
