"""What a capture holds besides its ops. Asking for a part that it lacks is an error."""

from __future__ import annotations

from operator import attrgetter
from typing import Any, Callable, Dict, Iterator, Tuple

from harness.errors import QueryError
from harness.ir import Program, Tensor
from harness.ir.criteria import check_choice
from harness.ir.dtypes import plain_dtype
from harness.ir.events import Event, EventKind
from harness.ir.levels import level_of, require
from harness.ir.model import OpGraph, Part
from harness.ir.printing import form
from harness.query.answers import Found


def setting_of(program: Program, name: str, default: Any) -> Any:
    """`default` is `...` where none was given."""
    require(program, Part.SETTINGS)
    words = program.dialect.vocabulary
    known = {**words.defaults, **program.settings}
    check_choice("setting", name, {*known, *words.settings})
    if name not in known and default is ...:
        raise QueryError(
            f"{name} was left at its default, which a capture does not hold. "
            f"Say what to answer then: setting({name!r}, default=...)."
        )
    return known.get(name, default)


class Levels(Dict[str, Any]):
    """A program's lower levels, by name."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def __missing__(self, name: str) -> Any:
        return level_of(self._program, name)


class Events(Tuple[Event, ...]):
    """What happened during a compile. Where that was not captured, it cannot be taken as none."""

    _program: OpGraph

    def __new__(cls, program: OpGraph) -> Events:
        events = super().__new__(cls, () if Part.EVENTS in program.missing else program.events)
        events._program = program
        return events

    def of(self, *kinds: str) -> tuple[Event, ...]:
        """Those of the given kinds. Raises QueryError if one is misspelt, or was not captured."""
        if not kinds:
            raise QueryError("of() needs a kind of event.")
        for kind in kinds:
            check_choice("kind of event", kind, [each.value for each in EventKind])
            require(self._program, kind)
        return tuple(event for event in self if event.kind in kinds)

    def __iter__(self) -> Iterator[Event]:
        require(self._program, Part.EVENTS)
        return super().__iter__()

    def __len__(self) -> int:
        require(self._program, Part.EVENTS)
        return super().__len__()

    def __eq__(self, other: object) -> bool:
        return tuple(iter(self)) == other


class Weights(Found[Tensor]):
    _NOUNS = ("trained weight", "trained weights")

    def _fields(self) -> dict[str, Callable[[Tensor], Any]]:
        return {
            **{name: attrgetter(name) for name in ("name", "shape", "elements", "bytes")},
            "dtype": lambda tensor: plain_dtype(tensor.dtype),
        }

    def _describe(self, tensor: Tensor) -> tuple[str, str]:
        return form(tensor), tensor.name
