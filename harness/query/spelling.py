"""Spelling checks. A misspelt word matches nothing, so a check for absence would always pass."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Iterable

from harness.dialects import DIALECTS
from harness.errors import QueryError
from harness.ir.dialect import Dialect
from harness.ir.model import Part
from harness.query.index import IndexedProgram, names_of
from harness.text import printable, suggestion


def is_native_type(program: IndexedProgram, op_type: str) -> bool:
    """True for a type that the program could hold, False for a real one that it could not."""
    if not isinstance(op_type, str):
        raise QueryError(f"An op type is text, not {op_type!r}.")
    for dialect in DIALECTS.values():
        error = dialect.vocabulary.not_types.get(op_type)
        if error and op_type not in program._custom_ops:
            raise QueryError(error)
    present = program._type_names
    known = _types(program.dialect)
    if op_type in present or op_type in known:
        return op_type in present or not is_decomposed(program.dialect, op_type)
    if any(op_type in _types(dialect) for dialect in DIALECTS.values()):
        return False
    raise QueryError(
        f"There is no op type {op_type!r}.{printable(suggestion(op_type, known | present))}"
        " If it is a custom op, declare it in `custom-ops` under [tool.ir-harness],"
        " or with load(..., custom_ops=[...])."
    )


def is_decomposed(dialect: Dialect, op_type: str) -> bool:
    return dialect.traits(op_type).base_type in dialect.vocabulary.decomposed


def is_native_family(program: IndexedProgram, name: str) -> bool:
    if name in program.dialect.vocabulary.families:
        return Part.LAYOUTS not in program.missing
    return name in _families(program.dialect) or name in program._values_of("family")


def check_attribute(program: IndexedProgram, name: str, also: Iterable[str] = ()) -> None:
    vocabulary = program.dialect.vocabulary
    if name in vocabulary.not_attributes:
        raise QueryError(vocabulary.not_attributes[name])
    known = vocabulary.attributes | program._attribute_kinds.keys()
    if name not in known and re.sub(r"\[\d+\]$", "", str(name)) not in known:
        hint = printable(suggestion(str(name), known | set(also)))
        raise QueryError(f"There is no attribute {name!r}.{hint}")


@lru_cache(maxsize=None)
def _types(dialect: Dialect) -> frozenset[str]:
    return frozenset(word for name in dialect.vocabulary.types for word in names_of(dialect, name))


@lru_cache(maxsize=None)
def _families(dialect: Dialect) -> frozenset[str]:
    whole = (name for name in _types(dialect) if not is_decomposed(dialect, name))
    return frozenset(dialect.traits(name).family for name in whole)
