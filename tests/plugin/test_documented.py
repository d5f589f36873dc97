"""What an editor shows of the fixtures and of harness.numerics: types, and examples that run."""

import doctest
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from harness import History, fixtures, numerics
from harness.store import Run
from tests.plugin.conftest import Project
from tests.recordings import recording_text
from tests.repositories import commit

ROOT = Path(__file__).resolve().parents[2]
CLASSES = [fixtures.Capture, *(getattr(fixtures, n) for n in fixtures.__all__ if "Fixture" in n)]
CONFTEST = """
from harness.runner import Runner
from harness.store import Origin
Runner.origin = lambda *_: Origin("poplar", "3.4", "ipu2", "hardware")  # No SDK to ask.
"""
TYPES = {
    'capture("m:f")': "Capture",
    'capture("m:f").ir': "Program",
    'capture("m:f").run()': "Execution",
    'target.pick({">1": 3})': "int",
    "target.replayed": "bool",
    'numerics.elsewhere(capture("m:f"))["old"]': "Execution",
    'throughput.check(capture("m:f"))': "Verdict",
    'throughput.check(capture("m:f")).value': "float",
}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    shutil.rmtree(tmp_path / "cases")
    project.write("cases/net.py", Path(__file__).with_name("example_model.py").read_text())
    project.write("conftest.py", CONFTEST)
    project.write("pyproject.toml", "[tool.ir-harness.targets]\nnew = {}\nold = {}")
    project.write("1.json", recording_text("3.4", "mlp-sgd"))
    project.write("4.json", recording_text("3.4", "mlp-adamw"))
    return project


def test_mypy_sees_the_fixtures_types_in_a_users_file(tmp_path):
    pytest.importorskip("mypy")
    names = ("capture", "baseline", "target", "numerics", "throughput")
    arguments = ", ".join(f"{name}: fixtures.{name.title()}Fixture" for name in names)
    lines = [f"def test({arguments}) -> None:", *(f"reveal_type({code})" for code in TYPES)]
    lines.append('baseline.check(capture("m:f"), case=3)')
    (tmp_path / "user.py").write_text("from harness import fixtures\n" + "\n    ".join(lines))
    command = [sys.executable, "-m", "mypy", tmp_path / "user.py"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    revealed = re.findall(r'Revealed type is "(.*)"', output)
    assert len(revealed) == len(TYPES), output
    assert all(map(str.endswith, revealed, TYPES.values())), output
    assert re.findall(r"user.py.*error: (Argument \S+)", output) == ['Argument "case"']


def test_every_fixture_method_has_an_example_that_runs(project):
    pytest.importorskip("pytest_benchmark")
    tests = {}
    for owner in CLASSES:
        for name, method in vars(owner).items():
            if callable(method) and (name == "__call__" or not name.startswith("_")):
                examples = doctest.DocTestParser().get_examples(method.__doc__)
                assert examples, name
                # These need Poplar with pva, and torch: tests/divergence calls the second.
                if name in ("check_fit", "eager"):
                    continue
                body = "".join(example.source for example in examples)
                used = re.findall(
                    r"\b(capture|baseline|target|numerics|throughput|benchmark)\b", body
                )
                head = f"def test_{owner.__name__}_{name}({', '.join(sorted(set(used)))}):\n"
                tests[owner, name] = head + textwrap.indent(body, "    ")
    project.write("cases/test_examples.py", "\n".join(tests.values()))
    project.run("--target=new", "--target=old", "-k", "not old]", exits=0)
    assert [result.ran_to_end for result in Run(project.root / "out").results()] == [True] * len(
        tests
    )


def test_a_commits_own_test_gives_the_values_to_compare_with(project):
    project.write(
        "cases/test_summary.py",
        "def test_summary(capture, numerics):\n"
        "    run = capture('cases.net:model').run(steps=2)\n"
        "    numerics.baseline(run, values=10 * sum(run.outputs))\n",
    )
    commit(project.root)
    model = project.root / "cases/net.py"
    model.write_text(model.read_text().replace("self.weight += 1", "self.weight += 2"))
    project.run("--target=new", "--against-commit=HEAD", exits=1)
    assert "expected 30, found 60" in project.output


def test_weights_that_a_cast_changes_are_a_warning(project):
    project.write(
        "cases/test_cast.py",
        "import numpy, pytest\n@pytest.mark.parametrize('w', [0.5, 0.1])\n"
        "def test_it(capture, w):\n"
        "    capture('cases.net:model').run(weights={'w': numpy.float64(w)})",
    )
    exact, rounded = project.run("--target=new", exits=0).results()
    assert not exact.checks
    assert [(check.kind, check.status) for check in rounded.checks] == [("cast", "warning")]
    assert "1 supplied weight changed when cast" in project.output


@pytest.mark.parametrize(
    "name", [*sorted({*numerics.__all__} - {"DEFAULT_MARGIN", "Comparison"}), ""]
)
def test_the_example_of_a_public_function_gives_what_it_shows(name, tmp_path, monkeypatch):
    (tmp_path / "reports").mkdir()
    shutil.copy(ROOT / "tests/store/format1/history.sqlite", tmp_path / "reports")
    monkeypatch.chdir(tmp_path)
    text = (getattr(numerics, name) if name else History.frame).__doc__
    names = {**vars(numerics), "np": np, "History": History}
    test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(test)
    assert attempted and not failed
