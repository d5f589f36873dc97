"""The commands that a report offers."""

import shlex

import pytest

from harness.cli import run
from harness.report import commands


@pytest.mark.parametrize("name", ["$(reboot); 'x' \"y\" `z`\n", "-rf"])
def test_commands_pass_names_through_a_shell_unchanged(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    words = shlex.split(commands.accept_case(tmp_path / "my run", "t", name, "ir"))
    assert words[:5] == ["harness", "accept", "my run", "--target", "t"]
    assert words[5:-4] == ([f"--case={name}"] if name == "-rf" else ["--case", name])


def test_harness_run_understands_every_option_of_a_rerun():
    options = {"against": "poplar-2.6-ipu2", "time_against": "-old", "strict": True}
    words = shlex.split(commands.rerun(["new"], ["t.py::test[new-$x y]"], **options))
    understood = run.command.make_context("run", words[2:]).params
    expected = {**options, "target": ("new",), "pytest_arguments": ("t.py::test[new-$x y]",)}
    assert {name: understood[name] for name in expected} == expected


def test_a_rerun_names_only_the_options_that_were_used():
    assert commands.rerun(["new"], ["t.py::test[new]"], against="", time_against="old") == (
        "harness run --target new --time-against old --full 't.py::test[new]'"
    )
    assert commands.rerun(["in-process"], ["t.py::test"], strict=True) == (
        "harness run --strict --full t.py::test"
    )
