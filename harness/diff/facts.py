"""What counts about one op, with names and generated ids left out."""

from __future__ import annotations

import math
import re
from typing import Any, Hashable, Mapping, Optional, Tuple

import msgspec
from msgspec.structs import astuple

from harness.ir.families import base_type
from harness.ir.model import EMPTY, Op, Tensor

#: Values are text, since Python holds 1, 1.0 and True equal, and NaN unequal to itself.
Attributes = Tuple[Tuple[str, str], ...]
#: An output's shape, dtype, role, and whether it is saved for the backward pass.
Value = Tuple[Optional[Tuple[int, ...]], Optional[str], str, bool]
#: Which ids, this op's use of them, and one id. Only which ops share an id has meaning.
SharedId = Tuple[str, Hashable, Hashable]

SOURCE = ""

# A graph's name, and what follows from its body.
_IGNORED = frozenset({"callee", "aliases", "modifies"})
_OFTEN_MINOR = frozenset({"recomputetype", "schedulePriority"})
_GENERATED = {
    "bufferid": "remote buffer",
    "remoteBufferId": "remote buffer",
    "randomReferenceId": "random seed",
    "hostStreamTensorId": "host stream",
}
_ID_IN_DESCRIPTOR = re.compile(
    r"(remoteBufferId)=(\d+)|(hostStreamTensorId)=(?!, vGraphId=)(.+?)(?=, vGraphId=)", re.DOTALL
)


class Facts(msgspec.Struct, frozen=True, eq=False):
    """Interned: two ops, in either program, agree on all of this when they hold the same object."""

    type: str
    attributes: Attributes
    ipu: int | None
    stage: int | None
    phase: int | None
    cadence: str
    recomputed: bool
    backward: bool | None
    output_indices: tuple[int, ...]
    values: tuple[Value, ...]
    #: Three numbers for the matcher. `exact` stands for all of the above, `likeness` leaves out
    #: what only minor findings change, and `kind` is what two ops must share to be paired.
    exact: int
    likeness: int
    kind: int

    def differs(self, other: Facts) -> bool:
        """In more than a shape that one side does not show, for want of a reader."""
        if astuple(self)[:9] != astuple(other)[:9]:
            return True
        values = zip(self.values, other.values)
        return any(was != now and None not in (was[0], now[0]) for was, now in values)


class Catalogue:
    """The facts of two programs."""

    def __init__(self) -> None:
        self._facts: dict[tuple[Any, ...], Facts] = {}
        self._numbers: dict[Hashable, int] = {}
        self._attributes: list[Attributes] = []
        # Ops share their mappings. Each is kept alive, so that its id stays its own.
        self._by_identity: dict[int, tuple[int, tuple[SharedId, ...]]] = {}
        self._alive: list[Mapping[str, Any]] = []
        self._by_content: dict[Attributes, int] = {}

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def attributes(self, written: Mapping[str, Any]) -> tuple[int, tuple[SharedId, ...]]:
        """A number for the attributes that count, and the generated ids among the rest."""
        known = self._by_identity.get(id(written))
        if known is None:
            attributes, shared = _without_noise(written)
            number = self._by_content.setdefault(attributes, len(self._attributes))
            if number == len(self._attributes):
                self._attributes.append(attributes)
            known = self._by_identity[id(written)] = (number, shared)
            self._alive.append(written)
        return known

    def of_op(
        self, op: Op, attributes: int, indices: tuple[int, ...], outputs: tuple[Tensor, ...]
    ) -> Facts:
        values = tuple([(t.shape, t.dtype, t.role, t.saved) for t in outputs])
        key = (
            op.type,
            attributes,
            op.ipu,
            op.stage,
            op.phase,
            op.cadence,
            op.recomputed,
            op.backward,
            indices,
            values,
        )
        return self._facts.get(key) or self._add(key)

    def of_source(self, tensor: Tensor) -> Facts:
        value = (tensor.shape, tensor.dtype, tensor.role, tensor.saved)
        key = (SOURCE, self.attributes(EMPTY)[0], None, None, None, "", False, None, (0,), (value,))
        return self._facts.get(key) or self._add(key)

    def _add(self, key: tuple[Any, ...]) -> Facts:
        op_type, number, ipu, stage, phase, cadence, recomputed, backward, indices, values = key
        attributes = self._attributes[number]
        kind = base_type(op_type)
        likeness = (
            kind,
            significant(attributes),
            (ipu, stage, phase, cadence, recomputed, backward),
            tuple((math.prod(shape or ()), dtype) for shape, dtype, _, _ in values),
        )
        facts = self._facts[key] = Facts(
            op_type,
            attributes,
            ipu,
            stage,
            phase,
            cadence,
            recomputed,
            backward,
            indices,
            values,
            exact=len(self._facts),
            likeness=self.number(likeness),
            kind=self.number(kind),
        )
        return facts


def overload(op_type: str) -> str:
    """`Tensor` in `aten.add.Tensor`. PopART has none."""
    return ".".join(op_type.split(".")[2:])


def significant(attributes: Attributes) -> Attributes:
    return tuple(item for item in attributes if item[0] not in _OFTEN_MINOR)


def _without_noise(written: Mapping[str, Any]) -> tuple[Attributes, tuple[SharedId, ...]]:
    kept = []
    shared: list[SharedId] = []

    def hide(match: re.Match[str]) -> str:
        name, value = filter(None, match.groups())
        shared.append((_GENERATED[name], match.string.count("direction=", 0, match.start()), value))
        return f"{name}=*"

    for name, value in sorted(written.items()):
        text = value if isinstance(value, str) else _spelt(value)
        if name in _IGNORED:
            continue
        if name in _GENERATED:
            shared.append((_GENERATED[name], 0, text))
            text = "*"
        elif name == "matmulSerialSlice":
            text = "*"
        elif name == "exchangeDescriptors":
            text = _ID_IN_DESCRIPTOR.sub(hide, text)
        kept.append((name, text))
    return tuple(kept), tuple(shared)


def _spelt(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{' '.join(map(_spelt, value))}]"
    return str(value).lower() if isinstance(value, bool) else repr(value)
