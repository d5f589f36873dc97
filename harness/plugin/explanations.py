"""Makes a failure in a test about the user's line, and a plain `assert` say what was found.

pytest's comparison hook is of no use for `assert len(stashes) == 8`: it sees two integers. But
the failed frame still holds every value that the statement worked out, so we ask those.
"""

from __future__ import annotations

import errno
from contextlib import contextmanager
from types import FrameType
from typing import Iterator

import pytest

from harness.errors import HarnessError
from harness.query.answers import Answer
from harness.text import printable

# What pytest's assertion rewriting calls its temporaries. It clears them after each statement.
_TEMPORARY = "@py_assert"
_MAX_EXPLAINED = 3


def explain(error: Exception) -> None:
    if isinstance(error, HarnessError) or is_disk_full(error):
        _end_at_the_users_line(error)
        if isinstance(error.__cause__, OSError):  # It stays, as it says whose fault this is.
            error.__cause__.with_traceback(None).__suppress_context__ = True
    elif isinstance(error, AssertionError):
        _add_answers(error)


@contextmanager
def as_usage_error() -> Iterator[None]:
    """Outside a test, pytest would show any other error as a crash of its own."""
    try:
        yield
    except (HarnessError, OSError) as error:
        raise pytest.UsageError(printable(str(error))) from None


def is_disk_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def _end_at_the_users_line(error: Exception) -> None:
    """Its message names the cause, which our frames would only bury."""
    traceback, last = error.__traceback__, None
    while traceback is not None:
        if traceback.tb_frame.f_globals.get("__name__", "").partition(".")[0] != "harness":
            last = traceback
        traceback = traceback.tb_next
    if last is not None:
        last.tb_next = None


def _add_answers(error: AssertionError) -> None:
    """Add to the error's message the explanation of each answer that its assertion used."""
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    if traceback is None or len(error.args) != 1 or not isinstance(error.args[0], str):
        return
    message = error.args[0]
    for answer in _outermost(list(_answers(traceback.tb_frame, message)))[:_MAX_EXPLAINED]:
        try:
            explanation = answer.explain()
        except Exception as problem:  # A user's `where` runs again, and must not hide the failure.
            explanation = f"{answer!r} could not be explained: {problem!r}"
        if explanation not in message:
            message += f"\n\n{explanation}"
    error.args = (message,)


def _answers(frame: FrameType, message: str) -> Iterator[Answer]:
    """A plain variable gets no temporary, but pytest has put its repr in the message."""
    for name, value in {**frame.f_globals, **frame.f_locals}.items():
        # Not isinstance, which would wake any lazy proxy among the user's globals.
        if issubclass(type(value), Answer) and (
            name.startswith(_TEMPORARY) or repr(value) in message
        ):
            yield value


def _outermost(answers: list[Answer]) -> list[Answer]:
    """Leave out the steps on the way to another answer."""
    steps: set[int] = set()
    waiting = [source for answer in answers for source in answer._sources]
    while waiting:
        step = waiting.pop()
        if id(step) not in steps:
            steps.add(id(step))
            waiting += step._sources
    return [answer for answer in answers if id(answer) not in steps]
