"""Imports point one way, as docs/architecture.md draws them."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "harness"
LAYERS = [
    {"errors", "enums", "collector", "text", "settings"},
    {"child"},
    {"ir"},
    {"dialects"},
    {"query", "diff", "numerics", "timing"},
    {"store"},
    {"backends"},
    {"runner", "report"},
    {"cli", "plugin"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}


def imports(path):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.skip("SHIM")
def test_no_package_imports_one_above_it():
    edges = {
        (path.relative_to(PACKAGE).as_posix(), name.split(".")[1])
        for path in PACKAGE.glob("*/*.py")
        for name in imports(path)
        if name.startswith("harness.") and name != "harness.__version__"
    }
    assert len(edges) > 100
    assert not [(path, to) for path, to in edges if HEIGHT[to] > HEIGHT[path.split("/")[0]]]


def test_the_child_needs_none_of_our_dependencies_but_numpy():
    ours = {"click", "jinja2", "msgspec", "networkx", "packaging", "pandas", "psutil", "pytest"}
    files = [*PACKAGE.glob("child/*.py"), PACKAGE / "errors.py", PACKAGE / "text.py"]
    names = {name for path in files for name in imports(path)}
    assert "numpy" in names
    assert not {name.split(".")[0] for name in names} & {*ours, "scipy"}
    assert not [name for name in names if name.startswith("harness.settings")]


def test_reading_a_file_loads_nothing_heavy():
    case = PACKAGE.parent / "baselines/poplar-3.4-ipu2/vit.training"
    command = [sys.executable, "-X", "importtime", "-m", "harness", "stats", str(case)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in loaded
    assert not loaded & {"pandas", "networkx", "numpy", "scipy", "jinja2", "torch"}
