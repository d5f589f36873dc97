"""The timed loops. Each answers with the seconds of every step and the samples in all of them.

The collector is paused: a full collection takes as long as the framework is large, whatever the
step does.
"""

from __future__ import annotations

import os
from contextlib import contextmanager
from itertools import islice
from time import perf_counter
from typing import Any, Iterable, Iterator, Mapping

from harness.collector import collector_paused


def time_steps(
    adapter: Any, *, warm_up: int, steps: int, core: int | None = None
) -> dict[str, Any]:
    """The warm-up also takes the cost of attaching again, and refills the processor's caches."""
    each_step = adapter.timed_inputs()
    seconds = []
    with on_core(core), collector_paused():
        for inputs in islice(each_step, warm_up):
            adapter.step(inputs)
        for inputs in islice(each_step, steps):
            start = perf_counter()
            adapter.step(inputs)
            seconds.append(perf_counter() - start)
    return {
        "seconds": seconds,
        "samples": steps * adapter.samples_per_step(),
        "recompiles": adapter.recompiles(),
        "peak_bytes": adapter.peak_bytes(),
    }


def time_loader(loader: Iterable[Any], *, warm_up: int, steps: int) -> dict[str, Any]:
    """Each round starts a new pass, or it would time batches that were fetched during the pause."""
    batches = _passes(loader)
    for _ in islice(batches, warm_up):
        pass
    seconds, samples = [], 0
    with collector_paused():
        for _ in range(steps):
            start = perf_counter()
            batch = next(batches)
            seconds.append(perf_counter() - start)
            samples += _rows(batch)
    return {"seconds": seconds, "samples": samples}


def _passes(loader: Iterable[Any]) -> Iterator[Any]:
    while True:
        empty = True
        for batch in loader:
            empty = False
            yield batch
        if empty:
            raise ValueError(
                "The loader gave no batch. Return something that can be iterated over again and "
                "again, such as a DataLoader, and not a generator that runs out."
            )


def _rows(batch: Any) -> int:
    """The leading dimension of a batch's first array; without arrays, the number of its items."""
    arrays = _arrays(batch)
    first = next(arrays, None)
    if first is not None:
        return int(first.shape[0])
    if isinstance(batch, (list, tuple)):
        return len(batch)
    raise TypeError(f"Cannot count the samples in a batch of type {type(batch).__name__}")


def _arrays(value: Any) -> Iterator[Any]:
    if len(getattr(value, "shape", ())):
        yield value
    elif isinstance(value, (Mapping, list, tuple)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _arrays(item)


@contextmanager
def on_core(core: int | None) -> Iterator[None]:
    """Keep this thread on one core, if it may run there."""
    allowed = set() if core is None else os.sched_getaffinity(0)
    if core not in allowed:
        yield
        return
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
