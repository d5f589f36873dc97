"""Captures both sides of every edit, in one process of an SDK's Python.

python -m tests.edits.record popart      # or poptorch; renews popart.json.xz beside this file
"""

import json
import lzma
import sys
from importlib import import_module
from pathlib import Path

from harness.child.adapter import Device
from harness.child.popart_capture import watch


def captures(framework):
    """By the edit's name, the text of its captures before and after."""
    watch("popart")
    edits = import_module(f"tests.edits.{framework}_model")
    adapters = import_module(f"harness.child.{framework}_adapter")
    adapter = getattr(adapters, f"{framework.title()}Adapter")

    def capture(edit, applied):
        return adapter(edits.model(edit, applied), Device("offline", "ipu2")).compile_structure()

    unedited = capture("none", False)
    return {
        edit: [capture(edit, False) if both else unedited, capture(edit, True)]
        for edit, (both, _) in edits.EDITS.items()
    }


if __name__ == "__main__":
    (framework,) = sys.argv[1:]
    packed = lzma.compress(json.dumps(captures(framework)).encode())
    Path(__file__).with_name(f"{framework}.json.xz").write_bytes(packed)
