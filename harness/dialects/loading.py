"""`load`: any source of IR, to a Program."""

from __future__ import annotations

from typing import Any

from msgspec.structs import asdict

from harness.collector import collector_paused
from harness.dialects.registry import DIALECTS
from harness.dialects.sources import ir_text, label
from harness.errors import HarnessError
from harness.ir import Program
from harness.ir.dialect import Dialect
from harness.ir.linking import link


def load(source: Any, *, scheduled: bool = False) -> Program:
    """Read a path, text, bytes, a parsed dict, a compiled PopTorch model or a PopART session.

    Pass `scheduled` when the ops are known to be listed in schedule order.
    """
    if isinstance(source, Program):
        return source
    try:
        text = ir_text(source)
        with collector_paused():
            dialect = next(d for d in DIALECTS.values() if d.recognises(text.utf8))
            return _read(dialect, text.utf8, scheduled or text.scheduled)
    except HarnessError as error:
        raise HarnessError(f"{label(source)}: {error}") from error.__cause__


def _read(dialect: Dialect, text: bytes, scheduled: bool) -> Program:
    fields = asdict(dialect.read(text))
    fields["scheduled"] |= scheduled
    levels = {
        name: _read(DIALECTS[name], level, scheduled)
        for name, level in fields.pop("level_texts").items()
        if name in DIALECTS
    }
    return link(dialect, levels=levels, **fields)
