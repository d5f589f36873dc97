"""For the tests on an enabled Poplar SDK."""

import pytest
from msgspec.structs import replace

from harness.runner import Runner, resolve_targets
from harness.settings import Settings
from harness.store import Manifest, Run
from tests.conftest import ROOT


@pytest.fixture
def run(tmp_path):
    return Run.create(tmp_path / "run", Manifest(id="run", started="2026-01-01T00:00:00Z"))


@pytest.fixture
def runner(run):
    return Runner(run, Settings(ROOT, retries=0))


@pytest.fixture
def offline():
    (target,) = resolve_targets(Settings(ROOT), ["sdk"])
    return replace(target, device="offline")
