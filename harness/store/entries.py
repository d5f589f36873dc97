"""Entries on disk, in one folder for each case."""

from __future__ import annotations

import gzip
import hashlib
import io
import re
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Iterator

import msgspec

from harness.dialects import load
from harness.errors import CorruptFile, HarnessError
from harness.ir.limits import MAX_BYTES
from harness.store.files import TEMPORARY, corrupt_file, read_record, write_atomically, write_record
from harness.store.records import Entry
from harness.text import size

if TYPE_CHECKING:
    from harness.ir import Program

#: Of arrays, after gunzip. IR has the limit of a loose file.
MAX_ARRAY_BYTES = 2 << 30
_BLOB = re.compile(r"(.+)\.[0-9a-f]{12}(\.json)?\.gz")


def file_name(text: str) -> str:
    """A name that is safe as one part of a path, and differs whenever the text does."""
    if re.fullmatch(r"[a-z0-9_][a-z0-9_.=+-]{0,149}", text):
        return text
    readable = re.sub(r"[^a-z0-9_.=+-]+", "_", text.lower())[:120].lstrip(".-=+")
    return f"{readable}_{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:10]}"


class EntryStore:
    """One set of baselines, or one target's captures in a run.

    An entry is a small JSON record that names its blob, and the blob is named by its content. So
    replacing the record is the one step that changes an entry, and that step is atomic.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)

    def case_folder(self, case_id: str) -> Path:
        return self.folder / file_name(case_id)

    def log(self, case_id: str) -> Path:
        return self.case_folder(case_id) / "log.txt"

    def path(self, case_id: str, part: str = "ir", variant: str = "") -> Path:
        name = file_name(f"{part}-{variant}" if variant else part)
        return self.case_folder(case_id) / f"{name}.json"

    def path_of(self, entry: Entry) -> Path:
        return self.path(entry.case.id, entry.part, entry.variant)

    def paths(self, part: str | None = None) -> list[Path]:
        patterns = (f"*/{part}.json", f"*/{part}-*.json") if part else ("*/*.json",)
        return sorted(path for pattern in patterns for path in self.folder.glob(pattern))

    def get(self, case_id: str, part: str = "ir", variant: str = "") -> Entry | None:
        path = self.path(case_id, part, variant)
        return self.read(path) if path.exists() else None

    def entries(self, part: str | None = None) -> list[Entry]:
        entries = map(self.read, self.paths(part))
        return [entry for entry in entries if part in (None, entry.part)]

    def put(self, entry: Entry, blob: bytes | None = None) -> Entry:
        """Without a blob, an entry that names one must already have it in this store."""
        path = self.path_of(entry)
        if blob is not None:
            if len(blob) > _limit(entry):
                raise HarnessError(f"cannot store {path}: the limit is {size(_limit(entry))}")
            digest = hashlib.sha256(blob).hexdigest()
            name = f"{path.stem}.{digest[:12]}{'.json' if entry.part == 'ir' else ''}.gz"
            entry = msgspec.structs.replace(entry, blob=name, sha256=digest)
            write_atomically(path.with_name(name), gzip.compress(blob, 6, mtime=0))
        write_record(path, entry)
        for other in _blobs(path):
            if other.name != entry.blob:
                other.unlink(missing_ok=True)
        return entry

    def copy(self, entry: Entry, source: EntryStore) -> Entry:
        return self.put(entry, source.blob(entry) if entry.blob else None)

    @staticmethod
    def remove(record: Path) -> None:
        """Remove a record, its summary and blobs, and its case's folder if that is left empty."""
        for file in (record, *files_beside(record)):
            file.unlink(missing_ok=True)
        if not any(record.parent.iterdir()):
            record.parent.rmdir()

    def leftovers(self) -> Iterator[Path]:
        """What a killed write leaves: temporary files, and blobs that a sound one has replaced."""
        yield from self.folder.glob(f"*/{TEMPORARY}")
        for path in self.paths():
            if len(blobs := _blobs(path)) > 1:
                with suppress(HarnessError):  # After a merge conflict, either may be wanted.
                    if (entry := self.read(path)).blob and self.blob(entry):
                        yield from (blob for blob in blobs if blob != self._blob_path(entry))

    def blob(self, entry: Entry) -> bytes:
        return _read_blob(self._blob_path(entry), entry.sha256, _limit(entry))

    def program(self, entry: Entry) -> Program:
        return _read_program(self._blob_path(entry), entry.sha256)

    def _blob_path(self, entry: Entry) -> Path:
        return self.case_folder(entry.case.id) / Path(entry.blob).name

    def read(self, path: Path) -> Entry:
        entry = read_record(path, Entry)
        if self.path_of(entry) != path:
            raise CorruptFile(f"{path} is out of place: it is the {entry.part} of {entry.case.id}")
        return entry


def files_beside(record: Path) -> list[Path]:
    """The blobs and the summary that there are for a record."""
    return [*_blobs(record), *filter(Path.exists, [record.with_suffix(".txt")])]


def _blobs(record: Path) -> list[Path]:
    named = ((path, _BLOB.fullmatch(path.name)) for path in record.parent.iterdir())
    return [path for path, match in named if match and match[1] == record.stem]


def _limit(entry: Entry) -> int:
    return MAX_BYTES if entry.part == "ir" else MAX_ARRAY_BYTES


def _read_blob(path: Path, sha256: str, limit: int) -> bytes:
    buffer = io.BytesIO()
    try:
        with gzip.open(path) as file:
            while buffer.tell() <= limit and (chunk := file.read(1 << 20)):
                buffer.write(chunk)
    except (OSError, EOFError, zlib.error) as error:
        raise corrupt_file(path, getattr(error, "strerror", None) or error) from None
    if buffer.tell() > limit:
        buffer.close()  # Or the traceback would keep it.
        raise CorruptFile(f"{path} unzips to more than the limit of {size(limit)}")
    data = buffer.getvalue()
    if hashlib.sha256(data).hexdigest() != sha256:
        raise CorruptFile(f"{path} is corrupt: its content is not what was stored")
    return data


@lru_cache(maxsize=16)
def _read_program(path: Path, sha256: str) -> Program:
    from harness.query import queryable

    data = _read_blob(path, sha256, MAX_BYTES)
    try:
        return queryable(load(data, scheduled=True))
    except HarnessError as error:
        raise HarnessError(f"{path}: {error}") from error
