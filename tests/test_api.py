"""The public API as an editor sees it: its types, and the examples in its docstrings."""

import doctest
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import harness

ROOT = Path(__file__).resolve().parents[1]
USERS_FILE = """
import harness

program: harness.Program = harness.load("ir.json")
reveal_type(program.select("MatMul")[0].inputs[0].shape)
reveal_type(harness.compare(program, program).findings[0].kind)
harness.lod
program.selct
"""


def test_mypy_sees_the_real_types(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "user.py").write_text(USERS_FILE)
    # As for an installed package, mypy reads our source and reports only on the user's.
    options = ["--no-error-summary", "--follow-imports=silent"]
    command = [sys.executable, "-m", "mypy", *options, tmp_path / "user.py"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    shape, kind, function, method = said
    assert "tuple[int, ...]" in shape.replace("builtins.", "") and "findings.Kind" in kind
    assert 'no attribute "lod"' in function and 'no attribute "selct"' in method


def test_every_program_is_a_harness_program():
    path = ROOT / "baselines/poplar-3.4-ipu2/mlp.training-optimizer=sgd"
    text = str(ROOT / "tests/ir/data/poptorch-debug.log")
    diff = harness.compare(path, text)
    assert all(
        isinstance(p, harness.Program) for p in (harness.load(path), diff.before, diff.after)
    )


@pytest.mark.parametrize("name", ["store.loading", "query.program", "ir.patterns"])
def test_examples_run(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    bert = harness.load("baselines/poplar-3.4-ipu2/bert.pretraining")
    result = doctest.testmod(importlib.import_module(f"harness.{name}"), extraglobs={"bert": bert})
    assert result.attempted > 2 and not result.failed
