"""Changes to the baselines: one writer at a time, and all of a change or none of it.

A change is first written to `.pending/` in the baselines' folder. Writing its journal there
commits it, and its files are then moved into place, which takes no room on the disk. If the writer
is killed, the next one finishes a committed change and discards any other.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Dict, Iterator

import msgspec

from harness.errors import HarnessError
from harness.store.baselines import Baselines
from harness.store.entries import EntryStore, files_beside
from harness.store.files import read_record, write_record
from harness.store.locks import temporary_lock
from harness.store.records import FORMAT
from harness.text import plural

PENDING = ".pending"
_JOURNAL, _LOCK = "journal.json", ".lock"
_RECORDS = "*/*/*.json"


class _Journal(msgspec.Struct):
    """Each record's path in the baselines, with the digest of the file that was there, if any."""

    format: int
    written: Dict[str, str]
    removed: Dict[str, str]


@dataclass
class Transaction:
    #: Accept and renew into these, in place of the real ones.
    staged: Baselines
    #: The records of an interrupted change that was finished first. A rerun finds them done.
    finished: list[Path]
    #: The records of the entries to remove.
    removed: list[Path] = field(default_factory=list)


@contextmanager
def transaction(baselines: Baselines, say: Callable[[str], object]) -> Iterator[Transaction]:
    """Wait for other writers, then yield a change that lands only if the block raises nothing."""
    folder = baselines.folder
    with temporary_lock(folder / _LOCK, lambda: say(f"Waiting for another change to {folder}")):
        if finished := _finish(baselines):
            say(f"Finished an interrupted change to {plural(len(finished), 'baseline')}")
        change = Transaction(Baselines(folder / PENDING), finished)
        try:
            yield change
            _commit(change, folder)
        finally:
            _finish(baselines)


def _commit(change: Transaction, folder: Path) -> None:
    pending = change.staged.folder
    written = [folder / record.relative_to(pending) for record in pending.glob(_RECORDS)]
    for record in (*written, *change.removed):
        parent = next(filter(os.path.lexists, record.parents))
        if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
            raise HarnessError(f"cannot write in {parent}, so no baseline was changed")

    def digests(records: list[Path]) -> dict[str, str]:
        return {record.relative_to(folder).as_posix(): _digest(record) for record in records}

    if written or change.removed:
        journal = _Journal(FORMAT, digests(written), digests(change.removed))
        write_record(pending / _JOURNAL, journal)


def _finish(baselines: Baselines) -> list[Path]:
    """Apply the committed change, if any, and clear up. Returns its records."""
    pending, records = baselines.folder / PENDING, []
    if (pending / _JOURNAL).exists():
        journal = read_record(pending / _JOURNAL, _Journal)
        records = [baselines.folder / name for name in (*journal.written, *journal.removed)]
        try:
            _apply(journal, pending, baselines.folder)
        except OSError as error:
            raise HarnessError(
                f"the baselines are only partly changed: {error}. "
                "Mend that, then finish with `harness doctor --repair`"
            ) from error
    for leftover in baselines.leftovers():
        leftover.unlink()
    if pending.exists():
        (pending / _JOURNAL).unlink(missing_ok=True)
        shutil.rmtree(pending)
    return records


def _apply(journal: _Journal, pending: Path, folder: Path) -> None:
    """Safe to repeat. An entry that has changed since the commit, as by `git pull`, is kept."""
    for staged in sorted(pending.glob(_RECORDS)):
        place = staged.relative_to(pending)
        if journal.written.get(place.as_posix()) == _digest(folder / place):
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            for file in (*files_beside(staged), staged):  # The record last: it names the blob.
                shutil.move(str(file), folder / file.relative_to(pending))
    cases = set(folder.glob("*/*"))  # A journal cannot name a path outside these.
    for name, digest in journal.removed.items():
        record = folder / name
        if record.parent in cases and record.parent.is_dir() and _digest(record) in (digest, ""):
            EntryStore.remove(record)


def _digest(record: Path) -> str:
    return hashlib.sha256(record.read_bytes()).hexdigest() if record.exists() else ""
