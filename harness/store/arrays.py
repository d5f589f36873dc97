"""Nested values and arrays as a blob. NaN and bfloat16 are kept, and nothing is pickled."""

from __future__ import annotations

from typing import Any

from harness.child import wire
from harness.errors import CorruptFile, HarnessError


def pack(value: Any) -> bytes:
    try:
        return wire.pack(value)
    except TypeError as error:
        raise HarnessError(str(error)) from None


def unpack(data: bytes | bytearray) -> Any:
    """Arrays come back as numpy's, whoever's they were."""
    try:
        return wire.unpack(data)
    except ValueError as error:
        raise CorruptFile(str(error)) from None
