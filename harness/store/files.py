"""Whole-file writes, and records that carry their format's version."""

from __future__ import annotations

import json
import os
import secrets
from pathlib import Path
from typing import TypeVar

import msgspec

from harness.errors import CorruptFile, HarnessError
from harness.store.records import FORMAT

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    format: int


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, even if we are killed or the disk fills."""
    draft = path.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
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
    except (msgspec.DecodeError, UnicodeError) as error:
        raise CorruptFile(f"{path} is corrupt: {error}") from None
