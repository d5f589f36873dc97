"""The package as someone else's repository meets it."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from harness.diff.findings import Measure
from harness.diff.policy import Policy
from harness.settings import find_settings
from tests.plugin.conftest import Project

ROOT = Path(__file__).resolve().parents[2]


def test_the_wheel_holds_every_file_of_the_package_and_needs_no_compiler(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "harness", source / "harness", ignore=shutil.ignore_patterns("__pyc*"))
    for name in ("pyproject.toml", "README.md", "pytest_ir_harness.py"):
        shutil.copy(ROOT / name, source)
    expected = {str(p.relative_to(source)) for p in source.glob("harness/**/*") if p.is_file()}
    build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected | {"pytest_ir_harness.py"} <= set(wheel.namelist())
        metadata = wheel.read(next(n for n in wheel.namelist() if n.endswith("METADATA"))).decode()
    required = [line.lower() for line in metadata.splitlines() if line.startswith("Requires-Dist")]
    assert required
    assert not [line for line in required if "torch" in line or "popart" in line]


def test_init_adds_to_what_is_there_and_overwrites_nothing(tmp_path, cli):
    (tmp_path / "pyproject.toml").write_bytes(b'[project]\r\nname = "mine"')
    cli("init", tmp_path)
    (tmp_path / "cases/first/model.py").write_text("# mine")
    settings = (tmp_path / "pyproject.toml").read_bytes()
    assert settings.startswith(b'[project]\r\nname = "mine"\r\n\r\n[tool.ir-harness]\r\n')
    policy = Policy.from_table(find_settings(tmp_path).diff)
    assert (policy.fail_on, len(policy.thresholds)) == ("cost", len(Measure))
    assert cli("init", tmp_path).exit_code == 0
    assert (tmp_path / "pyproject.toml").read_bytes() == settings
    assert (tmp_path / "cases/first/model.py").read_text() == "# mine"
    assert (tmp_path / ".gitignore").read_text() == "/reports/\n"


def test_a_copy_of_the_first_case_is_collected_beside_it(tmp_path, cli, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    cli("init")
    shutil.copytree("cases/first", "cases/second")
    (tmp_path / "cases/first/test_plain.py").write_text("def test_plain(): pass")
    shutil.copy("cases/first/test_plain.py", "cases/second")
    assert (
        cli("run", "--co", "cases/first/test_plain.py", "cases/second/test_plain.py").exit_code == 0
    )
    assert "2 tests collected" in capfd.readouterr().out


def test_a_module_that_hides_the_package_is_named(project, cli):
    project.write("harness.py", "")
    assert "harness.py hides ir-harness" in cli("run").output


@pytest.mark.live_torch
def test_the_whole_loop_from_init_to_a_caught_change(tmp_path, cli, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    shutil.rmtree(tmp_path / "cases")
    cli("init")
    project.run("-k", "32", exits=0)
    assert "has no baselines yet" in project.output
    assert "1 new" in cli("accept", "out", "--reason", "first").output

    model = tmp_path / "cases/first/model.py"
    model.write_text(model.read_text().replace(".relu()", ".tanh()"))
    changed, missing = project.run(exits=1).results()
    assert "aten.tanh" in changed.message
    assert "no IR baseline" in missing.message
