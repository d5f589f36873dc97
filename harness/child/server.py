"""The child's loop: read a request, do it, answer."""

from __future__ import annotations

import atexit
import faulthandler
import os
import socket
import sys

from harness.child import wire
from harness.child.adapter import BLOCKED_VARIABLE
from harness.child.failures import describe_failure
from harness.child.requests import Requests

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "POPDIST_LOCAL_INSTANCE_INDEX")


def serve(address: str) -> None:
    faulthandler.enable()
    for package in os.environ.get(BLOCKED_VARIABLE, "").split():
        sys.modules[package] = None  # type: ignore[assignment]
    pid, requests = os.getpid(), Requests()
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    incoming = connection.makefile("rb")

    def send(message: bytes) -> None:
        if os.getpid() != pid:
            os._exit(0)  # A fork of the user's has returned into our code.
        connection.sendall(wire.LENGTH.pack(len(message)))
        connection.sendall(message)

    rank = next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "0")
    send(wire.pack({"rank": int(rank) if rank.isdigit() else 0}))
    while prefix := incoming.read(wire.LENGTH.size):
        send(_answer(requests, incoming.read(*wire.LENGTH.unpack(prefix))))
    _leave(requests)


def _answer(requests: Requests, message: bytes) -> bytes:
    name = ""
    try:
        name, arguments, limit = wire.unpack(message, wire.as_torch)
        # Should this hang, the log will say where, even if the hung code holds the GIL.
        faulthandler.dump_traceback_later(limit, file=2)
        return wire.pack({"value": getattr(requests, name)(**arguments)})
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
