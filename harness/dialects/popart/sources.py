"""Where PopART's IR comes from: a model, a session or a log, and what they say without any."""

from __future__ import annotations

import json
import re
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
LOG_MARK = b"Popart IR: "
# PopART's own layout has a space before the colon. Then come our captures, and PopART's JSON as a
# library rewrites it, with an op's keys in either order.
_START = re.compile(
    rb'\{(?:(?P<own>"[^{\n]{0,4096}?" :\[(?:\{"type":"|\]))'
    rb'|\s*"ir_harness_[a-z]+"\s*:'
    rb'|\s*"[^"{]{0,4096}"\s*:\s*\[\s*\{\s*"(?:type|attributes)"\s*:)'
)
_SKIPPING = json.JSONDecoder(object_pairs_hook=len)
_OWN_END = re.compile(rb"(?:\}\}|\[)\]\}|\Z")


def find_in_text(text: bytes) -> dict[bytes, bool]:
    """Each different program, in order, and whether PopTorch logged it."""
    found: dict[bytes, bool] = {}
    # One character for each byte, so that positions agree.
    characters, position = text.decode("latin-1"), 0
    while start := _START.search(text, position):
        first = start.start()
        if start["own"]:
            position = next(_OWN_END.finditer(text, first)).end()
        else:
            try:
                position = _SKIPPING.raw_decode(characters, first)[1]
            except (ValueError, RecursionError):
                position = len(text)
        found.setdefault(text[first:position], text.endswith(LOG_MARK, 0, first))
    return found


def is_compiled_model(source: Any) -> bool:
    return hasattr(source, "_debugGetPopartIR") or hasattr(source, "_serializeIr")


def ask_sdk(compiled: Any) -> str:
    try:
        if hasattr(compiled, "_debugGetPopartIR"):
            ir = compiled._debugGetPopartIR()
        else:
            ir = compiled._serializeIr(sys.modules["popart"].IrSerializationFormat.JSON)
    except Exception as error:  # The SDKs' errors share no narrower class.
        refuse_non_answer(str(error).encode())
        raise HarnessError(f"the SDK gave no IR: {error}") from error
    packages = {kind.__module__.partition(".")[0] for kind in type(compiled).__mro__}
    if not ir.startswith("{") or packages.isdisjoint(["popart", "poptorch"]):
        return ir  # No IR, or a wrapper of the user's, which gives nothing else.
    from harness.child.popart_capture import document

    return document(compiled, ir)


def refuse_non_answer(data: bytes) -> None:
    for answer, meaning in NON_ANSWERS.items():
        if answer.encode() in data:
            raise HarnessError(meaning)
