"""Limits on IR. Each is far above real IR, and two programs within them can be compared in 4 GB.

The 24-layer BERT has 3.4 MB of text, 6,400 ops, calls nested 3 deep, and no rank above 5.
"""

from __future__ import annotations

import math
from typing import Sequence

from harness.errors import HarnessError

#: Of the text, before and after gunzip, and again with calls inlined.
MAX_BYTES = 128 * 1024**2
#: With calls inlined, and each call counted as an op.
MAX_OPS = 150_000
MAX_OPERANDS = 500_000
#: Of calls and regions, and of lists in an attribute.
MAX_NESTING = 64
MAX_RANK = 64
MAX_ELEMENTS = 2**63
#: In the JSON. A list of many small items takes far more memory than text.
MAX_VALUES = 6_000_000


def check_limit(amount: int, limit: int, what: str) -> None:
    """`what` follows the limit in the error, as in "ops with calls inlined"."""
    if amount > limit:
        raise HarnessError(f"it is over the limit of {limit:,} {what}")


def check_shape(shape: Sequence[int]) -> None:
    check_limit(len(shape), MAX_RANK, "dimensions in a shape")
    check_limit(
        math.prod(max(abs(size), 1) for size in shape), MAX_ELEMENTS, "elements in a tensor"
    )
