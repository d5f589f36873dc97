"""The plugin of a pytest that `harness.runner.subruns` started: it bends the options to the job."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import msgspec
import pytest

from harness.child.checkout import redirect_imports
from harness.plugin.listing import Lister
from harness.plugin.state import JOB
from harness.runner.subruns import Job, Purpose

#: The command that started us may have been given any of these, for its own run.
_RESET = {
    "numprocesses": 0,
    "dist": "no",
    "tx": [],
    "xmlpath": None,
    "basetemp": None,
    "maxfail": 0,
    "lf": False,
    "stepwise": False,
    "usepdb": False,
    "continue_on_collection_errors": True,
    "harness_run_id": None,
    "harness_strict": False,
    "harness_against_commit": None,
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--harness-job", type=Path, help=argparse.SUPPRESS)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    text = early_config.known_args_namespace.harness_job.read_bytes()
    early_config.stash[JOB] = job = msgspec.json.decode(text, type=Job)
    redirect_imports(job.root)
    sys.path.insert(0, job.root)
    early_config.known_args_namespace.file_or_dir = _present(job)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> object:
    job = config.stash[JOB]
    listing = job.purpose == Purpose.LIST
    vars(config.option).update(
        _RESET,
        harness_target=job.targets,
        harness_out=None if listing else str(Path(job.folder, "run")),
    )
    # With no path at all, pytest would collect the whole project.
    config.args[:] = _present(job) or [job.folder]
    if listing:
        config.pluginmanager.register(Lister(job))
    return (yield)


def _present(job: Job) -> list[str]:
    return [test for test in job.tests if Path(job.root, test.partition("::")[0]).exists()]
