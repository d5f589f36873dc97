"""A project that is used through the `harness` command, as a scheduler or a person would."""

import gzip
import sys
import textwrap
from xml.etree import ElementTree

from harness.store import Baselines, Run
from tests.runner.projects import REPOSITORY

HARNESS = (sys.executable, "-m", "harness")


def recorded_torch_ir():
    path = REPOSITORY / "tests/ir/torch-bert-no_checkpoint.json.gz"
    return gzip.decompress(path.read_bytes()).decode()


class Night:
    def __init__(self, project):
        self.project, self.root = project, project.root
        self.reports = self.root / "reports"
        (self.root / "cases").mkdir()
        self.settings("")

    def settings(self, text):
        table = f"[tool.ir-harness]\ndefault-targets = ['torch']\nretry-delay = 0.01\n{text}\n"
        (self.root / "pyproject.toml").write_text(table)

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

    def harness(self, *arguments, status=0):
        return self.finish(self.start(*arguments), status)

    def finish(self, process, status):
        output = process.communicate(timeout=120)[0]
        assert process.returncode == status, output
        return output

    def run(self, folder="reports/latest"):
        return Run(self.root / folder)

    def outcomes(self, folder="reports/latest"):
        return {short(result.test): result.outcome for result in self.run(folder).results()}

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
