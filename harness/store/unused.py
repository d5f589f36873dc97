"""Baselines that no test asks for any more."""

from __future__ import annotations

from pathlib import Path

from harness.store.baselines import Baselines
from harness.store.runs import Run
from harness.store.shelf import Shelf, file_name


def unused_baselines(run: Run, baselines: Baselines) -> list[tuple[Shelf, Path]]:
    """Only a target that ran every test to its end can tell: a failure may hide a later capture.

    Recordings answer for IR alone, since tests that need a device never run on them.
    """
    manifest, results = run.manifest, run.results()
    if manifest.errors or manifest.shard or set(manifest.planned) - {r.test for r in results}:
        return []
    used = {file_name(case) for r in results for case in (*r.cases, *(c.case for c in r.checks))}
    unsure = {result.target for result in results if result.outcome in ("failed", "broken")}
    unused = {}
    for target in manifest.targets:
        if target.complete and target.name not in unsure:
            shelf = baselines.shelf(target.origin.baseline_set)
            for path in shelf.paths("ir" if target.replayed else None):
                if path.parent.name not in used and not _named_by_a_test(shelf, path):
                    unused[path] = shelf
    return [(shelf, path) for path, shelf in unused.items()]


def _named_by_a_test(shelf: Shelf, path: Path) -> bool:
    """A model that a test compiles by itself has no function, and may be tested from anywhere."""
    return not shelf.read(path).case.function
