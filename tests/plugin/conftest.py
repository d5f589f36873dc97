"""A user's project, with real recordings under its own case ids."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.store import FORMAT, Baselines, Entry, EntryStore, Origin, Run, identify
from tests.recordings import recording_text

MODEL = "def net(name):\n    return name\n"
TESTS = """
import pytest

@pytest.mark.parametrize("name", ["vit-train", "mlp-sgd"])
def test_net(capture, baseline, name):
    net = capture("cases.net.model:net", name=name)
    assert net.ir.select(family="matmul")
    baseline.check(net)
"""


class Project:
    def __init__(self, root):
        self.root = root
        self.baselines = Baselines(root / "baselines")
        self.write("pyproject.toml", "[tool.ir-harness]\n")
        self.write("cases/net/model.py", MODEL)
        self.write("cases/net/test_net.py", TESTS)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def entry(self, sdk, name):
        case = identify(self.root, "cases.net.model:net", {"name": name})
        origin = Origin("poplar", sdk, "ipu2", "offline")
        return Entry(format=FORMAT, part="ir", case=case, origin=origin)

    def record(self, sdk, *names):
        store = EntryStore(self.root / "scratch")
        for name in names:
            entry = store.put(self.entry(sdk, name), recording_text(sdk, name).encode())
            self.baselines.accept(entry, store, "for a test")

    def python(self, *arguments):
        return subprocess.run(
            [sys.executable, "-m", *map(str, arguments)],
            cwd=self.root,
            env={k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *arguments, exits):
        done = self.python("harness", "run", "--out", "out", *arguments)
        assert done.returncode == exits, done.stdout
        self.output = done.stdout
        return Run(self.root / "out")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project(Path(tmp_path))
    project.record("3.1", "vit-train", "mlp-sgd")
    project.record("3.4", "vit-train", "mlp-sgd")
    return project
