"""What a health rule is: a check of one program, which needs no baseline."""

from __future__ import annotations

from typing import Any, Callable, Iterable, NamedTuple, Sequence

from harness.enums import StrEnum
from harness.ir.model import Op, Tensor


class RuleSeverity(StrEnum):
    #: No compiler should do this.
    ERROR = "error"
    #: It wastes work or memory.
    WARNING = "warning"


class Fault(NamedTuple):
    summary: str
    ops: Iterable[Op]
    #: The tensors whose producers or readers it rests on.
    tensors: Sequence[Tensor] = ()
    #: What a warning costs. The summary says in what way.
    bytes: int = 0


class HealthRule(NamedTuple):
    severity: RuleSeverity
    #: Takes a program.
    find: Callable[[Any], Iterable[Fault]]
