"""Checking that a pass over a data set gives every sample exactly once."""

from __future__ import annotations

from collections import Counter
from typing import Any, Hashable, Iterable

from harness.errors import HarnessError
from harness.numerics.results import Comparison, TensorResult
from harness.text import plural

SHOWN_IDS = 5


def compare_samples(
    expected: Iterable[Hashable],
    instances: Iterable[Iterable[Any]],
    *,
    batch_size: int,
    drop_last: bool = False,
) -> Comparison:
    """Check that one pass over a data set gave every sample exactly once.

    Args:
        expected: Every sample's id.
        instances: For each instance, its batches of ids.
        batch_size: Only an instance's last batch may be shorter.
        drop_last: None may be, all instances must take as many steps, and just the samples that
            cannot fill one more step may be missing.

    Returns:
        Results for repeated, missing and unknown samples, and one for each instance.

    Raises:
        HarnessError: The expected ids repeat, or `instances` is not nested so.

    Example:
        >>> compare_samples(range(4), [[[0, 1], [2, 2]]], batch_size=2)
        <2 of 4 failed; repeated samples: 1, expected 0: 2>
    """
    wanted = Counter(_ids(expected))
    if batch_size < 1:
        raise HarnessError(f"batch_size must be 1 or more, not {batch_size}")
    if any(count > 1 for count in wanted.values()):
        raise HarnessError(f"the expected ids are not unique: {wanted.most_common(1)[0][0]!r}")
    try:
        batches = [[_ids(batch) for batch in instance] for instance in instances]
        seen = Counter(id_ for instance in batches for batch in instance for id_ in batch)
    except TypeError:
        raise HarnessError("expected one list of batches for each instance, of ids") from None
    if not wanted or not seen:
        counts = f"expected {plural(len(wanted), 'sample')}, found {sum(seen.values()):,}"
        return Comparison((TensorResult("nothing was compared", False, counts),))

    steps, remainder = divmod(len(wanted), batch_size * len(batches))
    results = [
        _count("repeated samples", [id_ for id_, count in seen.items() if count > 1]),
        _count("missing samples", [x for x in wanted if x not in seen], remainder * drop_last),
        _count("unknown samples", [id_ for id_ in seen if id_ not in wanted]),
    ]
    for number, instance in enumerate(batches):
        sizes = list(map(len, instance))
        problem = _misshapen(sizes, batch_size, steps if drop_last else None)
        note = f"{plural(sum(sizes), 'sample')} in {plural(len(sizes), 'batch', 'batches')}"
        results.append(TensorResult(f"instance {number}", not problem, note + problem))
    return Comparison(tuple(results))


def _ids(values: Any) -> list[Hashable]:
    """Torch's scalars hash by identity, so that no two would ever count as the same sample."""
    if isinstance(values, (str, bytes)):
        raise TypeError("text is an id, not a collection of ids")
    if hasattr(values, "tolist"):
        return list(values.tolist())
    return [value.item() if hasattr(value, "item") else value for value in values]


def _count(name: str, ids: list[Hashable], expected: int = 0) -> TensorResult:
    note = f"{len(ids):,}"
    if len(ids) != expected:
        more = ", ..." if len(ids) > SHOWN_IDS else ""
        note += f", expected {expected:,}"
        note += f": {', '.join(map(repr, ids[:SHOWN_IDS]))}{more}" if ids else ""
    elif expected:
        note += ", the dropped remainder"
    return TensorResult(name, len(ids) == expected, note)


def _misshapen(sizes: list[int], batch_size: int, steps: int | None) -> str:
    if steps is not None and len(sizes) != steps:
        return f"; expected {plural(steps, 'batch', 'batches')}"
    if not sizes:
        return "; every instance must have a share"
    for index, size in enumerate(sizes):
        may_be_short = steps is None and index == len(sizes) - 1
        if size != batch_size and not (may_be_short and 0 < size < batch_size):
            return f"; batch {index} holds {size:,}, not {batch_size:,}"
    return ""
