"""A folder of cases: one set of baselines, or one target's captures in a run."""

from __future__ import annotations

import gzip
import hashlib
import re
import zlib
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from harness.errors import CorruptFile, HarnessError
from harness.store.files import read_record, write_atomically, write_record
from harness.store.records import Entry

if TYPE_CHECKING:
    from harness.ir import Program


def file_name(text: str) -> str:
    """A name that is safe as one part of a path, and differs whenever the text does."""
    if re.fullmatch(r"[a-z0-9_][a-z0-9_.=+-]{0,149}", text):
        return text
    readable = re.sub(r"[^a-z0-9_.=+-]+", "_", text.lower())[:120].lstrip(".-=+")
    return f"{readable}_{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:10]}"


class Shelf:
    """An entry is a small JSON record that names its blob, and the blob is named by its content.

    So replacing the record is the one step that changes an entry, and that step is atomic.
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
        """Without a blob, an entry that names one must already have it on this shelf."""
        path = self.path_of(entry)
        if blob is not None:
            digest = hashlib.sha256(blob).hexdigest()
            name = f"{path.stem}.{digest[:12]}{'.json' if entry.part == 'ir' else ''}.gz"
            entry = msgspec.structs.replace(entry, blob=name, sha256=digest)
            write_atomically(path.with_name(name), gzip.compress(blob, 6, mtime=0))
        write_record(path, entry)
        for other in self._blobs(path):
            if other.name != entry.blob:
                other.unlink(missing_ok=True)
        return entry

    def copy(self, entry: Entry, source: Shelf, **changes: object) -> Entry:
        blob = source.blob(entry) if entry.blob else None
        return self.put(msgspec.structs.replace(entry, **changes), blob)

    def remove(self, path: Path) -> None:
        for file in (path, path.with_suffix(".txt"), *self._blobs(path)):
            file.unlink(missing_ok=True)
        if not any(path.parent.iterdir()):
            path.parent.rmdir()

    def blob(self, entry: Entry) -> bytes:
        return _read_blob(self._blob_path(entry), entry.sha256)

    def program(self, entry: Entry) -> Program:
        return _read_program(self._blob_path(entry), entry.sha256)

    def _blob_path(self, entry: Entry) -> Path:
        return self.case_folder(entry.case.id) / Path(entry.blob).name

    def read(self, path: Path) -> Entry:
        entry = read_record(path, Entry)
        if self.path_of(entry) != path:
            raise CorruptFile(f"{path} is out of place: it is the {entry.part} of {entry.case.id}")
        return entry

    @staticmethod
    def _blobs(record: Path) -> list[Path]:
        pattern = re.compile(re.escape(record.stem) + r"\.[0-9a-f]{12}(\.json)?\.gz")
        return [path for path in record.parent.iterdir() if pattern.fullmatch(path.name)]


def _read_blob(path: Path, sha256: str) -> bytes:
    try:
        data = gzip.decompress(path.read_bytes())
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise CorruptFile(f"{path} is corrupt: {reason}") from None
    if hashlib.sha256(data).hexdigest() != sha256:
        raise CorruptFile(f"{path} is corrupt: its content is not what was stored")
    return data


@lru_cache(maxsize=16)
def _read_program(path: Path, sha256: str) -> Program:
    from harness.ir import load
    from harness.query import queryable

    data = _read_blob(path, sha256)
    try:
        return queryable(load(data, scheduled=True))
    except HarnessError as error:
        raise HarnessError(f"{path}: {error}") from None
