"""Pages of real runs, and the commands copied from them, run as a user would."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness.report.document import link
from tests.report.browsing import texts

pytestmark = pytest.mark.browser

TESTS = """
import numpy as np

def test_sum(benchmark, throughput, numerics):
    expected = {"near": np.ones(4), "far": np.ones(4)}
    actual = {"near": np.ones(4) + 0.098, "far": np.ones(4) + 0.06}
    numerics.tensors(expected, actual, rtol=0, atol=0.1)
    work = lambda: sum(range(1000))
    benchmark.pedantic(work, rounds=9, iterations=20)
    throughput.check_benchmark(benchmark, work, name="sum")
"""


def harness(folder, *words):
    command = [sys.executable, "-m", "harness", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def copied(page, purpose):
    """The arguments of a command, by way of its Copy button."""
    page.click(f".command:has-text('{purpose}') button")
    return shlex.split(page.evaluate("navigator.clipboard.readText()"))[1:]


def test_rerun_beside_another_sdk_finds_what_is_on_screen(visit, tmp_path):
    for folder in ("cases", "baselines"):
        (tmp_path / folder).symlink_to(Path(__file__).parents[2] / folder)
    (tmp_path / "pyproject.toml").write_text("[tool.ir-harness]\n")
    targets = ["--target", "recorded-2.6", "--target", "recorded-3.1"]
    first = harness(tmp_path, "run", *targets, "--out", "first", "cases/resnet", "-k", "batch")
    assert first.returncode == 0, first.stdout + first.stderr
    assert "recorded-2.6 -> recorded-3.1: Hold 1 of 1 case" in first.stdout

    pair = {"on": "recorded-3.1", "from": "recorded-2.6"}
    page = visit(tmp_path / "first/index.html", link(case="resnet.training-norm=batch", **pair))
    again = harness(tmp_path, *copied(page, "Rerun"))
    assert again.returncode == 1
    assert page.inner_text(".finding[open] .says") in again.stdout


@pytest.mark.live_torch
def test_errors_and_timings_are_drawn_against_their_limits(visit, tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("pytest_benchmark")
    (tmp_path / "pyproject.toml").write_text("[tool.ir-harness]\n")
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "test_sum.py").write_text(TESTS)

    def run_and_open(name):
        harness(tmp_path, "run", "--target", "torch", "--out", name)
        return visit(tmp_path / name / "index.html", "#case=benchmark.sum")

    page = run_and_open("first")
    assert texts(page, ".tensor b") == ["98.0%", "60.0%"]
    near, far = (bar.bounding_box()["width"] for bar in page.locator(".within").all())
    assert far / near == pytest.approx(60 / 98, abs=0.01)

    accepted = harness(tmp_path, *copied(page, "Accept the timing")[:-1], "the first timing")
    assert accepted.returncode == 0, accepted.stderr

    page = run_and_open("second")
    band, zero = (
        page.locator(f".change {part}").bounding_box() for part in (".threshold", ".rule")
    )
    assert band["x"] + band["width"] / 2 == pytest.approx(zero["x"], abs=2)
    assert "±10.0%" in page.inner_text(".change figcaption")
    change = texts(page, ".change text")[-1].replace("\N{MINUS SIGN}", "-")
    said = page.inner_text(".speed .says").partition(": ")[2].partition("%")[0]
    assert float(change[:-1]) == pytest.approx(float(said), abs=0.1)
    assert page.locator(".then circle").count() == 6
