"""The timed loops. Each answers with the seconds of every step and the samples in all of them.

The collector is paused: a full collection takes as long as the framework is large, whatever the
step does.
"""

from __future__ import annotations

import os
from contextlib import contextmanager, suppress
from functools import partial
from glob import glob
from itertools import islice
from pathlib import Path
from time import perf_counter, thread_time
from typing import Any, Callable, Iterable, Iterator, Mapping

from harness.collector import collector_paused


def time_steps(
    adapter: Any, *, warm_up: int, steps: int, core: int | None = None
) -> dict[str, Any]:
    """The warm-up also takes the cost of attaching again, and refills the processor's caches."""
    each_step = adapter.timed_inputs()
    seconds, waiting = [], _Waiting()
    with on_core(core), collector_paused():
        for inputs in islice(each_step, warm_up):
            adapter.step(inputs)
        for inputs in islice(each_step, steps):
            seconds.append(seconds_of(partial(adapter.step, inputs), less_waiting=core is not None))
    return {
        "seconds": seconds,
        "waiting": waiting.share() if core is None else None,
        "samples": steps * adapter.samples_per_step(),
        "recompiles": adapter.recompiles(),
        "peak_bytes": adapter.peak_bytes(),
    }


def seconds_of(work: Callable[[], object], *, less_waiting: bool) -> float:
    """With `less_waiting`, the time for which other processes had this thread's core is left out.

    Unlike processor time, that still counts a sleep, a lock or a read from disk.
    """
    busy, waited = (thread_time(), _waited()) if less_waiting else (0.0, 0.0)
    start = perf_counter()
    work()
    seconds = perf_counter() - start
    if not less_waiting:
        return seconds
    # A wait may have fallen just outside the two readings of the clock.
    return min(seconds, max(seconds - (_waited() - waited), thread_time() - busy))


def _waited(thread: str = "/proc/thread-self") -> float:
    """The seconds for which a thread has been ready to run, without a core. Linux counts them."""
    try:
        with open(f"{thread}/schedstat", "rb", buffering=0) as file:
            return int(file.read(100).split()[1]) / 1e9
    except OSError:
        return 0.0


def _waits(process: str = "self") -> dict[str, float]:
    """`_waited` for each thread of a process and of its descendants, such as a loader's workers."""
    found = {}
    for thread in glob(f"/proc/{process}/task/*"):
        found[thread] = _waited(thread)
        with suppress(OSError):
            for child in Path(thread, "children").read_text().split():
                found.update(_waits(child))
    return found


class _Waiting:
    def __init__(self) -> None:
        self._before, self._start = _waits(), perf_counter()

    def share(self) -> float:
        """How long all threads together have waited for a core since, for each second."""
        elapsed = perf_counter() - self._start
        waits = (total - self._before.get(thread, 0.0) for thread, total in _waits().items())
        return sum(max(each, 0.0) for each in waits) / elapsed if elapsed else 0.0


def time_loader(loader: Iterable[Any], *, warm_up: int, steps: int) -> dict[str, Any]:
    """Each round starts a new pass, or it would time batches that were fetched during the pause."""
    batches, waiting = _passes(loader), _Waiting()
    for _ in islice(batches, warm_up):
        pass
    seconds, samples = [], 0
    with collector_paused():
        for _ in range(steps):
            start = perf_counter()
            batch = next(batches)
            seconds.append(perf_counter() - start)
            samples += _rows(batch)
    return {"seconds": seconds, "waiting": waiting.share(), "samples": samples}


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
