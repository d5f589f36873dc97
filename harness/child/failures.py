"""Whose fault an exception is, and its traceback as the user would have seen it without us."""

from __future__ import annotations

import errno
import os
import traceback

from harness.child.adapter import Adapter, Unsupported
from harness.child.description import compiler
from harness.child.poplar_adapter import failure_kind

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
#: Any other request is the compiler's work.
_KIND_BY_REQUEST = {"build": "model", "call": "model"}
_KIND_BY_ERRNO = {errno.EBUSY: "busy", errno.ENOSPC: "machine", errno.EDQUOT: "machine"}
#: A target that lacks one of these is set up wrongly, whichever model finds that out.
_FRAMEWORKS = {"poplar": ("popart", "poptorch", "torch"), "torch": ("torch",)}


class NotAModel(Exception):
    """A model function returned something else."""


def describe_failure(error: BaseException, request: str, adapter: Adapter | None) -> dict[str, str]:
    traceback.print_exception(type(error), error, error.__traceback__)  # All of it, for the log.
    if request == "origin":  # A target that cannot be used is never a reason to skip.
        return {"kind": "unusable", "text": users_traceback(error)}
    if isinstance(error, Unsupported):
        return {"kind": "unsupported", "text": str(error)}
    if isinstance(error, NotAModel):
        return {"kind": "model", "text": str(error)}
    kinds = (_kind(cause, adapter) for cause in _chain(error))
    kind = next(filter(None, kinds), _KIND_BY_REQUEST.get(request, "compile"))
    return {"kind": kind, "text": users_traceback(error)}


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


def _kind(error: BaseException, adapter: Adapter | None) -> str | None:
    if isinstance(error, OSError) and error.errno in _KIND_BY_ERRNO:
        return _KIND_BY_ERRNO[error.errno]
    if isinstance(error, ModuleNotFoundError) and error.name in _FRAMEWORKS[compiler()]:
        return "unusable"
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
