"""What all the tests of one pytest process share: settings, targets, run folder and runner."""

from __future__ import annotations

import sys
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest
from msgspec.structs import replace

from harness.errors import HarnessError
from harness.plugin.commit import EarlierCommit
from harness.plugin.selection import uses
from harness.runner import Runner, Target, resolve_targets
from harness.runner.opening import open_run
from harness.runner.runner import CHECKOUTS, WORK
from harness.runner.subruns import Job, Purpose
from harness.settings import Settings
from harness.store import Baselines, Origin, Run
from harness.store.git import Repository
from harness.store.records import TargetRecord
from harness.text import printable

JOB = pytest.StashKey[Job]()


class SessionState:
    def __init__(self, config: pytest.Config, settings: Settings, run_id: str) -> None:
        self.config, self.settings, self._run_id = config, settings, run_id
        self.baselines = Baselines(settings.baselines_folder)
        #: None until something needs the run's folder.
        self.opened: Run | None = None
        #: What this pytest is for, if another command started it.
        self.job = config.stash.get(JOB, None)

    def option(self, name: str) -> Any:
        return self.config.getoption(f"harness_{name}")

    def records(self, item: pytest.Item) -> bool:
        """Whether the run keeps this test's result. With a folder named for it, it keeps all."""
        return bool(self.option("out")) or uses(item, "_harness")

    @property
    def dry(self) -> bool:
        """pytest will call no test in earnest, so there is nothing to record."""
        idle = any(self.config.getoption(name, False) for name in ("collectonly", "setuponly"))
        return idle or self.purpose == Purpose.LIST

    @property
    def purpose(self) -> Purpose:
        return self.job.purpose if self.job else Purpose.JUDGE

    @cached_property
    def targets(self) -> list[Target]:
        targets = resolve_targets(self.settings, self.option("target") or ())
        return [replace(target, source=self.job.source if self.job else "") for target in targets]

    @cached_property
    def commit(self) -> EarlierCommit | None:
        """The other side, under --against-commit."""
        ref = self.job.rival if self.job else self.option("against_commit")
        if not ref or self.dry:
            return None
        if self.option("against") or self.option("time_against"):
            raise HarnessError("--against-commit goes with neither --against nor --time-against")
        everything = bool(self.job or self.option("all_cases"))
        return EarlierCommit(ref, self.config, self.settings, self.run, everything=everything)

    @property
    def baseline_commit(self) -> EarlierCommit | None:
        """That commit, unless it is only for timings, as in most bisections."""
        return None if self.job and not self.job.rival_is_baseline else self.commit

    @cached_property
    def time_against(self) -> Target | None:
        name = self.option("time_against")
        rivals = resolve_targets(self.settings, [name]) if name else []
        if any(rival.replayed for rival in rivals):
            raise HarnessError(f"{name} is a recording, and cannot be timed")
        return rivals[0] if rivals else None

    @property
    def run(self) -> Run:
        if self.opened is None:
            arguments = list(map(str, self.config.invocation_params.args))
            out = self.option("out") and self.config.invocation_params.dir / self.option("out")
            if self.dry:  # Under --setup-only, a user's fixture may still compile.
                scratch = TemporaryDirectory()
                self.config.add_cleanup(scratch.cleanup)
                out = Path(scratch.name)
            self.opened = open_run(
                self.settings, out, self._run_id, arguments, strict=self.option("strict")
            )
            getattr(self.config, "workeroutput", {})["ir_harness_run"] = bytes(self.opened.folder)
        return self.opened

    @cached_property
    def runner(self) -> Runner:
        if self.purpose == Purpose.LIST:
            pytest.skip("it needs a compiler")
        return Runner(self.run, self.settings, self.show_progress)

    @cached_property
    def repository(self) -> Repository:
        """Raises NoRepository if there is none."""
        return Repository.find(self.settings.root)

    def checkout(self, commit: str) -> Path:
        """The project's root at a commit. It lasts as long as the run."""
        return self.repository.checkout(commit, self.run.folder / WORK / CHECKOUTS)

    def against(self, origin: Origin, target: str = "") -> str:
        """The baseline set that a target's captures are checked against."""
        if commit := self.baseline_commit:
            return commit.set_name(target) if target else commit.label
        wanted = self.option("against")
        return (wanted and self.baselines.against(origin, wanted)) or origin.baseline_set

    def declare(self, name: str, origin: Origin, *, replayed: bool, complete: bool) -> None:
        """List a target in the run's manifest."""
        record = TargetRecord(name, origin, replayed, self.against(origin, name), complete)
        with self.run.locked():
            listed = {known.name: known for known in self.run.manifest.targets}
            if listed.get(name) != record:
                self.run.update(targets=list({**listed, name: record}.values()))

    def show_progress(self, message: str) -> None:
        capturing = self.config.pluginmanager.getplugin("capturemanager")
        if capturing is None:
            print(printable(message), file=sys.stderr)
            return
        with capturing.global_and_fixture_disabled():
            print(f"\n{printable(message)}", end=" ", file=sys.stderr, flush=True)
