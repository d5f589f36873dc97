"""The schedules that we ship are linted, and their commands are run."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.runner.projects import REPOSITORY

EXAMPLES = REPOSITORY / "examples"
WORKFLOW = EXAMPLES / "nightly.yml"


def cron_command():
    line = (EXAMPLES / "crontab").read_text().splitlines()[-1]
    schedule, command = re.fullmatch(r"((?:[\d*,/-]+ ){5})(.*)", line).groups()
    assert "%" not in command, f"cron would end the command of {schedule} there"
    return command


def lint(linter, *arguments, text):
    if not shutil.which(linter):
        pytest.skip(f"{linter} is not installed")
    return subprocess.run([linter, *arguments, "-"], input=text, capture_output=True, text=True)


@pytest.mark.parametrize("workflow", [WORKFLOW, EXAMPLES / "pull-request.yml"])
def test_the_workflow_passes_actionlint(workflow):
    config = ("-config-file", EXAMPLES / "actionlint.yaml")
    done = lint("actionlint", *config, text=workflow.read_text())
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    misspelt = workflow.read_text().replace("retention-days", "retention")
    assert "retention" in lint("actionlint", *config, text=misspelt).stdout


def test_the_cron_line_passes_shellcheck():
    done = lint("shellcheck", "--shell=sh", text=cron_command())
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.fixture
def shell(night, tmp_path):
    """Runs a line as a scheduler would, with next to no environment, on one failing case."""
    night.tests(wrong="mistake()")
    (tmp_path / "models").symlink_to(night.root)
    program = night.root / ".venv/bin/harness"
    program.parent.mkdir(parents=True)
    # One case needs no workers, which are slow to start.
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m harness "$@" -n0\n')
    program.chmod(0o755)
    kept = ("IR_HARNESS_LOCKS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD", "PYTEST_PLUGINS")
    variables = {"HOME": tmp_path, "PATH": "/usr/bin:/bin", **{k: os.environ[k] for k in kept}}

    def shell(line, **more):
        env = {**variables, **more}
        return subprocess.run(line, shell=True, env=env, capture_output=True, text=True)

    return shell


def test_the_cron_line_mails_a_failure(shell, night):
    mail = shell(cron_command()).stdout
    assert "mistake on torch raised an error" in mail and "Report: reports/2" in mail
    assert night.outcomes() == {"wrong": "failed"}


def test_the_workflows_steps_fail_the_job_and_publish_the_summary(shell, night):
    run, publish = re.findall(r"^ +run: ([^|].*)", WORKFLOW.read_text(), re.M)
    assert shell(run).returncode == 1
    shell(publish, GITHUB_STEP_SUMMARY="page.md")
    assert "raised an error" in (night.root / "page.md").read_text()
