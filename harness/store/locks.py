"""Locks on files. The kernel frees one when its holder dies, so none is ever stale."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Callable, Iterator

#: Locks are polled, so that a waiter can report progress and be interrupted.
POLL_SECONDS = 0.02


#: An open file, whose lock is held until it is closed. filelock would do, but it has no shared
#: locks on Python 3.8.
Lock = BinaryIO


def try_lock(path: Path, *, shared: bool = False) -> Lock | None:
    """None if another holds it."""
    import fcntl

    lock = os.fdopen(_open(path), "rb", buffering=0)
    try:
        fcntl.flock(lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except OSError as error:
        lock.close()
        if not isinstance(error, BlockingIOError):
            raise
        return None
    return lock


def locked(
    path: Path, waiting: Callable[[], object] = lambda: None, *, shared: bool = False
) -> Lock:
    """Wait for the lock, calling `waiting` after each try that fails."""
    while not (lock := try_lock(path, shared=shared)):
        waiting()
        time.sleep(POLL_SECONDS)
    return lock


@contextmanager
def temporary_lock(path: Path, must_wait: Callable[[], object]) -> Iterator[None]:
    """Hold a lock whose file is removed afterwards. `must_wait` is called at most once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    waiting = lru_cache(maxsize=1)(must_wait)
    with ExitStack() as stack:
        held = False
        while not held:
            stack.close()
            with suppress(FileNotFoundError):  # The last holder has just removed the file.
                lock = stack.enter_context(locked(path, waiting))
                held = os.path.samestat(os.fstat(lock.fileno()), path.stat())
        stack.callback(path.unlink, missing_ok=True)
        yield


def _open(path: Path) -> int:
    """For writing, which NFS needs of a lock, and open to all, for other users' runs."""
    flags = os.O_RDWR | os.O_NOFOLLOW
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        try:
            return os.open(path, flags)
        except OSError:  # Another user's, or on a disk that is mounted read-only.
            return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    with suppress(OSError):
        os.fchmod(descriptor, 0o666)
    return descriptor
