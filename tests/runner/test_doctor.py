import gzip

import pytest

from harness.store import Baselines
from tests.runner.projects import OFFLINE, case


@pytest.fixture
def recording(night, project, ir):
    (project.root / "recorded.json").write_text(ir)
    entry = project.runner().capture(OFFLINE, case("recorded"))
    Baselines(project.root / "baselines").accept(entry, project.run.captures("sdk"), "first")
    return next(project.root.glob("baselines/*/*/*.gz"))


def test_a_sound_project_has_its_targets_listed(night, recording, cli):
    result = cli("doctor")
    assert result.exit_code == 0 and result.output.endswith("Nothing is wrong.\n")
    assert "target recorded-3.4: replays poplar-3.4-ipu2" in result.output
    assert "target torch: torch 2.13, cpu" in result.output
    assert "torch-2.13-cpu has no baselines yet" in result.output
    assert "with no --target, a run uses: torch" in result.output


def test_every_problem_is_named_and_none_hides_another(night, recording, cli):
    recording.write_bytes(gzip.compress(b"{}"))
    (night.root / "popart.py").write_text("")
    night.settings("""
        health.ignore = ['no-such-rule']
        targets.gone.sdk = '/no/such/sdk'
        targets.pypi.device = 'offline'
        targets.many = {compiler = 'torch', launcher = 'no-such-launcher', instances = 2}
    """)
    result = cli("doctor")
    assert result.exit_code == 1 and result.output.endswith("5 problems.\n")
    for cause in ("is corrupt", "no-such-rule", "/no/such/sdk", "PyPI", "no-such-launcher"):
        assert cause in result.output
    assert "Log:" not in result.output  # Its folder is gone by now.


def test_a_named_target_that_is_missing_is_a_problem(night, cli):
    result = cli("doctor", "--target", "troch")
    assert result.exit_code == 1 and "Did you mean 'torch'" in result.output
