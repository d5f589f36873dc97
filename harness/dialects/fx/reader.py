"""The text that the PyTorch adapter writes, to ops. docs/formats.md has the format."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any, Dict, List, Tuple

import msgspec

from harness.dialects.fx import records
from harness.errors import HarnessError
from harness.ir.events import Event, EventKind
from harness.ir.model import OpGraph, Part

FORMAT = 2
KERNELS = "kernels"

_EVENTS_OF = {"recompiles": EventKind.RECOMPILE, "eager": EventKind.EAGER}
_NOT_IN_FORMAT_1 = dict.fromkeys((*Part, KERNELS), "an older ir-harness made this capture")


class _Header(msgspec.Struct):
    ir_harness_torch: int


class _Capture(msgspec.Struct):
    graph_breaks: int
    graphs: List[records.Graph]
    settings: Dict[str, Any] = {}
    events: Tuple[Event, ...] = ()
    modules: Dict[str, str] = {}
    missing: Dict[str, str] = {}
    levels: Dict[str, msgspec.Raw] = {}


def read(text: bytes) -> OpGraph:
    version = records.decode(text, _Header).ir_harness_torch
    if version > FORMAT:
        raise HarnessError(
            f"this PyTorch IR is in format {version}, but this ir-harness reads up to "
            f"{FORMAT}. Upgrade ir-harness."
        )
    capture = records.decode(text, _Capture)
    missing = {_EVENTS_OF.get(part, part): why for part, why in capture.missing.items()}
    settings = {name: records.frozen(value) for name, value in sorted(capture.settings.items())}
    return OpGraph(
        records.ops_of(capture.graphs),
        scheduled=True,
        graph_breaks=capture.graph_breaks,
        settings=MappingProxyType(settings),
        chosen_settings=frozenset(settings),
        events=capture.events,
        modules=MappingProxyType(capture.modules),
        missing=MappingProxyType(missing if version > 1 else _NOT_IN_FORMAT_1),
        level_texts={name: bytes(level) for name, level in capture.levels.items()},
    )
