"""A PyTorch user's project, from the command line."""

import pytest

from harness.store.records import CheckKind, Status
from tests.plugin.conftest import Project

pytest.importorskip("torch")
pytestmark = pytest.mark.live_torch

TESTS = """
import os
import torch
import harness

AFTER = "AFTER" in os.environ


class Counting(torch.nn.Module):
    calls = 0

    def forward(self, x):
        if AFTER:
            self.calls += 1
        return x @ x


def counter():
    return harness.TorchModel(Counting(), [torch.ones(32, 32)])


def test_steps(capture, numerics):
    numerics.baseline(capture("cases.test_net:counter").run(steps=2))


def test_own(baseline):
    compiled = torch.compile(lambda x: x.cos() if AFTER else x.sin())
    baseline.check(compiled, case="own", inputs=[torch.ones(4)])
"""


def test_new_recompiles_and_a_change_in_what_the_test_compiled_fail(tmp_path, monkeypatch):
    project = Project(tmp_path)
    (tmp_path / "cases/net/test_net.py").unlink()
    project.write("cases/test_net.py", TESTS)
    project.run("--target=torch", exits=0)
    accepted = project.python(
        "harness",
        "accept",
        "out",
        "--reason=first",
        "--part=ir",
        "--part=numerics",
    )
    assert accepted.returncode == 0, accepted.stdout
    monkeypatch.setenv("AFTER", "1")
    failed = {
        (result.test.partition("::")[2].partition("[")[0], check.kind): check
        for result in project.run("--target=torch", exits=1).results()
        for check in result.checks
        if check.status == Status.FAILED
    }
    assert "aten.cos" in failed["test_own", CheckKind.IR].explanation
    summary = failed["test_steps", CheckKind.RECOMPILES].summary
    assert summary.startswith("1 recompile while steps ran, up from 0")
    assert "calls" in summary
