import pytest

from tests.recordings import recording_text
from tests.runner.projects import Project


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
