"""A program with the look-up tables that queries share."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from operator import attrgetter
from typing import Any, Callable

from harness.errors import QueryError
from harness.ir import Op, Program
from harness.ir.dialect import Dialect


class IndexedProgram(Program, frozen=True, kw_only=True):
    _custom_ops: frozenset[str] = frozenset()
    _load_baseline: Callable[[], IndexedProgram | None] | None = None
    #: Of a lower level, the program that it belongs to.
    _first_level: IndexedProgram | None = None

    def _check_scheduled(self) -> None:
        if self.reordered:
            raise QueryError("This IR lists ops before their producers, so it is not a schedule.")
        if not self.scheduled:
            raise QueryError(
                "A file does not say whether it lists ops in schedule order. A session's IR does, "
                "and a compiler's dump may not. If this one does, load(..., scheduled=True)."
            )

    def _values_of(self, field: str) -> frozenset[Any]:
        if field not in self._values:
            self._values[field] = frozenset(map(attrgetter(field), self.ops))
        return self._values[field]

    @cached_property
    def _values(self) -> dict[str, frozenset[Any]]:
        return {}

    @cached_property
    def _by_type(self) -> dict[str, list[Op]]:
        groups = defaultdict(list)
        for op in self.ops:
            groups[op.type].append(op)
        return dict(groups)

    @cached_property
    def _variants(self) -> dict[str, list[str]]:
        variants = defaultdict(list)
        for name in self._by_type:
            for wider in names_of(self.dialect, name):
                variants[wider].append(name)
        return dict(variants)

    @cached_property
    def _type_names(self) -> frozenset[str]:
        names = self._custom_ops.union(self._by_type)
        return frozenset(wider for name in names for wider in names_of(self.dialect, name))

    @cached_property
    def _attribute_kinds(self) -> dict[str, dict[type, Any]]:
        """For each attribute, one example of each kind of value that it has."""
        kinds: dict[str, dict[type, Any]] = {}
        for attributes in {id(op.attributes): op.attributes for op in self.ops}.values():
            for name, value in attributes.items():
                kinds.setdefault(name, {}).setdefault(kind_of(value), value)
        return kinds

    @cached_property
    def _baseline(self) -> IndexedProgram | None:
        return self._load_baseline() if self._load_baseline else None


def names_of(dialect: Dialect, op_type: str) -> set[str]:
    """The words that select an op of this type."""
    traits = dialect.traits(op_type)
    return {op_type, traits.base_type, traits.kind or op_type}


def kind_of(value: Any) -> type:
    """Values of different kinds are never equal."""
    if isinstance(value, (int, float)):
        return float
    return tuple if isinstance(value, list) else type(value)
