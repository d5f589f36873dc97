"""What holds for every op of one type, in terms that span compilers."""

from __future__ import annotations

from typing import FrozenSet, Optional, Tuple

import msgspec

from harness.enums import StrEnum

FAMILIES = frozenset(
    {
        *("matmul", "convolution", "attention", "norm", "softmax", "activation", "gather"),
        *("view", "slice", "cast", "copy", "stash", "restore"),
        *("collective", "exchange", "optimizer", "control", "other"),
    }
)
PRODUCTS = ("matmul", "convolution")


class Updates(StrEnum):
    """What an op's first operand is, when the op overwrites it in training."""

    WEIGHT = "weight"
    ACCUMULATOR = "accumulator"


class Seeding(StrEnum):
    """An op's part, where the seeds of all random ops are drawn at once."""

    DRAWS_ALL = "draws all"
    TAKES_ONE = "takes one"


class Traits(msgspec.Struct, frozen=True):
    #: The type without its in-place suffix or overload.
    base_type: str
    family: str = "other"
    #: Ops of one base type with different overloads compute different things.
    overload: str = ""
    #: A wider name that selects it too, such as "fallback".
    kind: str = ""
    #: It only names memory or results, and nothing runs.
    idle: bool = False
    commutative: bool = False
    #: It adds its operands, as is needed to join the parts of an op that was split.
    sums: bool = False
    #: A view that puts the elements in another order.
    permutes: bool = False
    #: It repeats its operand, so it is a view when the shape stays the same.
    broadcasts: bool = False
    #: Its result can have another dtype than its first operand.
    changes_dtype: bool = False
    #: The position of the operand whose memory its first output shares.
    aliases: Optional[int] = None
    all_reduces: bool = False
    #: It can read and write on several IPUs.
    spans_ipus: bool = False
    updates: Optional[Updates] = None
    seeding: Optional[Seeding] = None
    #: For a copy between IPUs, the attributes that hold its sources and its destination.
    route: Optional[Tuple[str, str]] = None
    #: Attributes that the printed form always shows, and those that it never does.
    always_printed: Tuple[str, ...] = ()
    never_printed: FrozenSet[str] = frozenset()


def by_type(**families: str) -> dict[str, str]:
    """From each family's op types, separated by spaces, to each op type's family."""
    return {name: family for family, names in families.items() for name in names.split()}
