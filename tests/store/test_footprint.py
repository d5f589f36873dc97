import pytest

from harness.store.footprint import footprint
from tests.repositories import write

PROJECT = {
    "cases/__init__.py": "",
    "cases/net/model.py": """
        import json
        import cases.patches
        import outside.layers
        from cases.blocks import BLOCKS

        def net():
            return BLOCKS["wide"], json.load(open("configs/net.json")), outside.layers.f()

        def other():
            return 1
        """,
    "cases/blocks.py": """
        import functools
        BLOCKS = {}

        def register(block):
            BLOCKS[block.__name__] = block

        @register
        def wide():
            return 8

        @functools.lru_cache()
        def unused():
            return 8
        """,
    "cases/patches.py": "import torch\ntorch.set_default_dtype(torch.float32)\n",
    "cases/elsewhere/model.py": "def net():\n    return 8\n",
}


@pytest.mark.parametrize(
    "path, old, new, matters",
    [
        ("cases/net/model.py", "return 1", "return 2", False),
        ("cases/net/model.py", "def net():", "def net():  # A comment.", False),
        ("cases/blocks.py", "def unused():", "def unused(x):", False),
        ("cases/elsewhere/model.py", "8", "9", False),
        ("cases/elsewhere/weights.npz", "", "x", False),
        ("cases/net/README.md", "", "x", False),
        ("train.py", "", "x", False),
        ("cases/blocks.py", "def wide():", "def wide(x):", True),
        ("cases/patches.py", "float32", "float64", True),
        ("cases/__init__.py", "", "print()", True),
        ("configs/net.json", "", "{}", True),
        ("configs/prompt.md", "", "x", True),
        ("lib/outside/README.md", "", "x", False),
        ("cases/net/weights.npz", "", "x", True),
        ("lib/outside/layers.py", "", "x", True),
        ("../outside/kernel.cpp", "", "x", True),
        ("cases/blocks.py", "return 8", "return 8 +", True),
    ],
)
def test_which_changes_can_touch_a_case(tmp_path, path, old, new, matters):
    before, after = tmp_path / "before", tmp_path / "after"
    write(before, PROJECT)
    write(after, {**PROJECT, path: PROJECT.get(path, "").replace(old, new)})
    was, now = (footprint(root, ["cases.net.model:net"]) for root in (before, after))
    assert was.same(now, ((after / path).resolve(),), after) != matters


def test_a_model_that_imports_by_name_may_run_any_python(tmp_path):
    source = "import importlib\ndef net(name):\n    return importlib.import_module(name)"
    write(tmp_path, {"model.py": source})
    found = footprint(tmp_path, ["model:net"])
    changed = (tmp_path / "blocks/wide.py", tmp_path / "notes.txt")
    assert found.reads(changed, tmp_path) == [changed[0]]
