"""Makes a process in a checkout of another commit import that commit's code."""

from __future__ import annotations

import os
import sys
from pathlib import Path

#: In a checkout's top folder: the path of the working tree that it stands for.
WORKING_TREE = ".harness-working-tree"


def find_checkout(folder: Path) -> tuple[Path, Path] | None:
    """The top of the checkout that holds a folder, if one does, and that of its working tree."""
    for top in (folder, *folder.parents):
        if (top / WORKING_TREE).is_file():
            return top, Path(os.fsdecode((top / WORKING_TREE).read_bytes()))
    return None


def redirect_imports(project: str) -> None:
    """Point PYTHONPATH and editable installs at the checkout that holds `project`, if one does.

    Otherwise both sides of a comparison would import today's code, and agree.
    """
    if not (found := find_checkout(Path(project))):
        return
    checkout, tree = found

    def moved(entry: str) -> str:
        path = Path(entry).resolve()
        if other := find_checkout(path):  # A process in another checkout may have started us.
            path = other[1] / path.relative_to(other[0])
        if tree not in (path, *path.parents):
            return entry
        there = checkout / path.relative_to(tree)
        # What git ignores, such as a virtual environment, is only linked.
        return entry if there.resolve() == path else str(there)

    sys.path[:] = map(moved, sys.path)
    if "PYTHONPATH" in os.environ:
        entries = os.environ["PYTHONPATH"].split(os.pathsep)
        os.environ["PYTHONPATH"] = os.pathsep.join(map(moved, entries))
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable___"):  # setuptools maps each package to its folder.
            module.MAPPING.update({key: moved(path) for key, path in module.MAPPING.items()})
