"""What happened during a compile, besides the graphs that it made."""

from __future__ import annotations

from typing import Dict

import msgspec

from harness.enums import StrEnum


class EventKind(StrEnum):
    GRAPH_BREAK = "graph_break"
    #: A module, or some of its ops, ran outside the compiler.
    EAGER = "eager"
    RECOMPILE = "recompile"
    CACHE_BYPASS = "cache_bypass"


class Event(msgspec.Struct, frozen=True):
    kind: EventKind
    #: The module, or "" for the whole model.
    scope: str = ""
    file: str = ""
    line: int = 0
    function: str = ""
    #: In the compiler's words, which change between its versions. For a recompile, the guard.
    reason: str = ""
    count: int = 1
    #: For a recompile, the first step at which it happened. 0 is within the first call.
    step: int = 0
    #: For an eager module: whether none of it was compiled, and the count of each op that ran.
    whole: bool = False
    ops: Dict[str, int] = {}
