"""`load`: any source of IR, to a Program."""

from __future__ import annotations

import re
from typing import Any

from harness.collector import collector_paused
from harness.errors import HarnessError
from harness.ir.inlining import inline
from harness.ir.model import Program
from harness.ir.sources import ir_text, label
from harness.ir.written import decode_graphs

_TORCH_MARK = re.compile(rb'"ir_harness_torch"\s*:')


def load(source: Any, *, scheduled: bool = False) -> Program:
    """Read a path, text, bytes, a parsed dict, a compiled PopTorch model or a PopART session.

    Pass `scheduled` when the ops are known to be listed in schedule order.
    """
    if isinstance(source, Program):
        return source
    try:
        text = ir_text(source)
        with collector_paused():
            return _read(text.utf8, scheduled or text.scheduled)
    except HarnessError as error:
        raise HarnessError(f"{label(source)}: {error}") from error.__cause__


def _read(data: bytes, scheduled: bool) -> Program:
    try:
        graphs = decode_graphs(data)
    except HarnessError:
        if not _TORCH_MARK.search(data):
            raise
        from harness.ir.torch_reader import read

        return read(data.decode(errors="replace"))
    return inline(graphs, scheduled=scheduled)
