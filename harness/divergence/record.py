"""What a search found, as it is kept with a failed check."""

from __future__ import annotations

from typing import List, Optional

import msgspec

from harness.child.watching import Stage
from harness.enums import StrEnum


class Diagnosis(StrEnum):
    #: One place adds more error than rounding explains.
    FAULT = "fault"
    #: One place makes the first NaN or infinity.
    NONFINITE = "nonfinite"
    #: No place adds more than rounding does.
    ROUNDING = "rounding"
    #: The search could not tell, and `not_searched` says why.
    UNKNOWN = "unknown"


class Direction(StrEnum):
    #: The weights or the inputs differ before anything is computed.
    START = "start"
    FORWARD = "forward"
    BACKWARD = "backward"
    UPDATE = "update"


class WatchedLayer(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One call of a module, in one direction. Errors are relative, in the L2 norm."""

    #: Its dotted path, which is "" for the model itself.
    module: str
    #: Counted from 0, for a module that a step calls more than once.
    call: int = 0
    #: Its class.
    kind: str = ""
    #: As "file:line".
    source: str = ""
    #: How many modules enclose it.
    depth: int = 0
    direction: Direction
    #: Of what it gives: its outputs, or backward the gradients of its inputs and weights.
    #: None where that was not read, or is not finite.
    error: Optional[float] = None
    #: Of what it was given.
    input_error: Optional[float] = None
    #: The most `error` that rounding explains here.
    limit: Optional[float] = None
    #: What it gives holds NaN or infinity.
    nonfinite: bool = False


class Divergence(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    cause: Diagnosis
    #: What was run against what, as "compiled against eager".
    sides: str = ""
    #: Where the difference begins. Its `source` is the very line, where that was found.
    culprit: Optional[WatchedLayer] = None
    #: The text of that line.
    code: str = ""
    #: The culprit's name in the expected model, if that is another.
    counterpart: str = ""
    #: Counted from 0, as in `Execution.outputs`.
    step: Optional[int] = None
    stage: Optional[Stage] = None
    #: The id and the summary of a finding of the diff that lies in the culprit.
    finding: str = ""
    finding_summary: str = ""
    #: The calls that were watched in that step, in the order in which they end: forward first.
    layers: List[WatchedLayer] = []
    #: Modules and lines whose being watched makes the difference vanish.
    vanishes: List[str] = []
    #: Sentences on what was left out, and why.
    not_searched: List[str] = []
    runs: int = 0
    seconds: float = 0.0
