"""Op signatures: all that counts about one op, without names and generated ids."""

from __future__ import annotations

import math
from typing import Any, Hashable, Mapping, NamedTuple, Tuple

import msgspec
from msgspec.structs import astuple

from harness.ir.dialect import Dialect, SharedId
from harness.ir.model import Cadence, Op, Tensor
from harness.ir.traits import Traits

#: Values are text, since Python holds 1, 1.0 and True equal, and NaN unequal to itself.
Attributes = Tuple[Tuple[str, str], ...]

_SOURCE = Traits("")
_NO_ATTRIBUTES = 0


class Output(NamedTuple):
    shape: tuple[int, ...] | None
    dtype: str | None
    role: str
    saved: bool


_NOWHERE = None, None, None, None, False, None


class Signature(msgspec.Struct, frozen=True, eq=False):
    """Interned: two ops, in either program, agree on all of this when they hold the same object."""

    type: str
    attributes: Attributes
    ipu: int | None
    stage: int | None
    phase: int | None
    cadence: Cadence | None
    recomputed: bool
    backward: bool | None
    output_indices: tuple[int, ...]
    values: tuple[Output, ...]
    traits: Traits
    #: `attributes` without those that the dialect holds to be incidental.
    significant: Attributes
    #: Three numbers for the matcher. `exact` stands for all of the above, `likeness` leaves out
    #: what only minor findings change, and `kind` is what two ops must share to be paired.
    exact: int
    likeness: int
    kind: int

    @property
    def route(self) -> tuple[str, ...]:
        """For a copy, the IPUs that it comes from and the one that it goes to."""
        attributes = dict(self.attributes)
        return tuple(attributes.get(name, "?").strip("[]") for name in self.traits.route or ())

    def differs(self, other: Signature) -> bool:
        """In more than a shape that one side does not show, for want of a reader."""
        if astuple(self)[:9] != astuple(other)[:9]:
            return True
        values = zip(self.values, other.values)
        return any(was != now and None not in (was.shape, now.shape) for was, now in values)


class SignatureTable:
    """Makes the signatures of two programs, so that equal ones are one object."""

    def __init__(self) -> None:
        self._signatures: dict[tuple[Any, ...], Signature] = {}
        self._numbers: dict[Hashable, int] = {}
        self._attributes: list[tuple[Attributes, Attributes]] = [((), ())]
        # Ops share their mappings. Each is kept alive, so that its id stays its own.
        self._by_identity: dict[int, tuple[int, tuple[SharedId, ...]]] = {}
        self._alive: list[Mapping[str, Any]] = []
        self._by_content: dict[Attributes, int] = {(): _NO_ATTRIBUTES}

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def attributes(
        self, dialect: Dialect, written: Mapping[str, Any]
    ) -> tuple[int, tuple[SharedId, ...]]:
        """A number for the attributes that count, and the generated ids among the rest."""
        known = self._by_identity.get(id(written))
        if known is None:
            attributes, shared = _normalised(dialect, written)
            number = self._by_content.setdefault(attributes, len(self._attributes))
            if number == len(self._attributes):
                incidental = dialect.incidental_attributes
                significant = tuple(item for item in attributes if item[0] not in incidental)
                self._attributes.append((attributes, significant))
            known = self._by_identity[id(written)] = (number, shared)
            self._alive.append(written)
        return known

    def of_op(
        self, op: Op, attributes: int, indices: tuple[int, ...], outputs: tuple[Tensor, ...]
    ) -> Signature:
        placement = op.ipu, op.stage, op.phase, op.cadence, op.recomputed, op.backward
        key = [op.type, attributes, placement, indices]
        for tensor in outputs:
            key.append((tensor.shape, tensor.dtype, tensor.role, tensor.saved))
        return self._signatures.get(tuple(key)) or self._add(tuple(key), op.traits)

    def of_source(self, tensor: Tensor) -> Signature:
        value = tensor.shape, tensor.dtype, tensor.role, tensor.saved
        key = "", _NO_ATTRIBUTES, _NOWHERE, (0,), value
        return self._signatures.get(key) or self._add(key, _SOURCE)

    def _add(self, key: tuple[Any, ...], traits: Traits) -> Signature:
        op_type, number, placement, indices, *values = key
        ipu, stage, phase, cadence, recomputed, backward = placement
        attributes, significant = self._attributes[number]
        sizes = [(math.prod(shape or ()), dtype) for shape, dtype, _, _ in values]
        signature = self._signatures[key] = Signature(
            op_type,
            attributes,
            *(ipu, stage, phase, cadence, recomputed, backward),
            indices,
            tuple(Output(*value) for value in values),
            traits,
            significant,
            exact=len(self._signatures),
            likeness=self.number((traits.base_type, significant, placement, *sizes)),
            kind=self.number(traits.base_type),
        )
        return signature


def _normalised(
    dialect: Dialect, written: Mapping[str, Any]
) -> tuple[Attributes, tuple[SharedId, ...]]:
    kept = []
    shared: list[SharedId] = []
    for name, value in sorted(written.items()):
        text, ids = dialect.normalise(name, as_text(value))
        shared += ids
        if text is not None:
            kept.append((name, text))
    return tuple(kept), tuple(shared)


def as_text(value: Any) -> str:
    """An attribute's value, as it is compared and shown."""
    return value if isinstance(value, str) else _spelt(value)


def _spelt(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{' '.join(map(_spelt, value))}]"
    return str(value).lower() if isinstance(value, bool) else repr(value)
