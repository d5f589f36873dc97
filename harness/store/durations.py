"""How long a run's tests and compiles took: what the next run's shards are balanced by."""

from __future__ import annotations

from pathlib import Path
from typing import Dict, List

import msgspec

from harness.store.files import read_record, write_record
from harness.store.records import FORMAT
from harness.store.runs import Run

FILE_NAME = "times.json"
_GIVEN = "work/given-times.json"


class TestTime(msgspec.Struct, frozen=True):
    __test__ = False

    #: Beyond its compiles.
    seconds: float
    compiles: List[str] = []


class Durations(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    tests: Dict[str, TestTime]
    #: By "target/case".
    compiles: Dict[str, float]


def write_durations(run: Run) -> None:
    compiles = {
        f"{target.name}/{entry.case.id}": entry.data.get("compile_seconds", 0.0)
        for target in run.manifest.targets
        if not target.replayed
        for entry in run.captures(target.name).entries("ir")
    }
    tests = {}
    for result in run.results():
        own = [name for case in result.cases if (name := f"{result.target}/{case}") in compiles]
        rest = result.seconds - sum(compiles[name] for name in own)
        tests[result.test] = TestTime(round(max(rest, 0.0), 3), own)
    write_record(run.folder / FILE_NAME, Durations(tests=tests, compiles=compiles))


def read_durations(path: Path) -> Durations:
    """From a run's folder, or from that one file of it."""
    return read_record(path / FILE_NAME if path.is_dir() else path, Durations)


def give_durations(run: Run, past: Durations) -> None:
    """A shard keeps a copy, so that it has the same tests when it is resumed."""
    write_record(run.folder / _GIVEN, past)


def given_durations(run: Run) -> Durations:
    path = run.folder / _GIVEN
    return read_record(path, Durations) if path.exists() else Durations(tests={}, compiles={})
