"""What is observed of one version, and the probe that needs only its programs."""

from __future__ import annotations

import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Callable, Dict, Iterable, Mapping

from msgspec.structs import replace

from harness.bisection.ranges import Commits
from harness.child.adapter import FailureKind
from harness.errors import HarnessError
from harness.ir import Program
from harness.runner import CaptureFailed, Runner, Target, resolve_targets
from harness.runner.opening import now
from harness.runner.runner import SESSION, WORK
from harness.runner.subruns import AskedCase, case_footprint, settings_at
from harness.settings import Settings
from harness.store import Case, Manifest, Run, TestResult, identify
from harness.store.entries import file_name
from harness.store.footprint import strings_in

Programs = Dict[str, Callable[[], Program]]


class Untestable(Exception):
    """This version cannot be judged, for the reason given."""


@dataclass
class Observation:
    #: By case id.
    programs: Programs = field(default_factory=dict)
    #: By test id, as it reads at the bad end.
    results: dict[str, TestResult] = field(default_factory=dict)
    #: Why each other case is not there.
    missing: dict[str, str] = field(default_factory=dict)

    def require(self, cases: Iterable[str]) -> None:
        """Raises Untestable unless it has the program of each."""
        for case in sorted(set(cases) - self.programs.keys()):
            raise Untestable(self.missing.get(case, f"it has no {case}"))


class Probe(ABC):
    """Gets from a version what a criterion needs."""

    @abstractmethod
    def observe(self, version: str) -> Observation:
        """Asking again costs no compile. Raises Untestable."""

    def narrow(self, subjects: set[str]) -> None:  # noqa: B027
        """From now on, only these cases or tests matter."""

    def same(self, first: str, second: str) -> bool:
        """Whether two versions' source shows that they must be judged alike."""
        return False

    def adjust(self, bad_end: Observation) -> bool:
        """Change how versions are observed, if the bad end shows the need. True if it did."""
        return False


class StoredProbe(Probe):
    """For recordings given as paths: each version's programs are already there."""

    def __init__(self, programs: Mapping[str, Programs]) -> None:
        self._programs = dict(programs)

    def observe(self, version: str) -> Observation:
        return Observation(self._programs[version])

    def narrow(self, subjects: set[str]) -> None:
        for version, programs in self._programs.items():
            self._programs[version] = {c: read for c, read in programs.items() if c in subjects}


class Workspace:
    """Where each version compiles: one target at many commits, or many targets today."""

    def __init__(
        self, settings: Settings, targets: list[Target], commits: Commits | None, work: Path
    ) -> None:
        self.settings, self.targets, self.commits, self.work = settings, targets, commits, work

    def root(self, version: str) -> Path:
        return self.commits.root(version, self.work) if self.commits else self.settings.root

    def target_name(self, version: str) -> str:
        return self.targets[0].name if self.commits else version

    def target(self, version: str) -> Target:
        """As that version declares it."""
        settings = settings_at(self.root(version), self.settings)
        (target,) = resolve_targets(settings, [self.target_name(version)])
        return target.at(settings.root, self.commits.label(version)) if self.commits else target

    def same_models(self, first: str, second: str, texts: list[str], cases: Iterable[str]) -> bool:
        """Whether the functions that the texts name, and those cases' recordings, are alike."""
        if not self.commits:
            return False
        sides = [settings_at(self.root(version), self.settings) for version in (first, second)]
        name = self.targets[0].name
        old, new = (case_footprint(side, name, texts) for side in sides)
        changed = self.changed(first, second, cases if self.targets[0].replayed else ())
        return changed is not None and old.same(new, changed, self.commits.repository.root)

    def changed(self, first: str, second: str, cases: Iterable[str]) -> tuple[Path, ...] | None:
        """The files that differ, less the baselines. None if those of one of the cases do."""
        paths = self.commits.changed(first, second) if self.commits else ()
        folder = self.settings.baselines_folder.resolve()
        baselines = {path for path in paths if folder in path.parents}
        if {path.parent.name for path in baselines} & set(map(file_name, cases)):
            return None
        return tuple(path for path in paths if path not in baselines)


class CompileProbe(Probe):
    """Compiles cases, with no test around them."""

    def __init__(
        self, workspace: Workspace, cases: Mapping[str, AskedCase], progress: Callable[[str], None]
    ) -> None:
        self._workspace, self._cases = workspace, dict(cases)
        self._run = Run.create(workspace.work / "compiles", Manifest(id="bisect", started=now()))
        shutil.rmtree(self._run.folder / WORK / SESSION, ignore_errors=True)
        self._runner = Runner(self._run, workspace.settings, progress)

    def leave_out_unchanged(self, good: str, bad: str) -> None:
        """If that leaves none, the cause lies where the source does not show it: keep them all."""
        if changed := {case for case in self._cases if not self._same(good, bad, [case])}:
            self.narrow(changed)

    def observe(self, version: str) -> Observation:
        try:
            target = self._workspace.target(version)
        except HarnessError as error:
            raise Untestable(str(error)) from None
        seen = Observation()
        for case in self._cases:
            try:
                seen.programs[case] = self._compile(target, case)
            except CaptureFailed as failure:
                if failure.kind == FailureKind.MACHINE:
                    raise
                seen.missing[case] = f"{case} {failure.summary}"
            except HarnessError as error:
                seen.missing[case] = str(error)
        if not seen.programs:
            seen.require(self._cases)
        return seen

    def narrow(self, subjects: set[str]) -> None:
        self._cases = {case: asked for case, asked in self._cases.items() if case in subjects}

    def same(self, first: str, second: str) -> bool:
        return self._same(first, second, list(self._cases))

    def _same(self, first: str, second: str, cases: list[str]) -> bool:
        asked = [(self._cases[case].function, self._cases[case].given) for case in cases]
        return self._workspace.same_models(first, second, list(strings_in(asked)), cases)

    def _compile(self, target: Target, case_id: str) -> Callable[[], Program]:
        asked = self._cases[case_id]
        case = Case(case_id, asked.function)
        if not target.replayed:
            root = target.project(self._workspace.settings).root
            case = replace(identify(root, asked.function, asked.given), id=case_id)
        return partial(self._run.captures(target.name).program, self._runner.capture(target, case))
