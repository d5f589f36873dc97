"""The other side of `--against-commit`: which tests differ, and what stands for baselines."""

from __future__ import annotations

import hashlib
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Dict, Sequence, Tuple

import msgspec
import pytest
from msgspec.structs import replace

from harness.errors import HarnessError
from harness.runner import Target, resolve_targets
from harness.runner.runner import CHECKOUTS, SESSION, WORK
from harness.runner.subruns import (
    AskedCase,
    Job,
    ListedTest,
    Purpose,
    case_footprint,
    list_tests,
    run_tests,
    settings_at,
)
from harness.settings import Settings
from harness.store import Case, Run, identify
from harness.store.diffs import Stored
from harness.store.entries import file_name
from harness.store.files import write_atomically
from harness.store.footprint import is_prose, strings_in
from harness.store.git import Repository
from harness.store.locks import locked
from harness.store.records import CommitComparison
from harness.store.source import UnreadableSource

Listed = Dict[str, ListedTest]
#: `harness run` adds these for its own pytest.
_SUPERVISION = ("-pharness.plugin.supervised", "--harness-parent=")


class EarlierCommit:
    """The commit `ref`, checked out in the run. With `everything`, nothing counts as unchanged."""

    def __init__(
        self,
        ref: str,
        config: pytest.Config,
        settings: Settings,
        run: Run,
        *,
        everything: bool,
    ) -> None:
        self._repository = repository = Repository.find(settings.root)
        self.hash = repository.resolve(ref)
        self.label = self.hash[:7]
        self._config, self._today, self._run = config, settings, run
        self._everything = everything
        self._work = run.folder.resolve() / WORK / SESSION / "commit"
        self._listings: tuple[Listed, Listed] = {}, {}
        self._new: set[str] = set()
        self._same_source = lru_cache(maxsize=None)(self._compare_source)

    @cached_property
    def settings(self) -> Settings:
        root = self._repository.checkout(self.hash, self._run.folder / WORK / CHECKOUTS)
        return settings_at(root, self._today)

    def set_name(self, target: str) -> str:
        """The name under which the run keeps what that target's captures were compared with."""
        return f"{target}@{self.label}"

    def target(self, target: Target) -> Target:
        """The target as the commit declares it, with the commit's source."""
        if self.settings.targets.get(target.name) != self._today.targets.get(target.name):
            (target,) = resolve_targets(self.settings, [target.name])
        return target.at(self.settings.root, self.label)

    def case(self, case_id: str, asked: AskedCase) -> Case | None:
        """The case with the commit's own defaults, or None if it lacks the function or a parameter.

        Raises UnreadableSource if the model's source there is not valid Python.
        """
        try:
            return replace(identify(self.settings.root, asked.function, asked.given), id=case_id)
        except UnreadableSource:
            raise
        except HarnessError:
            return None

    def is_unchanged(self, target: Target, case_id: str, asked: AskedCase) -> bool:
        if self._everything or case_id in self._new or self._recorded_anew(target, case_id):
            return False
        return self._same_source(target.name, (asked.function, *strings_in(asked.given)))

    def note_new(self, case_id: str) -> None:
        """Add to the new cases one that no listing showed."""
        self._new.add(case_id)
        with self._run.locked():
            if compared := self._run.manifest.compared:
                self._run.update(compared=replace(compared, new=sorted({*compared.new, case_id})))

    def is_new(self, case_id: str) -> bool:
        return case_id in self._new

    def unchanged_tests(self, targets: Sequence[Target]) -> set[str]:
        """The ids of those that need not run. It also notes the comparison in the manifest."""
        self._listings = old, new = self._list(targets)
        by_name = {target.name: target for target in targets}
        same = {
            test
            for test, listed in new.items()
            if test in old and not self._everything
            if listed.footprint.same(old[test].footprint, self._changed, self._repository.root)
            if not any(self._recorded_anew(by_name[listed.target], c) for c in listed.cases)
        }
        was, now = ({c for test in side.values() for c in test.cases} for side in (old, new))
        # A test that now fails before it asks for its case has not removed that.
        kept = {c for t in old.keys() & new if not new[t].footprint.digest for c in old[t].cases}
        asked_for = {case: asked for test in new.values() for case, asked in test.cases.items()}
        # Nor has one that failed so at the commit, on source that cannot be read, added any.
        self._new = {case for case in now - was if self._is_readable(case, asked_for[case])}
        changed = {
            case
            for listed in new.values()
            for case, asked in listed.cases.items()
            if not self.is_unchanged(by_name[listed.target], case, asked)
        }
        compared = CommitComparison(
            self.hash,
            self._repository.describe(self.hash),
            new=sorted(self._new),
            removed=sorted(was - now - kept),
            unchanged=sorted(now - changed),
            tests_left_out=len(same),
            unread_files=[] if self._everything else self._unread(),
        )
        self._run.set_compared(compared)
        return same

    def offered(self, test: str, target: str, case: str, part: str, variant: str) -> Stored | None:
        """What the commit's own test gives as this baseline. Only it can work out such values."""
        old, fixture = self._listings[0], "numerics" if part == "numerics" else "baseline"
        renamed = [
            name
            for name, listed in old.items()
            if fixture in listed.fixtures and name not in self._listings[1]
            if (listed.target == target and case in listed.cases) or not listed.target
        ]
        tests = [test] if test in old or not old else renamed
        if not tests:
            return None
        folder = self._work / hashlib.sha256("\0".join(tests).encode()).hexdigest()[:16]
        with locked(folder / "lock"):
            if not (folder / "run").exists():
                targets = self._config.getoption("harness_target") or []
                job = self._job(Purpose.BASELINES, self.settings.root, folder, targets, tests)
                run_tests(job, self._options())
        store = Run(folder / "run").captures(target)
        entry = store.get(case, part, variant)
        return (store, entry) if entry else None

    def _list(self, targets: Sequence[Target]) -> tuple[Listed, Listed]:
        """The commit's tests and today's, once a run."""
        names, today, path = [t.name for t in targets], self._today.root, self._work / "listings"
        here = self._config.invocation_params.dir
        tests = [os.path.relpath(here / argument, today) for argument in self._config.args]

        def listing(root: Path, side: str) -> Listed:
            try:
                job = self._job(Purpose.LIST, root, self._work / side, names, tests)
                return list_tests(job, self._options())
            except HarnessError as error:
                where = f"at {self.label}" if side == "old" else "in the working tree"
                warnings.warn(f"ir-harness runs every test, since {where} {error}", stacklevel=1)
                return {}

        with locked(path.with_suffix(".lock")):
            if not path.exists():
                with ThreadPoolExecutor() as pool:
                    both = pool.map(listing, (self.settings.root, today), ("old", "new"))
                write_atomically(path, msgspec.json.encode(list(both)))
        return msgspec.json.decode(path.read_bytes(), type=Tuple[Listed, Listed])

    def _job(
        self, purpose: Purpose, root: Path, folder: Path, targets: list[str], tests: list[str]
    ) -> Job:
        return Job(purpose, str(self._repository.root), str(root), str(folder), targets, tests)

    def _options(self) -> list[str]:
        typed = map(str, self._config.invocation_params.args)
        return [word for word in typed if not word.startswith(_SUPERVISION)]

    def _compare_source(self, target: str, texts: tuple[str, ...]) -> bool:
        old, new = (case_footprint(side, target, texts) for side in (self.settings, self._today))
        return new.same(old, self._changed, self._repository.root)

    def _is_readable(self, case_id: str, asked: AskedCase) -> bool:
        try:
            self.case(case_id, asked)
        except UnreadableSource:
            return False
        return True

    def _recorded_anew(self, target: Target, case_id: str) -> bool:
        folder = self._today.baselines_folder.resolve() / target.recordings / file_name(case_id)
        return target.replayed and any(folder in path.parents for path in self._differing)

    @cached_property
    def _differing(self) -> list[Path]:
        return self._repository.changed(self.hash)

    @cached_property
    def _changed(self) -> tuple[Path, ...]:
        """The files that differ, less those that the harness itself writes."""
        today = self._today
        ours = {path.resolve() for path in (today.baselines_folder, today.reports_folder)}
        ours.add(self._run.folder.resolve())
        return tuple(
            path
            for path in self._differing
            if not (ours & set(path.parents) or "__pycache__" in path.parts)
        )

    def _unread(self) -> list[str]:
        """The changed files, other than documents, that no test is known to read."""
        root = self._repository.root
        footprints = {test.footprint for side in self._listings for test in side.values()}
        read = {root / module for each in footprints for module in each.modules}
        read.update(path for each in footprints for path in each.reads(self._changed, root))
        unread = [path for path in self._changed if not (path in read or is_prose(path))]
        return sorted(os.path.relpath(path, root) for path in unread)
