"""Spelling checks. A misspelt word matches nothing, so a check for absence would always pass."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Collection, Iterable

from harness.errors import HarnessError
from harness.ir.families import base_type, family
from harness.text import printable, suggestion

if TYPE_CHECKING:
    from harness.query.program import QueryableProgram

_OTHER_COMPILER = {"poplar": "torch", "torch": "poplar"}
_MAX_LISTED = 12

# Words that people look for, and that would never be found.
_NOT_TYPES = {
    "Call": "Calls are inlined, so no op has the type 'Call'. Use calls().",
    "Checkpoint": "No op has the type 'Checkpoint'. Use checkpoints().",
}
_NOT_ATTRIBUTES = {
    "__ipu_number": "ipu=",
    "__pipeline_stage": "stage=",
    "__execution_phase": "phase=",
    "__execution_context": "cadence=",
    "recompute": "during='recomputed'",
    "recomputetype": "during='recomputed'",
    "scope": "scope=",
}


class QueryError(HarnessError):
    """A question that could only be answered by accident."""


def is_native_type(program: QueryableProgram, op_type: str) -> bool:
    """True for a type that the program could hold, False for a real one that it could not."""
    if not isinstance(op_type, str):
        raise QueryError(f"An op type is text, such as 'MatMul', not {op_type!r}.")
    if op_type in _NOT_TYPES and op_type not in program._custom_ops:
        raise QueryError(_NOT_TYPES[op_type])
    present = program._type_names
    known = _types(program.compiler)
    if op_type in present or op_type in known:
        return op_type in present or not is_decomposed(op_type)
    if op_type in _types(_OTHER_COMPILER[program.compiler]):
        return False
    raise QueryError(
        f"There is no op type {op_type!r}.{printable(suggestion(op_type, known | present))}"
        " If it is a custom op, declare it in `custom-ops` under [tool.ir-harness],"
        " or with load(..., custom_ops=[...])."
    )


def is_decomposed(op_type: str) -> bool:
    return base_type(op_type) in _words("torch", "decomposed")


def is_native_family(program: QueryableProgram, name: str) -> bool:
    return name in _families(program.compiler) or name in map(family, program._by_type)


def check_attribute(program: QueryableProgram, name: str, also: Iterable[str] = ()) -> None:
    if name in _NOT_ATTRIBUTES and program.compiler == "poplar":
        raise QueryError(
            f"The attribute {name!r} is wrong or unset inside a called graph."
            f" Select with {_NOT_ATTRIBUTES[name]}, which is right everywhere."
        )
    known = _words(program.compiler, "attributes") | program._attribute_kinds.keys()
    if name not in known and re.sub(r"\[\d+\]$", "", str(name)) not in known:
        hint = printable(suggestion(str(name), known | set(also)))
        raise QueryError(f"There is no attribute {name!r}.{hint}")


def check_choice(what: str, word: Any, choices: Collection[Any]) -> None:
    if word not in choices:
        hint = suggestion(word, map(str, choices)) if isinstance(word, str) else ""
        raise QueryError(f"There is no {what} {word!r}.{printable(hint) or _listing(choices)}")


def _listing(choices: Collection[Any]) -> str:
    if not choices:
        return " This program has none at all."
    ordered = sorted(choices, key=lambda choice: (choice is None, choice))
    more = ", ..." if len(ordered) > _MAX_LISTED else "."
    return f" Choose from {', '.join(map(repr, ordered[:_MAX_LISTED]))}{more}"


@lru_cache(maxsize=None)
def _types(compiler: str) -> frozenset[str]:
    exact = _words(compiler, "types")
    return exact | frozenset(map(base_type, exact))


@lru_cache(maxsize=None)
def _families(compiler: str) -> frozenset[str]:
    return frozenset(family(name) for name in _types(compiler) if not is_decomposed(name))


@lru_cache(maxsize=None)
def _words(compiler: str, kind: str) -> frozenset[str]:
    text = (Path(__file__).parent / "words" / f"{compiler}-{kind}.txt").read_text("utf-8")
    _heading, _, words = text.partition("\n")
    return frozenset(word.strip() for word in words.split(","))
