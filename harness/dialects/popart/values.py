"""PopART's strings as values."""

from __future__ import annotations

import re
from functools import lru_cache
from types import MappingProxyType
from typing import Any, Mapping, NamedTuple

from harness.errors import HarnessError
from harness.ir.limits import MAX_NESTING, MAX_RANK, check_limit, check_shape
from harness.ir.model import Cadence

_INTEGER = re.compile(r"-?[0-9]{1,30}")
_FLOAT = re.compile(r"-?([0-9]+\.[0-9]*|[0-9]+(\.[0-9]*)?e[-+]?[0-9]+|inf)")
_LIST = re.compile(r"\[[^\[\]]*\]")
_WORDS = {"true": True, "false": False}
# These hold names, which stay text even when they look like numbers.
_NAMES = {"callee", "hostStreamTensorId"}
# The cadence says these. Any other, such as that of loading weights, stays an attribute.
_USUAL_CONTEXTS = ("Normal", "Subgraph", "AccumulateOuterFragment")


class Annotations(NamedTuple):
    """An op's attributes, with those that become fields of `Op` taken out."""

    attributes: Mapping[str, Any]
    ipu: int | None
    stage: int | None
    phase: int | None
    recomputed: bool
    cadence: Cadence


def annotate(written: Mapping[str, Any]) -> Annotations:
    values = {key: str(v) if key in _NAMES else value_of(v) for key, v in written.items()}
    values.pop("scope", None)
    ipu, stage, phase = (
        _number(key, values.pop(key, "none"))
        for key in ("__ipu_number", "__pipeline_stage", "__execution_phase")
    )
    recomputed = values.pop("recompute", "") == "YES" or values.get("recomputetype") == "Recomputed"
    context = values.get("__execution_context")
    if context in _USUAL_CONTEXTS:
        del values["__execution_context"]
    attributes = MappingProxyType(dict(sorted(values.items())))
    cadence = Cadence.UPDATE if context == "AccumulateOuterFragment" else Cadence.MICRO_BATCH
    return Annotations(attributes, ipu, stage, phase, recomputed, cadence)


def value_of(written: Any, depth: int = 0) -> Any:
    """Numbers, booleans and flat lists. "nan" stays text, so that it equals itself."""
    if isinstance(written, (list, dict)):
        check_limit(depth, MAX_NESTING, "levels of nesting in an attribute")
        items = written if isinstance(written, list) else map(list, written.items())
        return tuple(value_of(item, depth + 1) for item in items)
    return _parsed(written) if isinstance(written, str) else written


@lru_cache(maxsize=1024)
def _parsed(written: str) -> Any:
    if _INTEGER.fullmatch(written):
        return int(written)
    if _FLOAT.fullmatch(written):
        return float(written)
    if _LIST.fullmatch(written):
        return tuple(map(value_of, written[1:-1].split()))
    return _WORDS.get(written, written)


@lru_cache(maxsize=4096)
def shape_of(written: str) -> tuple[int, ...]:
    sizes = written[1:-1].split(None, MAX_RANK + 1)[: MAX_RANK + 1]
    if not (_LIST.fullmatch(written) and all(_INTEGER.fullmatch(size[:30]) for size in sizes)):
        raise HarnessError(f"{written!r} is not a shape, such as '[1 128 32]'")
    # Any size that this shortens is over the limit still.
    shape = tuple(int(size[:30]) for size in sizes)
    check_shape(shape)
    return shape


@lru_cache(maxsize=4096)
def indices_of(*written: str | int) -> tuple[int, ...]:
    indices = tuple(map(value_of, written))
    if not all(isinstance(index, int) for index in indices) or len(set(indices)) < len(indices):
        raise HarnessError(f"an op's operand numbers, {list(written)}, are not distinct integers")
    return indices


def _number(key: str, value: Any) -> int | None:
    if value in ("none", None):
        return None
    if not isinstance(value, int):
        raise HarnessError(f"{key} is {value!r}, where a number or 'none' belongs")
    return value
