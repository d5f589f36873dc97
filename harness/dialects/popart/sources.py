"""Asking a PopTorch model or a PopART session for its IR, and what they say when they have none."""

from __future__ import annotations

import sys
from typing import Any

from harness.errors import HarnessError

CACHE_CURE = (
    "an executable cache hit gives no IR. Turn the cache off, with "
    "opts.enableExecutableCaching(None) or options.enableEngineCaching = False, and unset "
    "POPTORCH_CACHE_DIR, POPART_CACHE_DIR and POPXL_CACHE_DIR"
)
NON_ANSWERS = {
    "unavailable (Cached executable)": CACHE_CURE,
    "There is no executatable": CACHE_CURE,  # PopART's spelling
    "unavailable (No IPUs used)": "PopTorch has no IR, as the model leaves no op on an IPU",
    "No built executable": "PopTorch has no IR: the model is not compiled, or was destroyed",
}


def is_compiled_model(source: Any) -> bool:
    return hasattr(source, "_debugGetPopartIR") or hasattr(source, "_serializeIr")


def ask_sdk(compiled: Any) -> str:
    try:
        if hasattr(compiled, "_debugGetPopartIR"):
            return compiled._debugGetPopartIR()
        return compiled._serializeIr(sys.modules["popart"].IrSerializationFormat.JSON)
    except Exception as error:  # The SDKs' errors share no narrower class.
        refuse_non_answer(str(error).encode())
        raise HarnessError(f"the SDK gave no IR: {error}") from error


def refuse_non_answer(data: bytes) -> None:
    for answer, meaning in NON_ANSWERS.items():
        if answer.encode() in data:
            raise HarnessError(meaning)
