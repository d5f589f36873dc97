"""A run's folder: its captures and every result. Reports, accepting and history need no more."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import msgspec

from harness.errors import HarnessError
from harness.store.entries import EntryStore, file_name
from harness.store.files import read_record, write_record
from harness.store.locks import Lock, locked
from harness.store.records import CommitComparison, Manifest, Outcome, TargetRecord, TestResult

MANIFEST = "run.json"


def stored_id(test: str) -> str:
    """A test's id as it is stored. Bytes that are not UTF-8 are spelt out, so no two are one."""
    return test.encode(errors="backslashreplace").decode()


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        if not (self.folder / MANIFEST).is_file():
            raise HarnessError(f"{folder} is not a run folder: it has no {MANIFEST}")

    @classmethod
    def create(cls, folder: Path, manifest: Manifest) -> Run:
        write_record(Path(folder) / MANIFEST, manifest)
        return cls(folder)

    @property
    def manifest(self) -> Manifest:
        """Read afresh each time: another process may own the run."""
        return read_record(self.folder / MANIFEST, Manifest)

    def update(self, **fields: Any) -> None:
        write_record(self.folder / MANIFEST, msgspec.structs.replace(self.manifest, **fields))

    def locked(self) -> Lock:
        """Hold this to change the manifest while other processes may."""
        return locked(self.folder / "work" / "manifest.lock")

    def note_error(self, error: str) -> None:
        with self.locked():
            self.update(errors=list(dict.fromkeys([*self.manifest.errors, error])))

    def set_compared(self, compared: CommitComparison) -> None:
        """Make it a run against a commit, which neither has a previous run nor counts as one."""
        with self.locked():
            manifest = self.manifest
            handed_on = manifest.handed_on or (manifest.previous_id, manifest.previous)
            self.update(compared=compared, handed_on=handed_on, previous_id="", previous=[])

    def captures(self, target: str) -> EntryStore:
        return EntryStore(self.folder / "captures" / file_name(target))

    def baselines(self, set_name: str) -> EntryStore:
        """Copies of the baselines that were compared against, as they were then."""
        return EntryStore(self.folder / "baselines" / file_name(set_name))

    def uncaptured(self, target: TargetRecord) -> list[str]:
        """The cases that another version's baselines have, and its target did not capture."""
        if not target.cross_version:
            return []
        theirs, own = (
            {path.parent.name for path in store.paths("ir")}
            for store in (self.baselines(target.against), self.captures(target.name))
        )
        return sorted(theirs - own)

    def result_path(self, test: str) -> Path:
        name = hashlib.sha256(test.encode()).hexdigest()[:20]
        return self.folder / "results" / f"{name}.json"

    def put_result(self, result: TestResult) -> None:
        write_record(self.result_path(result.test), result)

    def results(self) -> list[TestResult]:
        """In the order in which the tests were collected."""
        order = {test: position for position, test in enumerate(self.manifest.planned)}
        results = [read_record(path, TestResult) for path in self.folder.glob("results/*.json")]
        return sorted(results, key=lambda result: (order.get(result.test, len(order)), result.test))

    def exit_code(self) -> int:
        """1 for a difference or failed check, else 2 if the job was not wholly done, else 0."""
        manifest, results = self.manifest, self.results()
        outcomes = {result.outcome for result in results}
        if Outcome.FAILED in outcomes or (manifest.strict and manifest.warnings):
            return 1
        unfinished = set(manifest.planned) - {result.test for result in results}
        if Outcome.BROKEN in outcomes or manifest.errors or unfinished or not manifest.finished:
            return 2
        # One shard may be dealt only tests that skip. The merged run decides.
        return int(manifest.strict and outcomes == {Outcome.SKIPPED} and not manifest.shard)


def stores_in(path: Path) -> dict[str, EntryStore]:
    """A set of baselines is one store; a run has one for each target."""
    path = Path(path)
    if (path / MANIFEST).is_file():
        run = Run(path)
        return {target.name: run.captures(target.name) for target in run.manifest.targets}
    if not EntryStore(path).paths("ir"):
        sets = sorted({record.parents[1].name for record in path.glob("*/*/ir.json")})
        hint = f". Choose one of its sets: {', '.join(sets)}" if sets else ""
        raise HarnessError(f"{path} is neither a run nor a set of baselines{hint}")
    return {path.resolve().name: EntryStore(path)}
