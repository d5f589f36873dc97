"""PopART's attributes, for a diff: generated ids, restated shapes and harmless changes."""

from __future__ import annotations

import re
from typing import Iterator, Sequence

from harness.ir.dialect import AttributeRole, Change, Harmless, Resource, SharedId
from harness.ir.model import Op

# A graph's name, and what follows from its body.
_IGNORED = frozenset({"callee", "aliases", "modifies"})
_GENERATED = {
    "bufferid": Resource.REMOTE_BUFFER,
    "remoteBufferId": Resource.REMOTE_BUFFER,
    "randomReferenceId": Resource.RANDOM_SEED,
    "hostStreamTensorId": Resource.HOST_STREAM,
}
_ID_IN_DESCRIPTOR = re.compile(
    r"(remoteBufferId)=(\d+)|(hostStreamTensorId)=(?!, vGraphId=)(.+?)(?=, vGraphId=)", re.DOTALL
)
_SHAPES = re.compile(
    r"starts?|ends?|pads|depth|N|(?!group_size$)(\w*_)?(shape|sizes?)|stop"
    r"|__(batchsize|inputShape|kernelShape|num(In|Out)ChannelsPerGroup)\[\d+\]"
    r"|baseStrides|creator(SpatialK|Strides)"
)
_TUNING = ("__available_memory", "available_memory_proportion", "schedulePriority", "tileSet")
_ROLES = {
    **dict.fromkeys(("axes", "axis", "dim", "dims"), AttributeRole.AXES),
    **dict.fromkeys(_TUNING, AttributeRole.TUNING),
    "dtype": AttributeRole.DTYPE,
    "recomputetype": AttributeRole.RECOMPUTATION,
    "stashSize": AttributeRole.STASH_DEPTH,
}
_GROUPING = ("__collectiveCommGroup", "__collectiveReplicaGrouping")


def normalise(name: str, text: str) -> tuple[str | None, list[SharedId]]:
    """The value with `*` for each generated id, and those ids."""
    shared: list[SharedId] = []

    def hide(match: re.Match[str]) -> str:
        key, value = filter(None, match.groups())
        shared.append(SharedId(_GENERATED[key], text.count("direction=", 0, match.start()), value))
        return f"{key}=*"

    if name in _IGNORED:
        return None, []
    if name in _GENERATED:
        return "*", [SharedId(_GENERATED[name], 0, text)]
    if name == "exchangeDescriptors":
        return _ID_IN_DESCRIPTOR.sub(hide, text), shared
    return "*" if name == "matmulSerialSlice" else text, []


def role(name: str) -> AttributeRole | None:
    return AttributeRole.SHAPE if _SHAPES.fullmatch(name) else _ROLES.get(name)


def harmless(changes: Sequence[Change], op: Op) -> Iterator[Harmless]:
    for change in changes:
        name, *values = change
        if name == "recomputetype" and set(values) == {"Checkpoint", "Undefined"}:
            yield Harmless((change,), symmetric=True)
        if name == "group_size" and set(values) == {None, "1"} and "Gather" in op.type:
            yield Harmless((change,))
    # A Slice writes `_starts` where its in-place variant writes `starts`.
    swapped = tuple(c for c in changes if (f"_{c[0]}", c[2], c[1]) in changes and None in c)
    if swapped:
        partners = [(f"_{name}", new, old) for name, old, new in swapped]
        yield Harmless((*swapped, *partners), symmetric=True)
    renamed = tuple(c for c in changes if c[0] in _GROUPING and None in c)
    if len(renamed) == 2 and (renamed[0][1] is None) != (renamed[1][1] is None):
        group, grouping = (re.findall(r"\d+", one or other or "") for _, one, other in renamed)
        if _is_same_grouping(list(map(int, group)), list(map(int, grouping))):
            yield Harmless(renamed)


def _is_same_grouping(group: list[int], grouping: list[int]) -> bool:
    """A `CommGroup` is [type, size]; a `ReplicaGrouping` is [replicas, stride, size]."""
    if len(group) != 2 or len(grouping) != 3:
        return False
    replicas, stride, size = grouping
    every, consecutive, orthogonal, none = range(4)
    return {
        every: size == replicas,
        consecutive: stride == 1 and size == group[1],
        orthogonal: stride == group[1] and stride * size == replicas,
        none: size == 1,
    }.get(group[0], False)
