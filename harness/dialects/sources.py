"""Gets IR text out of whatever holds it: files, archives, logs, sessions."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from typing import IO, Any, Mapping, NamedTuple

import msgspec

from harness.dialects.popart.sources import (
    CACHE_CURE,
    NON_ANSWERS,
    ask_sdk,
    is_compiled_model,
    refuse_non_answer,
)
from harness.errors import HarnessError

#: Before and after gunzip. PopART writes about 650 bytes an op.
MAX_BYTES = 2 * 1024**3

_LOGGED_IR = re.compile(rb"Popart IR: (\{.*?(?:\]\}(?=\r|\n|\x1b)|\Z))", re.S)
_NUMBERED = re.compile(r"(.+)#([1-9][0-9]*)", re.S)
_ONNX_START = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a]")
_ENCODING_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Text(NamedTuple):
    utf8: bytes
    scheduled: bool = False


def label(source: Any) -> str:
    """What to call the source in an error."""
    if is_path(source):
        return "standard input" if source == "-" else os.fspath(source)
    return "IR text" if isinstance(source, (str, bytes, bytearray)) else type(source).__name__


def ir_text(source: Any) -> Text:
    if is_path(source):
        return _from_path(os.fspath(source))
    if isinstance(source, str):
        return _from_bytes(source.encode(errors="backslashreplace"))
    if isinstance(source, (bytes, bytearray)):
        return _from_bytes(bytes(source))
    if isinstance(source, Mapping):
        try:
            return Text(msgspec.json.encode(dict(source)))
        except TypeError as error:
            raise HarnessError(f"this is not parsed JSON: {error}") from None
    if is_compiled_model(source):
        return Text(_from_bytes(ask_sdk(source).encode()).utf8, scheduled=True)
    raise HarnessError(
        "expected a path, text, bytes, a dict, a compiled PopTorch model or a PopART session"
    )


def is_path(source: Any) -> bool:
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    looks_like_text = (
        source[:100].lstrip("\ufeff \t\r\n")[:1] in ("", "{", "[")
        or "\n" in source
        or "Popart IR: " in source
        or any(answer in source for answer in NON_ANSWERS)
    )
    return not looks_like_text or (len(source) < 4096 and os.path.exists(source))


def _from_path(path: str) -> Text:
    numbered = None if os.path.exists(path) else _NUMBERED.fullmatch(path)
    path, number = (numbered[1], int(numbered[2])) if numbered else (path, None)
    try:
        if path == "-":
            return _from_bytes(_read(sys.stdin.buffer), number)
        _refuse_large(os.path.getsize(path))
        with open(path, "rb") as file:
            return _from_bytes(_read(file), number)
    except (OSError, ValueError) as error:
        raise HarnessError(getattr(error, "strerror", None) or str(error)) from None


def _read(stream: IO[bytes] | gzip.GzipFile, when: str = "") -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(1 << 24):
        size += len(chunk)
        _refuse_large(size, when)
        chunks.append(chunk)
    return b"".join(chunks)


def _refuse_large(size: int, when: str = "") -> None:
    if size > MAX_BYTES:
        raise HarnessError(f"larger than the limit of {MAX_BYTES:,} bytes{when}")


def _from_bytes(data: bytes, number: int | None = None) -> Text:
    _refuse_large(len(data))
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _read(gzip.GzipFile(fileobj=io.BytesIO(data)), " after gunzip")
        except (EOFError, OSError, zlib.error) as error:
            raise HarnessError(f"the gzip data is truncated or damaged: {error}") from None
    if _ONNX_START.match(data):
        raise HarnessError("this is an ONNX model, not IR. Compile it with PopART to get its IR")
    data = _as_utf8(data).strip()
    if data in (b"", b'""'):
        raise HarnessError(f"it is empty. If PopART returned that: {CACHE_CURE}")
    if not data.startswith(b"{"):
        if logged := list(dict.fromkeys(_LOGGED_IR.findall(data))):
            return Text(_choose(logged, number), scheduled=True)
        refuse_non_answer(data)
        if not (data.startswith(b"[") and data.endswith(b"]")):
            raise HarnessError(
                "neither IR JSON nor a PopTorch log that holds some "
                "(set POPTORCH_LOG_LEVEL=DEBUG_IR for that)"
            )
    return Text(data)


def _as_utf8(data: bytes) -> bytes:
    encoding = next((e for mark, e in _ENCODING_MARKS.items() if data.startswith(mark)), None)
    if encoding is None and len(data) > 1 and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    if encoding is None:
        return data[3:] if data.startswith(codecs.BOM_UTF8) else data
    try:
        return data.decode(encoding).encode()
    except UnicodeError as error:
        raise HarnessError(f"the text is truncated or damaged: {error}") from None


def _choose(logged: list[bytes], number: int | None) -> bytes:
    if number is None and len(logged) > 1:
        raise HarnessError(
            f"the log holds {len(logged)} different programs. "
            f"Choose one by ending the path with #1 to #{len(logged)}"
        )
    if (number or 1) > len(logged):
        raise HarnessError(f"the log holds only {len(logged)} different programs")
    return logged[(number or 1) - 1]
