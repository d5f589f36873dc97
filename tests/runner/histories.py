"""A project under git whose models replay real torch IR, and note each time they are built."""

import gzip
import os
import subprocess

from harness.store import Run
from tests.repositories import commit
from tests.runner.nights import HARNESS, TORCH
from tests.runner.projects import REPOSITORY

#: pytest-benchmark has git refresh its index, and both are slow to load.
QUIET_PLUGINS = "-p no:benchmark -p no:hypothesispytest"
LAYERS = """
import os
from pathlib import Path

def build(name, checkpoint):
    with open(os.environ["BUILDS"], "a") as file:
        print(name, file=file)
    return Path(os.environ["BUILDS"]).with_name(f"{'no_' * (not checkpoint)}checkpoint").read_text()
"""
TESTS = """
import pytest

@pytest.mark.parametrize("name", {names})
def test_net(capture, name):
    net = capture(f"cases.{{name}}.model:net")
    assert sum(op.recomputed for op in net.ir.ops) > 100
"""


def model(name, checkpoint=True, note=""):
    return f"""
from cases.layers import build

def net(checkpoint={checkpoint}):
    {note}
    return build({name!r}, checkpoint)
"""


class History:
    def __init__(self, folder, names=("a", "b")):
        self.root, self._builds = folder / "project", folder / "builds"
        for name in ("checkpoint", "no_checkpoint"):
            packed = (REPOSITORY / f"tests/ir/torch-bert-{name}.json.gz").read_bytes()
            (folder / name).write_bytes(gzip.decompress(packed))
        self.first = self.commit(
            {
                ".gitignore": "reports\n__pycache__\n.pytest_cache\n",
                "pyproject.toml": "[tool.ir-harness]\ntargets.torch.compiler = 'torch'\n",
                f"torch-{TORCH}.dist-info/METADATA": f"Name: torch\nVersion: {TORCH}\n",
                "cases/layers.py": LAYERS,
                "cases/test_nets.py": TESTS.format(names=list(names)),
                **{f"cases/{name}/model.py": model(name) for name in names},
            }
        )

    def commit(self, files=None, message="Edit"):
        return commit(self.root, files, message)

    def start(self, *arguments, cwd=".", program=HARNESS):
        self._builds.write_text("")
        env = {name: value for name, value in os.environ.items() if "PYTEST_" not in name}
        return subprocess.Popen(
            [*program, *arguments],
            cwd=self.root / cwd,
            env={**env, "BUILDS": str(self._builds), "PYTEST_ADDOPTS": QUIET_PLUGINS},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def harness(self, *arguments, exits, cwd="."):
        process = self.start(*arguments, cwd=cwd)
        output = process.communicate(timeout=300)[0]
        assert process.returncode == exits, output
        return output

    @property
    def builds(self):
        """The models that the last command built."""
        return sorted(self._builds.read_text().split())

    @property
    def latest(self):
        return Run(self.root / "reports/latest")
