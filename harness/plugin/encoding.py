"""Keeps text that is not UTF-8 from pytest's cache and from xdist, which both stop on it."""

from __future__ import annotations

from typing import Any, Generator

import pytest

from harness.plugin.state import SessionState
from harness.store.records import Outcome, TestResult
from harness.store.runs import stored_id


class Encoding:
    def __init__(self, state: SessionState) -> None:
        self.state = state

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """pytest escapes parameters, so only a file's name can put such text in a test's id."""
        odd = [item for item in session.items if stored_id(item.nodeid) != item.nodeid]
        for name in ("lfplugin", "nfplugin") if odd else ():
            session.config.pluginmanager.set_blocked(name)
        if odd and hasattr(session.config, "workerinput") and not self.state.dry:
            message = "xdist cannot run a file whose name is not UTF-8. Rename it, or leave out -n"
            for item in odd:
                session.items.remove(item)
                test = stored_id(item.nodeid)
                self.state.run.put_result(
                    TestResult(test=test, target="", outcome=Outcome.BROKEN, message=message)
                )

    @pytest.hookimpl(wrapper=True)
    def pytest_report_to_serializable(self) -> Generator[None, Any, Any]:
        return _encodable((yield))


def _encodable(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return dict(map(_encodable, value.items()))
    return type(value)(map(_encodable, value)) if type(value) in (list, tuple) else value
