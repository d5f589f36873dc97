"""Joining the run folders of several machines into one."""

from __future__ import annotations

import shutil
from operator import eq
from pathlib import Path
from typing import Any, Callable, Hashable, Iterator, List, Sequence

import msgspec

from harness.errors import HarnessError
from harness.store.diffs import Stored, equivalent
from harness.store.entries import EntryStore
from harness.store.files import read_record, write_record
from harness.store.records import FORMAT, CheckKind, Entry, TargetRecord
from harness.store.runs import Run

_DIVISION = "shards.json"


class Division(msgspec.Struct, frozen=True, kw_only=True):
    """Every shard's tests, as one shard worked them out."""

    format: int = FORMAT
    shards: List[List[str]]


def write_division(run: Run, shards: list[list[str]]) -> None:
    write_record(run.folder / _DIVISION, Division(shards=shards))


def read_division(run: Run) -> list[list[str]] | None:
    path = run.folder / _DIVISION
    return read_record(path, Division).shards if path.exists() else None


class Merge:
    """Making one checks the runs against each other, so a clash is refused before any write."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = sorted(runs, key=lambda run: (run.manifest.shard.zfill(9), run.manifest.id))
        self._manifests = {run: run.manifest for run in self._runs}
        self._claims: dict[Hashable, tuple[Run, Any]] = {}
        self._check_shards()
        for run, manifest in self._manifests.items():
            if manifest.planned:  # Otherwise it may have stopped before it read the commit.
                commit = manifest.compared and manifest.compared.commit
                self._agree(run, "against", commit, "differ in --against-commit")
            for test in manifest.planned:
                self._agree(run, ("test", test), run, f"both ran {test}")
        self._targets = self._join_targets()
        for run in self._runs:
            for place, store, entry in _entries(run):
                # Two shards may time one case, and no two timings are equal.
                if entry.part == "ir" or place.parts[0] == "baselines":
                    key = (place, entry.case.id, entry.part, entry.variant)
                    clash = f"differ in the {entry.part} of {entry.case.id}, in {place}"
                    cure = "Was it one commit on both?"
                    self._agree(run, key, (store, entry), f"{clash}. {cure}", _same_content)

    def into(self, merged: Run) -> None:
        manifests = self._manifests.values()
        first = next(iter(manifests))
        for run in self._runs:
            for result in run.results():
                merged.put_result(result)
            for place, store, entry in _entries(run):
                EntryStore(merged.folder / place).copy(entry, store)
            for log in (*run.folder.glob("captures/*/*/log.txt"), *run.folder.glob("logs/*/*")):
                copy = merged.folder / log.relative_to(run.folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(log, copy)
        planned = [test for manifest in manifests for test in manifest.planned]
        planned += [test for shard in self._division or () for test in shard]
        merged.update(
            started=min(manifest.started for manifest in manifests),
            targets=self._targets,
            strict=any(manifest.strict for manifest in manifests),
            diff=first.diff,
            commit=first.commit if len({each.commit for each in manifests}) == 1 else "",
            edited=any(manifest.edited for manifest in manifests),
            planned=sorted(set(planned)),
            errors=list(self._errors()),
            merged_from=[manifest.id for manifest in manifests],
        )
        if compared := [manifest.compared for manifest in manifests if manifest.compared]:
            new = sorted({case for each in compared for case in each.new})
            merged.set_compared(msgspec.structs.replace(compared[0], new=new))

    def _agree(
        self, run: Run, key: Hashable, value: Any, clash: str, same: Callable[..., bool] = eq
    ) -> None:
        first, claimed = self._claims.setdefault(key, (run, value))
        if not same(claimed, value):
            raise HarnessError(f"cannot merge: {first.folder} and {run.folder} {clash}")

    def _check_shards(self) -> None:
        self._division = None
        for run, manifest in self._manifests.items():
            self._agree(run, ("id", manifest.id), run, "are the same run")
            count = manifest.shard.partition("/")[2]
            self._agree(run, "count", count, "are not shards of one run")
            if count:
                self._agree(run, ("shard", manifest.shard), run, f"are both {manifest.shard}")
            if division := read_division(run):
                self._division = division
                cure = "Give every shard the same commit, options and --shard-times"
                self._agree(run, "division", division, f"divided the tests differently. {cure}")

    def _join_targets(self) -> list[TargetRecord]:
        joined: dict[str, TargetRecord] = {}
        for run, manifest in self._manifests.items():
            timed = {
                result.target
                for result in run.results()
                if any(check.kind == CheckKind.TIMING and check.metrics for check in result.checks)
            }
            for target in manifest.targets:
                name, origin = target.name, target.origin
                if origin.version:  # Otherwise this machine could not load its compiler.
                    compiler = (msgspec.structs.replace(origin, hardware={}), target.against)
                    clash = f"have different compilers or baselines for the target {name}"
                    self._agree(run, ("compiler", name), compiler, clash)
                if name in timed:
                    clash = f"timed {name} on different hardware. Give each kind its own target"
                    self._agree(run, ("hardware", name), origin.hardware, clash)
                if name in timed or name not in joined or not joined[name].origin.version:
                    joined[name] = target
        return list(joined.values())

    def _errors(self) -> Iterator[str]:
        given = {manifest.shard for manifest in self._manifests.values()}
        count = int(max(given).partition("/")[2] or 0)
        for shard in (f"{index + 1}/{count}" for index in range(count)):
            if shard not in given:
                yield f"shard {shard} is missing"
        for manifest in self._manifests.values():
            label = f"shard {manifest.shard}" if manifest.shard else f"run {manifest.id}"
            yield from (f"{label}: {error}" for error in manifest.errors)
            if not manifest.finished:
                yield f"{label} did not finish"


def _same_content(one: Stored, other: Stored) -> bool:
    return one[1].case.source_digest == other[1].case.source_digest and equivalent(one, other)


def _entries(run: Run) -> Iterator[tuple[Path, EntryStore, Entry]]:
    for kind in ("captures", "baselines"):
        for folder in sorted(run.folder.glob(f"{kind}/*")):
            store = EntryStore(folder)
            for entry in store.entries():
                yield folder.relative_to(run.folder), store, entry
