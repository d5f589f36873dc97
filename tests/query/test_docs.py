"""The examples in the manual are run as they are written."""

import doctest
import json
import re
import shlex
from pathlib import Path

import pytest

from harness.query import library, queryable
from harness.query.conditions import _CONDITIONS
from harness.query.health import RULES
from tests.query.programs import LLAMA, captured
from tests.recordings import recording, recording_text

ROOT = Path(__file__).parents[2]
INVARIANTS = (ROOT / "docs/invariants.md").read_text("utf-8")


def blocks(text, language):
    found = re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found


def programs():
    before = recording("3.4", "bert-no_checkpoint")
    bert = queryable(recording("3.4", "bert-checkpoint"), baseline=lambda: before)
    old = json.loads(recording_text("3.4", "bert-checkpoint"))
    return {"bert": bert, "old": old, "llama": captured(LLAMA)}


@pytest.mark.parametrize("code", blocks(INVARIANTS, "python"), ids=lambda code: code[:40])
def test_invariants(code):
    exec(code, programs())


@pytest.mark.parametrize("session", blocks(INVARIANTS, "pycon"), ids=lambda code: code[:40])
def test_the_failures_shown_are_real(session):
    example = doctest.DocTestParser().get_doctest(session, programs(), "invariants", None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_commands(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    for line in blocks(INVARIANTS, "console")[0].splitlines():
        assert cli(*shlex.split(line)[2:]).exit_code == 0, line


def test_the_reference_is_complete():
    for word in (*_CONDITIONS, *library.__all__, *RULES):
        assert f"`{word}`" in INVARIANTS
