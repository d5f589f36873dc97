"""Diffs between stored programs. Those of an open run are cached for its workers and its report."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Tuple

import msgspec

from harness.errors import HarnessError
from harness.store.entries import EntryStore
from harness.store.files import write_text
from harness.store.records import Entry
from harness.store.runs import Run

if TYPE_CHECKING:
    from harness.diff import Diff
    from harness.ir import Program

Stored = Tuple[EntryStore, Entry]
_Pairs = Tuple[Tuple[int, int], ...]


def diffs_folder(run: Run) -> Path:
    """Scratch: whoever closes or resumes the run removes it."""
    return run.folder / "work" / "diffs"


def stored_diff(run: Run, before: Stored, after: Stored) -> Diff:
    """The diff of two IR entries. Equal digests need none, and any other pair is compared once."""
    from harness.diff import Diff, Finding, compare

    new = after[0].program(after[1])
    if before[1].sha256 == after[1].sha256:
        return empty_diff(new)
    old = before[0].program(before[1])
    path = diffs_folder(run) / f"{before[1].sha256}-{after[1].sha256}"
    with suppress(OSError, ValueError, msgspec.ValidationError):  # It can be worked out again.
        fields = Tuple[Tuple[Finding, ...], _Pairs, _Pairs, Tuple[str, ...]]
        return Diff(old, new, *msgspec.convert(json.loads(path.read_bytes()), fields))
    diff = compare(old, new)
    if not run.manifest.finished:
        with suppress(HarnessError):
            write_text(path, json.dumps(msgspec.to_builtins(msgspec.structs.astuple(diff)[2:])))
    return diff


def empty_diff(program: Program) -> Diff:
    """The diff of a program with itself."""
    from harness.diff import Diff

    return Diff(program, program, (), tuple((op.index, op.index) for op in program.ops))


def equivalent(first: Stored, second: Stored) -> bool:
    """Whether two entries have the same content, or IR that differs only in names and order."""
    from harness.diff import compare

    (store, entry), (other_store, other) = first, second
    return entry.has_content_of(other) or (
        entry.part == "ir" and compare(store.program(entry), other_store.program(other)).equal
    )
