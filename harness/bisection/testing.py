"""The probe that runs tests on a version."""

from __future__ import annotations

import re
import shutil
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Callable, Sequence

from msgspec.structs import replace

from harness.bisection.probes import Observation, Probe, Untestable, Workspace
from harness.child.adapter import FailureKind
from harness.errors import HarnessError
from harness.runner import CaptureFailed
from harness.runner.subruns import Job, ListedTest, Purpose, list_tests, run_tests
from harness.store import Baselines, Run, archive
from harness.store.entries import file_name
from harness.store.failures import gist
from harness.store.footprint import strings_in
from harness.store.records import Outcome, Status

_OPTIONS = ("--harness-full",)


class TestProbe(Probe):
    """Each commit runs its own tests against its own baselines, as that night's run did.

    Tests that the good end lacks, or that have edits, are today's, run on each commit's models.
    Timings take turns with the good end.
    """

    __test__ = False

    def __init__(
        self,
        workspace: Workspace,
        ends: tuple[str, str],
        tests: Sequence[str],
        progress: Callable[[str], None],
    ) -> None:
        self._workspace, (self._good, self._bad), self._progress = workspace, ends, progress
        self._tests = [self._named_for(self._bad, test) for test in tests]
        self._listing = lru_cache(maxsize=None)(self._list)
        self._cases: set[str] = set()
        self._good_is_baseline = False
        self._today = self._listing(None)
        self.uses_own_tests = self._each_has_the_tests()

    def observe(self, version: str) -> Observation:
        run = self._run(version)
        results = {self._named_for(self._bad, result.test): result for result in run.results()}
        if broken := [result for result in results.values() if result.outcome == Outcome.BROKEN]:
            raise CaptureFailed(FailureKind.MACHINE, f"the machine is at fault: {gist(broken[0])}")
        if not results:
            raise Untestable((run.manifest.errors or ["no test ran"])[0])
        seen = Observation(results=results)
        for target in run.manifest.targets:
            store = run.captures(target.name)
            seen.programs.update(
                (e.case.id, partial(store.program, e)) for e in store.entries("ir")
            )
        self._cases.update(case for result in results.values() for case in result.cases)
        return seen

    def adjust(self, bad_end: Observation) -> bool:
        """With no baselines to fail against, the good commit stands in for them."""
        results = bad_end.results.values()
        lacking = any(c.status == Status.NO_BASELINE for r in results for c in r.checks)
        passed = not any(result.outcome.bad for result in results)
        self._good_is_baseline = bool(self._workspace.commits) and lacking and passed
        return self._good_is_baseline

    def narrow(self, subjects: set[str]) -> None:
        results = self.observe(self._bad).results
        self._tests = [
            test
            for test, result in results.items()
            if subjects & {test, *(check.case for check in result.checks if check.metrics)}
        ]

    def same(self, first: str, second: str) -> bool:
        workspace = self._workspace
        if not workspace.commits:
            return False
        if not self.uses_own_tests:
            return self._same_models(first, second)
        changed, root = (
            workspace.changed(first, second, self._cases),
            workspace.commits.repository.root,
        )
        old, new = self._listing(first), self._listing(second)
        if changed is None or not (old.keys() & new).issuperset(self._tests):
            return False
        return all(old[t].footprint.same(new[t].footprint, changed, root) for t in self._tests)

    def _same_models(self, first: str, second: str) -> bool:
        texts: list[str] = []
        for test in map(self._today.get, self._tests):
            if not (test and test.cases) or test.footprint.dynamic:
                return False
            texts += test.footprint.functions
            texts += strings_in([case.given for case in test.cases.values()])
        return self._workspace.same_models(first, second, texts, self._cases)

    def _each_has_the_tests(self) -> bool:
        if not (commits := self._workspace.commits):
            return False
        edited = set(commits.repository.changed("HEAD"))
        files = {commits.repository.root / test.partition("::")[0] for test in self._today}
        return not edited & files and self._today.keys() <= self._listing(self._good).keys()

    def _list(self, version: str | None) -> dict[str, ListedTest]:
        """A commit's own tests, or today's."""
        workspace = self._workspace
        root = workspace.root(version) if version else workspace.settings.root
        files = sorted({test.partition("::")[0] for test in self._tests})
        job = self._job(Purpose.LIST, self._bad, root, workspace.work / "listing", files)
        try:
            listed = list_tests(job, _OPTIONS)
        except HarnessError:
            return {}
        return {t: each for t, each in listed.items() if any(_selects(s, t) for s in self._tests)}

    def _run(self, version: str) -> Run:
        workspace = self._workspace
        folder = self._folder(version)
        with suppress(HarnessError):
            if not archive.is_incomplete(run := Run(folder / "run")):
                return run
        shutil.rmtree(folder, ignore_errors=True)
        label = workspace.commits.label(version) if workspace.commits else version
        self._progress(f"running the tests on {label}")
        root, tests = workspace.root(version), [self._named_for(version, t) for t in self._tests]
        job, options = self._job(Purpose.JUDGE, version, root, folder, tests), list(_OPTIONS)
        if not workspace.commits:
            options += self._against_the_good_target()
        else:
            job = replace(job, rival=self._good, rival_is_baseline=self._good_is_baseline)
            if not self.uses_own_tests:
                job = replace(job, root=job.today, source=job.root)
        try:
            return run_tests(job, options)
        except HarnessError as error:
            raise Untestable(str(error)) from None

    def _folder(self, version: str) -> Path:
        """A run is used again only while today's tests are as they were."""
        tests = sorted(test.footprint.digest for test in self._today.values())
        return self._workspace.work / file_name(f"{version} {self._good_is_baseline} {tests}")

    def _against_the_good_target(self) -> list[str]:
        good = self._workspace.targets[0]
        options = [] if good.replayed else [f"--harness-time-against={good.name}"]
        with suppress(HarnessError):  # Its version is known once it has run, as it does first.
            ran = Run(self._folder(good.name) / "run").manifest.targets
            known = Baselines(self._workspace.settings.baselines_folder).sets()
            sets = [target.origin.baseline_set for target in ran]
            options += [f"--harness-against={name}" for name in sets[:1] if name in known]
        return options

    def _job(
        self, purpose: Purpose, version: str, root: Path, folder: Path, tests: list[str]
    ) -> Job:
        today, target = str(self._workspace.settings.root), self._workspace.target_name(version)
        return Job(purpose, today, str(root), str(folder), [target], tests)

    def _named_for(self, version: str, test: str) -> str:
        """A test's id holds its target's name."""
        names = sorted((target.name for target in self._workspace.targets), key=len, reverse=True)
        name, bracket, parameters = test.partition("[")
        pattern = rf"(?<![^-])({'|'.join(map(re.escape, names))})(?=[-\]])"
        return (
            name
            + bracket
            + re.sub(pattern, self._workspace.target_name(version), parameters, count=1)
        )


def _selects(argument: str, test: str) -> bool:
    """As pytest reads a folder, a file, a class, a function or a whole id."""
    return (
        argument == "."
        or test == argument
        or test.startswith(tuple(argument + s for s in ("/", "::", "[")))
    )
