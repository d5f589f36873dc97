"""Diffs between a run's stored programs, shared by its workers and its report while it lasts."""

from __future__ import annotations

import json
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Tuple

from msgspec import Struct
from msgspec.structs import astuple

from harness.errors import HarnessError
from harness.store.entries import EntryStore
from harness.store.files import write_text
from harness.store.records import Entry
from harness.store.runs import Run

if TYPE_CHECKING:
    from harness.diff import Diff

Stored = Tuple[EntryStore, Entry]


def diffs_folder(run: Run) -> Path:
    """Scratch: whoever closes or resumes the run removes it."""
    return run.folder / "work" / "diffs"


def stored_diff(run: Run, before: Stored, after: Stored) -> Diff:
    """The diff of two IR entries. Equal digests need none, and any other pair is compared once."""
    from harness.diff import Diff, compare

    new = after[0].program(after[1])
    if before[1].sha256 == after[1].sha256:
        return Diff(new, new, (), tuple((op.index, op.index) for op in new.ops))
    old = before[0].program(before[1])
    path = diffs_folder(run) / f"{before[1].sha256}-{after[1].sha256}"
    with suppress(OSError, ValueError, KeyError, TypeError):  # It can be worked out again.
        return Diff(old, new, *_restored(json.loads(path.read_bytes())))
    diff = compare(old, new)
    if not run.manifest.finished:
        with suppress(HarnessError):
            write_text(path, json.dumps(_plain(astuple(diff)[2:])))
    return diff


def _plain(value: Any) -> Any:
    """JSON that names each record's class: on Python 3.8, msgspec cannot read their annotations."""
    if isinstance(value, (Struct, Enum)):
        fields = (value.value,) if isinstance(value, Enum) else astuple(value)
        return {type(value).__name__: _plain(fields)}
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        ((name, fields),) = value.items()
        return _classes()[name](*_restored(fields))
    return tuple(map(_restored, value)) if isinstance(value, list) else value


@lru_cache(maxsize=None)
def _classes() -> dict[str, Any]:
    from harness.diff import findings

    classes = {name: each for name, each in vars(findings).items() if isinstance(each, type)}
    return {name: each for name, each in classes.items() if issubclass(each, (Struct, Enum))}
