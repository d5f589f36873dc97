"""Whole-file writes, and records that carry their format's version."""

from __future__ import annotations

import json
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from harness.errors import CorruptFile, HarnessError
from harness.store.records import FORMAT

T = TypeVar("T")

#: The file that a killed `write_atomically` leaves behind, as a glob.
TEMPORARY = f".{'[0-9a-f]' * 12}.tmp"
_GIT_MARKS = {
    rb"\Aversion https://git-lfs": "it is only a Git LFS pointer. Run `git lfs pull`",
    rb"(?m)^(<{7,}|>{7,})( |\r?$)": "it holds git's conflict markers. Take one side, with "
    "`git checkout --ours` or `--theirs` on its folder, or run the case and accept it again",
}


class _Versioned(msgspec.Struct):
    format: int


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, even if we are killed or the disk fills."""
    temporary = path.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(temporary, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise HarnessError(f"cannot write {path}: {error.strerror}") from error


def write_text(path: Path, text: str) -> None:
    """As UTF-8. What UTF-8 cannot hold, such as a stray byte of a file's name, becomes "?"."""
    write_atomically(path, text.encode(errors="replace"))


def write_record(path: Path, record: msgspec.Struct) -> None:
    """As JSON, with text treated as by `write_text`: msgspec alone would refuse it."""
    text = json.dumps(msgspec.to_builtins(record), ensure_ascii=False)
    plain = json.loads(text.encode(errors="replace"))
    write_atomically(path, msgspec.json.format(msgspec.json.encode(plain)) + b"\n")


def read_record(path: Path, kind: type[T]) -> T:
    try:
        data = path.read_text("utf-8-sig")
        version = msgspec.json.decode(data, type=_Versioned).format
        if version > FORMAT:
            raise HarnessError(
                f"{path} has format {version}, and this release reads up to {FORMAT}. "
                "Upgrade ir-harness"
            )
        return msgspec.json.decode(data, type=kind)
    except OSError as error:
        raise HarnessError(f"cannot read {path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise corrupt_file(path, error) from None


def corrupt_file(path: Path, cause: object) -> CorruptFile:
    """The error for a file that cannot be decoded. Where git is the real cause, it says so."""
    with suppress(OSError), open(path, "rb") as file:
        start = file.read(1 << 24)
        for mark, meaning in _GIT_MARKS.items():
            if re.search(mark, start):
                cause = meaning
    return CorruptFile(f"{path} is corrupt: {cause}")
