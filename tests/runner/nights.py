"""A project that is used through the `harness` command, as a scheduler or a person would."""

import gzip
import sys
import textwrap
from xml.etree import ElementTree

from harness.store import Baselines, Run
from tests.runner.projects import REPOSITORY

HARNESS = (sys.executable, "-m", "harness")
TORCH = "2.13.0"


def recorded_torch_ir():
    path = REPOSITORY / "tests/ir/torch-bert-no_checkpoint.json.gz"
    return gzip.decompress(path.read_bytes()).decode()


class Night:
    def __init__(self, project):
        self.project, self.root = project, project.root
        self.reports = self.root / "reports"
        (self.root / "cases").mkdir()
        # A torch target is only asked its version. This is the one that recorded the IR.
        metadata = self.root / f"torch-{TORCH}.dist-info/METADATA"
        metadata.parent.mkdir()
        metadata.write_text(f"Name: torch\nVersion: {TORCH}\n")
        self.settings("")

    def settings(self, text):
        lines = ["[tool.ir-harness]", "retry-delay = 0.01", "targets.torch.compiler = 'torch'"]
        (self.root / "pyproject.toml").write_text("\n".join([*lines, text]))

    def tests(self, text="", **captures):
        """A test for each keyword, which captures `misbehaving`'s function of that call."""
        lines = ["import os, signal, time, pytest"]
        for name, call in captures.items():
            function, _, parameters = call.partition("(")
            lines += [
                f"def test_{name}(capture):",
                f"  capture('misbehaving:{function}', {parameters}",
            ]
        (self.root / "cases/test_night.py").write_text("\n".join([*lines, textwrap.dedent(text)]))

    def start(self, *arguments, before=()):
        return self.project.start(*before, *HARNESS, *map(str, arguments))

    def finish(self, process, status):
        output = process.communicate(timeout=120)[0]
        assert process.returncode == status, output
        return output

    def run(self, folder="reports/latest"):
        return Run(self.root / folder)

    def outcomes(self, folder="reports/latest"):
        return {short(result.test): result.outcome for result in self.run(folder).results()}

    def summary(self, folder="reports/latest"):
        return (self.root / folder / "summary.md").read_text()

    def junit(self, folder="reports/latest"):
        """Each test's element there: "failure", "error" or "skipped", or None if it passed."""
        assert (self.root / folder / "index.html").stat().st_size
        assert (self.root / folder / "summary.md").stat().st_size
        tests = ElementTree.parse(self.root / folder / "junit.xml").iter("testcase")
        bad = ("failure", "error", "skipped")
        return {short(t.get("name")): next((c.tag for c in t if c.tag in bad), None) for t in tests}

    def baseline_files(self):
        folder = Baselines(self.root / "baselines").folder
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def short(test):
    return test.rpartition("test_")[2].partition("[")[0]
