"""`harness.load` and `harness.compare`: any source of IR, a stored case included."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable

from harness import dialects, ir
from harness.dialects.sources import is_path
from harness.errors import HarnessError
from harness.store.entries import EntryStore

if TYPE_CHECKING:
    from harness.diff import Diff
    from harness.query import QueryableProgram


def load(
    source: Any, *, scheduled: bool = False, custom_ops: Iterable[str] = ()
) -> QueryableProgram:
    """Read a compiler's IR into a program that answers questions.

    Args:
        source: A path, which can be a case's folder in a run or in the baselines; text; bytes; a
            parsed dict; a compiled PopTorch model; or a PopART session.
        scheduled: The ops are known to be listed in schedule order.
        custom_ops: Op types of your own, so that a query can check for their absence.

    Returns:
        The program, with calls inlined.

    Raises:
        HarnessError: The source cannot be read, holds no IR, or is over a limit.

    Example:
        >>> bert = load("baselines/poplar-3.4-ipu2/bert.pretraining")
        >>> len(bert.stashes())
        8
    """
    from harness.query import queryable

    return queryable(read_program(source, scheduled=scheduled), custom_ops=custom_ops)


def compare(before: Any, after: Any, *, schedule: bool = False) -> Diff:
    """Say what changed between two programs, whatever their names and generated ids.

    Args:
        before: A program, or anything that `load` takes.
        after: The same.
        schedule: Also report ops that run in another order.

    Returns:
        The findings, the gravest first, and which op is which.

    Raises:
        HarnessError: Either side cannot be loaded.

    Example:
        >>> old, new = (f"baselines/poplar-{sdk}-ipu2/vit.training" for sdk in ("3.1", "3.4"))
        >>> compare(old, new).major[0].kind
        'now copied'
    """
    from harness import diff

    return diff.compare(load(before), load(after), schedule=schedule)


def read_program(source: Any, *, scheduled: bool = False) -> ir.Program:
    folder = _case_folder(Path(source)) if is_path(source) else None
    if folder is None:
        return dialects.load(source, scheduled=scheduled)
    store = EntryStore(folder.parent)
    entry = store.get(folder.name)
    if entry is None:
        raise HarnessError(f"{source}: this is a folder, and not one that holds a case's IR")
    return store.program(entry)


def _case_folder(path: Path) -> Path | None:
    if path.name == "ir.json" and any(path.parent.glob("ir.*.json.gz")):
        path = path.parent
    return path.resolve() if os.path.isdir(path) else None
