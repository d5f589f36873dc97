import pytest

from tests.recordings import recording_text
from tests.runner.nights import Night, recorded_torch_ir
from tests.runner.projects import Project, wait_until


@pytest.fixture
def ir():
    return recording_text("3.4", "vit-infer")


@pytest.fixture
def project(tmp_path, monkeypatch, ir):
    monkeypatch.setenv("IR_HARNESS_LOCKS", str(tmp_path / "locks"))
    for name in ("IR_HARNESS_IPUS", "POPLAR_SDK_ENABLED"):
        monkeypatch.delenv(name, raising=False)
    project = Project(tmp_path.resolve() / "a project")
    project.lay_out(ir)
    yield project
    project.clean_up()


@pytest.fixture
def night(project, monkeypatch):
    (project.root / "recorded.json").write_text(recorded_torch_ir())
    monkeypatch.chdir(project.root)
    # Other plugins only slow each start.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_ir_harness,xdist.plugin")
    yield Night(project)
    wait_until(lambda: not project.processes())
