"""`load`: any source of IR, to a Program."""

from __future__ import annotations

from typing import Any

from msgspec.structs import asdict

from harness.collector import collector_paused
from harness.dialects.registry import DIALECTS
from harness.dialects.sources import Text, embedded_ir, ir_text, label
from harness.errors import HarnessError, NotIr
from harness.ir import Program
from harness.ir.dialect import Dialect
from harness.ir.levels import trace_origins
from harness.ir.limits import MAX_VALUES, check_limit
from harness.ir.linking import link
from harness.text import clipped

_LONGEST_ERROR = 400


def load(source: Any, *, scheduled: bool = False) -> Program:
    """Read a path, text, bytes, a parsed dict, a compiled PopTorch model or a PopART session.

    Pass `scheduled` when the ops are known to be listed in schedule order.
    """
    if isinstance(source, Program):
        return source
    try:
        with collector_paused():
            return _read_text(ir_text(source), scheduled)
    except HarnessError as error:
        cause = clipped(str(error), _LONGEST_ERROR)
        raise HarnessError(f"{label(source)}: {cause}") from error.__cause__


def _read_text(text: Text, scheduled: bool) -> Program:
    check_limit(text.utf8.count(b","), MAX_VALUES, "values")
    dialect = next(dialect for dialect in DIALECTS.values() if dialect.recognises(text.utf8))
    try:
        return _read(dialect, text.utf8, scheduled or text.scheduled)
    except NotIr:
        embedded = embedded_ir(text)
        if embedded is None:
            raise
    return _read_text(embedded, scheduled)


def _read(dialect: Dialect, text: bytes, scheduled: bool) -> Program:
    fields = asdict(dialect.read(text))
    fields["scheduled"] |= scheduled
    levels = {
        name: _read(DIALECTS[name], level, scheduled)
        for name, level in fields.pop("level_texts").items()
        if name in DIALECTS
    }
    trace_origins(levels.values(), fields["ops"])
    return link(dialect, levels=levels, **fields)
