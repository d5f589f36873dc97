"""What `harness run` adds to pytest: shards, resuming, and stopping cleanly."""

from __future__ import annotations

import argparse
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Generator

import pytest

from harness.errors import HarnessError
from harness.plugin.explanations import as_usage_error
from harness.plugin.selection import leave_out
from harness.runner.resuming import kept_tests
from harness.runner.shards import assign, parse_shard
from harness.runner.supervision import GRACE_SECONDS
from harness.store import Run, TestResult
from harness.store.durations import given_durations
from harness.store.merge import write_division
from harness.store.records import Outcome
from harness.store.runs import stored_id

_WATCH_SECONDS = 0.25


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ir-harness").addoption("--harness-parent", help=argparse.SUPPRESS)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    """By default xdist hands tests out in batches for good, and one worker ends long after the
    rest. Stealing evens that out, and keeps neighbours, which share compiles, on one worker.
    """
    if config.getoption("numprocesses", None) and config.option.dist == "no":
        config.option.dist = "worksteal"
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(SupervisedRun(config))


class SupervisedRun:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._run = Run(Path(config.getoption("harness_out")))
        self._stopping = False
        is_worker = hasattr(config, "workerinput")
        parent = os.getppid() if is_worker else int(config.getoption("harness_parent"))
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, self._interrupt_once)
        threading.Thread(target=_stop_when_orphaned, args=(parent,), daemon=True).start()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        tests = [stored_id(item.nodeid) for item in items]
        if shard := self._run.manifest.shard:
            index, count = parse_shard(shard)
            shards = assign(tests, given_durations(self._run), count)
            with as_usage_error():
                write_division(self._run, shards)
            tests = shards[index - 1]
        to_run = set(tests) - kept_tests(self._run)
        leave_out(self._config, items, {stored_id(item.nodeid) for item in items} - to_run)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str) -> None:
        """Models run in children, so a worker's death says nothing about one."""
        if self._stopping:
            return
        names = [target.name for target in self._run.manifest.targets]
        ids = f"-{crashitem.partition('[')[2].rstrip(']')}-"
        target = max((name for name in names if f"-{name}-" in ids), key=len, default="")
        message = "the pytest worker that was running this test died"
        with suppress(HarnessError):  # On a full disk, it is left as not finished.
            self._run.put_result(
                TestResult(test=crashitem, target=target, outcome=Outcome.BROKEN, message=message)
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._stopping = True

    def _interrupt_once(self, *_: object) -> None:
        """Ctrl-C comes from the terminal and again from our parent. The second must not cut
        the cleaning up short.
        """
        if not self._stopping:
            self._stopping = True
            raise pytest.Session.Interrupted("told to stop")


def _stop_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(GRACE_SECONDS)
    os._exit(pytest.ExitCode.INTERRUPTED)
