"""Imports point one way, as docs/architecture.md draws them."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import networkx
import pytest

from harness.dialects import DIALECTS

PACKAGE = Path(__file__).resolve().parents[1] / "harness"
LAYERS = [
    {"errors", "enums", "collector", "text", "settings"},
    {"child"},
    {"ir"},
    {"dialects"},
    {"query", "diff", "numerics", "divergence", "timing"},
    {"store"},
    {"backends"},
    {"runner", "report"},
    {"bisection"},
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


def test_no_package_imports_one_above_it():
    edges = {
        (path.relative_to(PACKAGE).as_posix(), name.split(".")[1])
        for path in PACKAGE.glob("*/**/*.py")
        for name in imports(path)
        if name.startswith("harness.") and name != "harness.__version__"
    }
    assert len(edges) > 100
    assert not [(path, to) for path, to in edges if HEIGHT[to] > HEIGHT[path.split("/")[0]]]


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).replace(".__init__", "")


def test_no_import_cycle():
    """Imports for type checking count. The root's names load on first use, so it is left out."""
    files = {module_name(path): path for path in PACKAGE.rglob("*.py")}
    del files["harness"]
    graph = networkx.DiGraph()
    for module, path in files.items():
        for name in imports(path):
            graph.add_edge(module, name if name in files else name.rpartition(".")[0])
    assert len(graph) > 150
    assert [c for c in networkx.strongly_connected_components(graph) if len(c) > 1] == []


@pytest.mark.parametrize("one, other", [("report", "runner"), ("query", "diff")])
def test_packages_that_do_not_know_each_other(one, other):
    names = [name for path in (PACKAGE / one).rglob("*.py") for name in imports(path)]
    assert names and not [name for name in names if name.startswith(f"harness.{other}")]


@pytest.mark.parametrize("package", ["ir", "query", "diff"])
def test_the_core_names_no_compiler_and_no_op(package):
    compilers = re.compile(r"popart|poplar|torch|inductor|\baten\b|\bprims\b|\bfx\b", re.IGNORECASE)
    types = {name for dialect in DIALECTS.values() for name in dialect.vocabulary.types}
    # Words that begin a sentence can be op types too, as with "Add" or "Where".
    unmistakable = {name for name in types if re.search(r"[a-z][A-Z]|\.", name)}
    found = []
    for path in (PACKAGE / package).rglob("*.py"):
        text = path.read_text("utf-8")
        strings = {n.value for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Constant)}
        words = {*compilers.findall(text), *unmistakable.intersection(re.findall(r"[\w.]+", text))}
        words |= strings & (types - {"output"})
        words |= {s for s in strings if isinstance(s, str) and re.fullmatch(r"__[a-z]\w*[^_]", s)}
        found += [(path.name, word) for word in words]
    assert found == []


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
