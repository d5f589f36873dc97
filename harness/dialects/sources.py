"""Gets IR text out of whatever holds it: files, archives, logs, sessions."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import sys
import zlib
from typing import IO, Any, Mapping, NamedTuple

import msgspec

from harness.dialects.popart.sources import (
    CACHE_CURE,
    LOG_MARK,
    NON_ANSWERS,
    ask_sdk,
    find_in_text,
    is_compiled_model,
    refuse_non_answer,
)
from harness.errors import HarnessError
from harness.ir import limits

_NUMBERED = re.compile(r"(.+)#([1-9][0-9]*)", re.S)
_ONNX_START = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a]")


class Text(NamedTuple):
    utf8: bytes
    scheduled: bool = False
    #: Which program was asked for, where the text holds several, counted from 1.
    number: int | None = None


def label(source: Any) -> str:
    """What to call the source in an error."""
    if is_path(source):
        return "standard input" if source == "-" else os.fspath(source)
    return "IR text" if isinstance(source, (str, bytes, bytearray)) else type(source).__name__


def ir_text(source: Any) -> Text:
    """All the text of a source. It can be IR, or hold some among other text."""
    if is_path(source):
        return _from_path(os.fspath(source))
    if isinstance(source, str):
        return Text(_unwrapped(source.encode(errors="backslashreplace")))
    if isinstance(source, (bytes, bytearray)):
        return Text(_unwrapped(bytes(source)))
    if isinstance(source, Mapping):
        try:
            return Text(_unwrapped(msgspec.json.encode(dict(source))))
        except TypeError as error:
            raise HarnessError(f"this is not parsed JSON: {error}") from None
    if is_compiled_model(source):
        answer = _unwrapped(ask_sdk(source).encode())
        if not answer.startswith(b"{"):
            refuse_non_answer(answer)
        return Text(answer, scheduled=True)
    raise HarnessError(
        "expected a path, text, bytes, a dict, a compiled PopTorch model or a PopART session"
    )


def embedded_ir(text: Text) -> Text | None:
    """The IR inside a log or a script's output. None for text that is JSON with no IR in it."""
    found = find_in_text(text.utf8)
    if not found:
        refuse_non_answer(text.utf8)
        if text.utf8.startswith(b"{") or text.utf8[:1] + text.utf8[-1:] == b"[]":
            return None
        raise HarnessError(
            "neither IR JSON nor a PopTorch log that holds some "
            "(set POPTORCH_LOG_LEVEL=DEBUG_IR for that)"
        )
    if text.number is None and len(found) > 1:
        raise HarnessError(
            f"the log holds {len(found)} different programs. "
            f"Choose one by ending the path with #1 to #{len(found)}"
        )
    if (text.number or 1) > len(found):
        raise HarnessError(f"the log holds only {len(found)} different programs")
    chosen, is_logged = list(found.items())[(text.number or 1) - 1]
    return None if chosen == text.utf8 else Text(chosen, scheduled=is_logged)


def is_path(source: Any) -> bool:
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    looks_like_text = (
        source[:100].lstrip("\ufeff \t\r\n")[:1] in ("", "{", "[", '"')
        or "\n" in source
        or any(mark in source for mark in (LOG_MARK.decode(), *NON_ANSWERS))
    )
    return not looks_like_text or (len(source) < 4096 and os.path.exists(source))


def _from_path(path: str) -> Text:
    numbered = None if os.path.exists(path) else _NUMBERED.fullmatch(path)
    path, number = (numbered[1], int(numbered[2])) if numbered else (path, None)
    try:
        if path == "-":
            return Text(_unwrapped(_read(sys.stdin.buffer)), number=number)
        with open(path, "rb") as file:
            return Text(_unwrapped(_read(file)), number=number)
    except (OSError, ValueError) as error:
        raise HarnessError(getattr(error, "strerror", None) or str(error)) from None


def _read(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    return stream.read(limits.MAX_BYTES + 1)


def _unwrapped(data: bytes) -> bytes:
    """As UTF-8, without compression, and without the quotes that `json.dump` puts around text."""
    limits.check_limit(len(data), limits.MAX_BYTES, "bytes")
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _read(gzip.GzipFile(fileobj=io.BytesIO(data)))
        except (EOFError, OSError, zlib.error) as error:
            raise HarnessError(f"the gzip data is truncated or damaged: {error}") from None
        limits.check_limit(len(data), limits.MAX_BYTES, "bytes after gunzip")
    if _ONNX_START.match(data):
        raise HarnessError("this is an ONNX model, not IR. Compile it with PopART to get its IR")
    try:
        text = data.decode(json.detect_encoding(data), "surrogateescape").strip()
        if text.startswith('"{'):
            text = json.loads(text)
        data = text.encode(errors="surrogateescape")
    except ValueError as error:
        raise HarnessError(f"the text is truncated or damaged: {error}") from None
    if data in (b"", b'""'):
        raise HarnessError(f"it is empty. If PopART returned that: {CACHE_CURE}")
    return data
