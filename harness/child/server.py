"""The child's loop: read a request, do it, answer."""

from __future__ import annotations

import atexit
import faulthandler
import os
import socket
import sys
from contextlib import nullcontext
from typing import ContextManager, Iterator

from harness.child import wire
from harness.child.adapter import BLOCKED_VARIABLE
from harness.child.checkout import redirect_imports
from harness.child.failures import describe_failure
from harness.child.requests import Requests

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "POPDIST_LOCAL_INSTANCE_INDEX")


class Connection:
    """To the runner. Iterating gives its messages, until it hangs up."""

    def __init__(self, address: str) -> None:
        self._pid = os.getpid()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(address)
        self._incoming = self._socket.makefile("rb")
        rank = next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "0")
        self.send(wire.pack({"rank": int(rank) if rank.isdigit() else 0}))

    def __iter__(self) -> Iterator[bytes]:
        while prefix := self._incoming.read(wire.LENGTH.size):
            yield self._incoming.read(*wire.LENGTH.unpack(prefix))

    def send(self, message: bytes) -> None:
        if os.getpid() != self._pid:
            os._exit(0)  # A fork of the user's has returned into our code.
        self._socket.sendall(wire.LENGTH.pack(len(message)))
        self._socket.sendall(message)

    def close(self) -> None:
        self._incoming.close()
        self._socket.close()


def serve(address: str, project: str, first: ContextManager[None] | None = None) -> None:
    """The first request is done within `first`."""
    redirect_imports(project)
    sys.path.insert(0, project)
    faulthandler.enable()
    for package in os.environ.get(BLOCKED_VARIABLE, "").split():
        sys.modules[package] = None  # type: ignore[assignment]
    requests, connection = Requests(), Connection(address)
    for message in connection:
        connection.send(_answer(requests, message, first or nullcontext()))
        first = None
    _leave(requests)


def _answer(requests: Requests, message: bytes, within: ContextManager[None]) -> bytes:
    name = ""
    try:
        name, arguments, limit = wire.unpack(message, wire.as_torch)
        # Should this hang, the log will say where, even if the hung code holds the GIL.
        faulthandler.dump_traceback_later(limit, file=2)
        with within:
            value = getattr(requests, name)(**arguments)
        return wire.pack({"value": value, "has_model": requests.adapter is not None})
    except BaseException as error:
        return wire.pack({"failure": describe_failure(error, name, requests.adapter)})
    finally:
        faulthandler.cancel_dump_traceback_later()


def _leave(requests: Requests) -> None:
    """Skip the interpreter's teardown, which is slow with torch and waits for stray threads."""
    try:
        requests.detach()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(0)
