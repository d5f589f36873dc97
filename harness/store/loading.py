"""`harness.load` and `harness.compare`: any source of IR, a stored case included."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable

from harness import dialects, ir
from harness.dialects.sources import is_path
from harness.errors import HarnessError
from harness.store.shelf import Shelf

if TYPE_CHECKING:
    from harness.diff import Diff
    from harness.query import QueryableProgram


def load(
    source: Any, *, scheduled: bool = False, custom_ops: Iterable[str] = ()
) -> QueryableProgram:
    """Read a path, text, bytes, a parsed dict, a compiled PopTorch model or a PopART session.

    The path can be a case's folder, in a run or in the baselines. Pass `scheduled` when the ops are
    known to be listed in schedule order. `custom_ops` are op types of your own, so that a query can
    check for their absence.
    """
    from harness.query import queryable

    return queryable(read_program(source, scheduled=scheduled), custom_ops=custom_ops)


def compare(before: Any, after: Any, *, schedule: bool = False) -> Diff:
    """What changed between two programs, or two of anything that `load` takes.

    Names, generated ids and the order of ops do not count, unless `schedule` asks for the order.
    """
    from harness import diff

    return diff.compare(read_program(before), read_program(after), schedule=schedule)


def read_program(source: Any, *, scheduled: bool = False) -> ir.Program:
    folder = _case_folder(Path(source)) if is_path(source) else None
    if folder is None:
        return dialects.load(source, scheduled=scheduled)
    shelf = Shelf(folder.parent)
    entry = shelf.get(folder.name)
    if entry is None:
        raise HarnessError(f"{source}: this is a folder, and not one that holds a case's IR")
    return shelf.program(entry)


def _case_folder(path: Path) -> Path | None:
    if path.name == "ir.json" and any(path.parent.glob("ir.*.json.gz")):
        path = path.parent
    return path.resolve() if os.path.isdir(path) else None
