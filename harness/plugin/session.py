"""One pytest run that uses the harness: its targets, its run folder, and its ending."""

from __future__ import annotations

import sys
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Generator, Iterator

import pytest

from harness.errors import HarnessError
from harness.plugin.context import Context
from harness.plugin.outcomes import CONTEXT, Outcomes
from harness.plugin.selection import choose_tests, target_of, whole_suite
from harness.runner import CaptureFailed, Runner, Target, resolve_targets
from harness.runner.closing import close_run
from harness.runner.opening import open_run
from harness.settings import Settings, find_settings
from harness.store import Baselines, Origin, Run
from harness.store.locks import locked
from harness.store.records import TargetRecord
from harness.text import printable


def start(config: pytest.Config, run_id: str) -> Session:
    with _as_usage_error():
        return Session(config, find_settings(config.rootpath), run_id)


class Session:
    def __init__(self, config: pytest.Config, settings: Settings, run_id: str) -> None:
        self.config, self.settings, self._run_id = config, settings, run_id
        self.baselines = Baselines(settings.baselines_folder)
        self._is_worker = hasattr(config, "workerinput")
        self._run: Run | None = None
        self._errors: list[str] = []
        self._narrowed: set[str] = set()
        config.pluginmanager.register(Outcomes(self))

    def option(self, name: str) -> Any:
        return self.config.getoption(f"harness_{name}")

    @cached_property
    def targets(self) -> list[Target]:
        return resolve_targets(self.settings, self.option("target") or ())

    @cached_property
    def time_against(self) -> Target | None:
        name = self.option("time_against")
        rivals = resolve_targets(self.settings, [name]) if name else []
        if any(rival.replayed for rival in rivals):
            raise HarnessError(f"{name} is a recording, and cannot be timed")
        return rivals[0] if rivals else None

    @property
    def run(self) -> Run:
        if self._run is None:
            arguments = list(map(str, self.config.invocation_params.args))
            out = self.option("out") and self.config.invocation_params.dir / self.option("out")
            self._run = open_run(
                self.settings, out, self._run_id, arguments, strict=self.option("strict")
            )
            getattr(self.config, "workeroutput", {})["ir_harness_run"] = str(self._run.folder)
        return self._run

    def join(self, folder: str) -> None:
        self._run = self._run or Run(Path(folder))

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.run, self.settings, self._show_progress)

    def against(self, origin: Origin) -> str:
        """The baseline set that this origin's captures are checked against."""
        wanted = self.option("against")
        return (wanted and self.baselines.against(origin, wanted)) or origin.baseline_set

    def declare(self, name: str, origin: Origin, *, replayed: bool, complete: bool) -> None:
        """List a target in the run's manifest."""
        record = TargetRecord(name, origin, replayed, self.against(origin), complete)
        with self._manifest_lock():
            listed = {known.name: known for known in self.run.manifest.targets}
            if listed.get(name) != record:
                self.run.update(targets=list({**listed, name: record}.values()))

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        try:
            targets = self.targets
        except HarnessError as error:
            # Said once, at the end of collection, rather than once for each file.
            self._errors = [str(error)]
            return
        names = [target.name for target in targets]
        metafunc.parametrize("_harness_target", targets, ids=names, indirect=True)

    def context(self, request: pytest.FixtureRequest) -> Context:
        context = request.node.stash[CONTEXT] = Context(self, request, target_of(request.node))
        return context

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        with _as_usage_error(self):
            if self._errors:
                raise HarnessError(self._errors.pop())
            self._narrowed = choose_tests(self.config, items)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        everything = bool(self.option("out"))
        ours = [
            i for i in session.items if everything or "_harness" in getattr(i, "fixturenames", ())
        ]
        if not ours or self.config.getoption("collectonly") or self._errors:
            return
        with _as_usage_error(self):
            with self._manifest_lock():
                self.run.update(planned=[item.nodeid for item in ours])
            used = set(map(target_of, ours)) - {None}
            for target in self.targets if used else ():
                if target in used:
                    self._declare_target(target)
            self._check_options()

    def _declare_target(self, target: Target) -> None:
        complete = target.name not in self._narrowed and whole_suite(self.config, self.settings)
        try:
            origin = self.runner.origin(target)
        except CaptureFailed:
            # Each of its tests reports this. The other targets still run.
            origin, complete = (
                Origin(target.compiler, "", target.architecture, target.device),
                False,
            )
        self.declare(target.name, origin, replayed=target.replayed, complete=complete)

    def _check_options(self) -> None:
        from harness.diff.policy import Policy

        Policy.from_table(self.settings.diff)
        _ = self.time_against
        wanted, targets = self.option("against"), self.run.manifest.targets
        if (
            wanted
            and targets
            and not any(self.baselines.against(t.origin, wanted) for t in targets)
        ):
            raise HarnessError(f"the baselines of {wanted} are for none of this run's compilers")

    def note_error(self, message: str) -> None:
        self._errors.append(message)
        if self.config.getoption("collectonly") or not (self._run or self.option("out")):
            return
        with self._manifest_lock():
            self.run.update(errors=list(dict.fromkeys([*self.run.manifest.errors, message])))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and self.option("out"):
            last_line = report.longreprtext.strip().rpartition("\n")[2].lstrip("E ")
            self.note_error(f"cannot collect {report.nodeid}: {last_line}")
            self._errors.pop()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, Any]:
        outcome = yield
        if self._run and not self._is_worker:
            from harness.plugin.benchmark_table import publish

            publish(self.config, self._run)
        return outcome

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._is_worker or self.config.getoption("collectonly"):
            return
        if self._run or self.option("out"):
            try:
                close_run(self.run, self.settings)
            except HarnessError as error:
                self._run = None  # There is no report to sum up.
                print(f"\nharness: {printable(str(error))}", file=sys.stderr)
                session.exitstatus = pytest.ExitCode.INTERRUPTED
                return
            if self.run.exit_code() == 1 and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._run and not self._is_worker:
            from harness.report.terminal import run_lines

            terminalreporter.section("ir-harness")
            for line in run_lines(self._run):
                terminalreporter.line(line)

    def _manifest_lock(self) -> Any:
        return locked(self.run.folder / "work" / "manifest.lock")

    def _show_progress(self, message: str) -> None:
        capturing = self.config.pluginmanager.getplugin("capturemanager")
        if capturing is None:
            print(printable(message), file=sys.stderr)
            return
        with capturing.global_and_fixture_disabled():
            print(f"\n{printable(message)}", end=" ", file=sys.stderr, flush=True)


@contextmanager
def _as_usage_error(session: Session | None = None) -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        if session:
            session.note_error(str(error))
        raise pytest.UsageError(printable(str(error))) from None
