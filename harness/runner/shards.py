"""Dividing a run's tests among machines.

Every machine works the division out for itself, so it depends only on the tests' ids and on one
file of past times that all of them are given. Tests that share a compile stay together, and the
longest group goes first to the least loaded shard (Graham's LPT rule, within 4/3 of the best).
"""

from __future__ import annotations

import re
from statistics import median
from typing import Sequence

from harness.errors import HarnessError
from harness.store.durations import Durations


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise HarnessError(f"a shard is written like 2/3, for the second of three, not {text!r}")
    return int(found[1]), int(found[2])


def assign(tests: Sequence[str], past: Durations, count: int) -> list[list[str]]:
    """Each shard's tests, sorted. A test with no past is taken to be as long as most."""
    groups = _sharing_compiles(sorted(set(tests)), past)
    seconds = [_seconds(group, past) for group in groups]
    usual = median([each for each in seconds if each is not None] or [1.0])
    weights = [usual if each is None else each for each in seconds]
    shards: list[list[str]] = [[] for _ in range(count)]
    loads = [0.0] * count
    for weight, group in sorted(zip(weights, groups), key=lambda pair: -pair[0]):
        lightest = min(range(count), key=lambda index: (loads[index], len(shards[index])))
        loads[lightest] += weight
        shards[lightest] += group
    return [sorted(shard) for shard in shards]


def _sharing_compiles(tests: list[str], past: Durations) -> list[list[str]]:
    import networkx

    graph = networkx.Graph()
    graph.add_nodes_from(tests)
    first_user: dict[str, str] = {}
    for test in filter(past.tests.__contains__, tests):
        for name in past.tests[test].compiles:
            graph.add_edge(test, first_user.setdefault(name, test))
    return sorted(map(sorted, networkx.connected_components(graph)))


def _seconds(group: list[str], past: Durations) -> float | None:
    if group[0] not in past.tests:
        return None
    records = [past.tests[test] for test in group]
    compiles = sorted({name for record in records for name in record.compiles})
    return sum(r.seconds for r in records) + sum(past.compiles.get(name, 0) for name in compiles)
