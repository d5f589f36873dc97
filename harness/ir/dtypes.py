"""The names and sizes of dtypes, in any dialect's spelling."""

from __future__ import annotations

import re
from functools import lru_cache

from harness.errors import HarnessError
from harness.text import printable

_ALIASES = {"float": "float32", "double": "float64", "half": "float16"}


def plain_dtype(dtype: str | None) -> str:
    """One spelling for every dialect: `FLOAT` is `float32`."""
    lower = (dtype or "").lower()
    return _ALIASES.get(lower, lower)


@lru_cache(maxsize=None)
def item_size(dtype: str | None) -> int:
    """Bytes an element. 0 when unknown."""
    name = plain_dtype(dtype)
    bits = re.search(r"\d{1,3}", name)
    return max(int(bits[0]) // 8, 1) if bits else int(name == "bool")


@lru_cache(maxsize=None)
def checked_dtype(dtype: str | None) -> str | None:
    """Refuses one whose tensors would count as no bytes by mistake."""
    if dtype and not item_size(dtype) and dtype.lower() not in ("string", "undefined"):
        raise HarnessError(printable(f"{dtype!r} is not a dtype, such as 'FLOAT16' or 'int32'"))
    return dtype
