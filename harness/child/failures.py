"""Whose fault an exception is, and its traceback as the user would have seen it without us."""

from __future__ import annotations

import errno
import os
import sys
import traceback

from harness.child.adapter import Adapter, FailureKind, ModelError, Unsupported
from harness.child.description import compiler
from harness.child.poplar_adapter import failure_kind
from harness.errors import HarnessError

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
#: These run only the user's code.
_USERS_REQUESTS = ("build", "call", "time_loader")
_KIND_BY_ERRNO = {
    errno.EBUSY: FailureKind.BUSY,
    errno.ENODEV: FailureKind.MACHINE,
    errno.ENOSPC: FailureKind.MACHINE,
    errno.EDQUOT: FailureKind.MACHINE,
}
#: A target that lacks one of these is set up wrongly, whichever model finds that out.
_FRAMEWORKS = {"poplar": ("popart", "poptorch", "torch"), "torch": ("torch",)}


def describe_failure(error: BaseException, request: str, adapter: Adapter | None) -> dict[str, str]:
    """Its `kind`, its `cause` in one line, and the `text` to show."""
    traceback.print_exception(type(error), error, error.__traceback__)  # All of it, for the log.
    kinds = filter(None, (_kind(cause, adapter) for cause in _chain(error)))
    if request == "origin":  # A target that cannot be used is never a reason to skip.
        kind = FailureKind.UNUSABLE
    elif isinstance(error, Unsupported):
        kind = FailureKind.UNSUPPORTED
    else:
        users = request in _USERS_REQUESTS or _is_wrong_description(error)
        kind = next(kinds, FailureKind.MODEL if users else FailureKind.COMPILE)
    ours = isinstance(error, (Unsupported, HarnessError))
    message = str(error) if ours else f"{type(error).__name__}: {error}"
    plain = kind == FailureKind.UNSUPPORTED or (ours and not _has_users_frames(error))
    text = message if plain else users_traceback(error)
    return {"kind": kind, "cause": message.partition("\n")[0].rstrip(": "), "text": text}


def _is_wrong_description(error: BaseException) -> bool:
    """Whether the model's description is at fault, and not the compiler.

    Compilers wrap their own bugs in their own classes, so a bare TypeError is the model's.
    """
    refused = isinstance(error, HarnessError) and not error.__cause__
    in_inputs = any(f.name == "inputs_at" for f in traceback.extract_tb(error.__traceback__))
    return refused or in_inputs or isinstance(error, (ModelError, TypeError, AttributeError))


def _has_users_frames(error: BaseException) -> bool:
    frames = (f for cause in _chain(error) for f in traceback.extract_tb(cause.__traceback__))
    return any(not frame.filename.startswith(PACKAGE) for frame in frames)


def users_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link is not None:
        link.stack[:] = [
            frame
            for frame in link.stack
            if not frame.filename.startswith((PACKAGE, "<frozen importlib"))
            and not frame.filename.endswith(os.path.join("importlib", "__init__.py"))
        ]
        link = link.__cause__ or link.__context__
    text = "".join(report.format()).rstrip()
    return text if report.stack else text.replace("Traceback (most recent call last):\n", "", 1)


def _kind(error: BaseException, adapter: Adapter | None) -> FailureKind | None:
    if isinstance(error, OSError) and error.errno in _KIND_BY_ERRNO:
        return _KIND_BY_ERRNO[error.errno]
    missing = (error.name or "") if isinstance(error, ModuleNotFoundError) else ""
    package = missing.partition(".")[0]
    # Where the package itself is there, a missing module of it is the model's mistake.
    if package in _FRAMEWORKS[compiler()] and (missing == package or not sys.modules.get(package)):
        return FailureKind.UNUSABLE
    if adapter:
        return adapter.failure_kind(error)
    # The user's own function may have driven the SDK.
    return failure_kind(error)


def _chain(error: BaseException | None) -> list[BaseException]:
    """The error and its causes: compilers wrap what they catch."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return chain
