"""Diffs between a run's stored programs, shared by its workers and its report while it lasts."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Tuple

import msgspec

from harness.errors import HarnessError
from harness.store.entries import EntryStore
from harness.store.files import write_atomically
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
    fields = [f for f in msgspec.structs.fields(Diff) if f.name not in ("before", "after")]
    record = msgspec.defstruct("Kept", [(field.name, field.type) for field in fields])
    with suppress(OSError, msgspec.DecodeError):
        kept = msgspec.msgpack.decode(path.read_bytes(), type=record)
        return Diff(old, new, **msgspec.structs.asdict(kept))
    diff = compare(old, new)
    if not run.manifest.finished:
        values = {field.name: getattr(diff, field.name) for field in fields}
        with suppress(HarnessError, UnicodeError):  # It can be worked out again.
            write_atomically(path, msgspec.msgpack.encode(values))
    return diff
