"""The hooks that plan a run after collection, and close it when pytest ends."""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generator, Iterator, Sequence

import pytest

from harness.errors import HarnessError
from harness.plugin.benchmark_table import publish
from harness.plugin.context import Context
from harness.plugin.encoding import Encoding
from harness.plugin.explanations import as_usage_error
from harness.plugin.outcomes import CONTEXT, Outcomes
from harness.plugin.selection import (
    choose_tests,
    leave_out,
    narrowed_targets,
    target_of,
    uses,
    whole_suite,
)
from harness.plugin.state import JOB, SessionState
from harness.report import write_reports
from harness.runner import CaptureFailed, Target
from harness.runner.closing import close_run
from harness.settings import find_settings
from harness.store import Origin, Run, archive
from harness.store.runs import stored_id
from harness.text import printable

if TYPE_CHECKING:
    from harness.report.signoff import SignOff


class Session:
    def __init__(self, config: pytest.Config, started: float) -> None:
        run_id = config.getoption("harness_run_id") or archive.dated_id(started)
        with as_usage_error():
            job = config.stash.get(JOB, None)
            settings = job.settings() if job else find_settings(config.rootpath)
            self.state = SessionState(config, settings, run_id)
        self._is_worker = hasattr(config, "workerinput")
        self._collected: list[pytest.Item] = []
        self._error: HarnessError | OSError | None = None
        self._sign_offs: Sequence[SignOff] = ()
        config.pluginmanager.register(Outcomes(self.state))
        config.pluginmanager.register(Encoding(self.state))

    def join(self, folder: bytes) -> None:
        """Take up the run that an xdist worker opened."""
        if not self.state.dry:
            self.state.opened = self.state.opened or Run(Path(os.fsdecode(folder)))

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        try:
            targets = self.state.targets
        except HarnessError as error:
            # Said once, at the end of collection, rather than once for each file.
            self._error = error
            return
        names = [target.name for target in targets]
        metafunc.parametrize("_harness_target", targets, ids=names, indirect=True)

    def context(self, request: pytest.FixtureRequest) -> Context:
        context = Context(self.state, request, target_of(request.node))
        request.node.stash[CONTEXT] = context
        return context

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        with self._planning():
            if self._error:
                raise self._error
            choose_tests(self.state.config, items)
            if not self.state.job and (commit := self.state.commit):
                leave_out(self.state.config, items, commit.unchanged_tests(self.state.targets))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        state = self.state
        ours = list(filter(state.records, session.items))
        if not ours or state.dry or self._error:
            return
        if any(uses(item, "baseline") and not target_of(item) for item in ours):
            # Such a test may compile by itself, even in a fixture that outlives it.
            from harness.child.popart_capture import watch

            watch("popart")
            watch("poptorch")
        with self._planning():
            with state.run.locked():
                state.run.update(planned=[stored_id(item.nodeid) for item in ours])
            used = set(map(target_of, ours)) - {None}
            narrowed = narrowed_targets(set(self._collected) - set(session.items))
            whole = whole_suite(state.config, state.settings) and not (state.commit or state.job)
            for target in state.targets if used else ():
                if target in used:
                    self._declare(target, complete=whole and target not in narrowed)
            self._check_options()

    def _declare(self, target: Target, *, complete: bool) -> None:
        try:
            origin = self.state.runner.origin(target)
        except CaptureFailed:
            # Each of its tests reports this. The other targets still run.
            origin = Origin(target.compiler, "", target.architecture, target.device)
            complete = False
        self.state.declare(target.name, origin, replayed=target.replayed, complete=complete)

    def _check_options(self) -> None:
        """Raise now, once, what each test would otherwise raise."""
        from harness.diff.policy import Policy

        state = self.state
        Policy.from_table(state.settings.diff)
        _ = state.time_against
        wanted, origins = state.option("against"), [t.origin for t in state.run.manifest.targets]
        if wanted and origins and not any(state.baselines.against(o, wanted) for o in origins):
            raise HarnessError(f"the baselines of {wanted} are for none of this run's compilers")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and self.state.option("out"):
            last_line = report.longreprtext.strip().rpartition("\n")[2].lstrip("E ")
            self._note_error(f"cannot collect {report.nodeid}: {last_line}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, Any, Any]:
        outcome = yield
        if self.state.opened and self._closes_the_run:
            publish(self.state.config, self.state.opened)
        return outcome

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        state = self.state
        if self._closes_the_run and (state.opened or state.option("out")):
            try:
                close_run(state.run, state.settings, self._write_reports)
            except (HarnessError, OSError) as error:
                state.opened = None  # There is no report to sum up.
                print(f"\nharness: {printable(str(error))}", file=sys.stderr)
                session.exitstatus = pytest.ExitCode.INTERRUPTED
                return
            status, ours = session.exitstatus, state.run.exit_code()
            none_differs = state.run.manifest.compared and ours == 0
            if status == pytest.ExitCode.OK and ours == 1:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
            elif status == pytest.ExitCode.NO_TESTS_COLLECTED and none_differs:
                session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.state.opened and self._closes_the_run:
            from harness.report.terminal import run_lines

            terminalreporter.section("ir-harness")
            for line in run_lines(self.state.opened, self._sign_offs):
                terminalreporter.line(line)

    def _write_reports(self, run: Run) -> None:
        self._sign_offs = write_reports(run)

    @property
    def _closes_the_run(self) -> bool:
        return not (self._is_worker or self.state.dry)

    def _note_error(self, message: str) -> None:
        if not self.state.dry and (self.state.opened or self.state.option("out")):
            with suppress(HarnessError, OSError):  # The disk may be what is wrong.
                self.state.run.note_error(message)

    @contextmanager
    def _planning(self) -> Iterator[None]:
        """An error that stops the run before it begins is kept in its report too."""
        with as_usage_error():
            try:
                yield
            except (HarnessError, OSError) as error:
                self._error = error
                self._note_error(str(error))
                raise
