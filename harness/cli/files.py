"""What a FILE argument can be."""

from __future__ import annotations

from pathlib import Path

from harness.errors import HarnessError
from harness.ir import Program, load


def read_program(argument: str) -> Program:
    """An IR file or log, `-` for standard input, or a case's folder in a run or in baselines."""
    path = Path(argument)
    folder = path.parent if path.name == "ir.json" and any(path.parent.glob("ir.*.gz")) else path
    if not folder.is_dir():
        return load(argument if argument == "-" else path)
    from harness.store import Shelf

    folder = folder.resolve()
    shelf = Shelf(folder.parent)
    entry = shelf.get(folder.name)
    if entry is None:
        raise HarnessError(f"{argument}: this is a folder, and not one that holds a case's IR")
    return shelf.program(entry)
