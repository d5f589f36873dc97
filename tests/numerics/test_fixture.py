"""The `numerics` fixture, through `harness run` in a user's project."""

import gzip
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from harness.store import Run

REPOSITORY = Path(__file__).resolve().parents[2]
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs torch, as the live target")

CHECKS = """
import msgspec
import numpy as np
import pytest
from dataclasses import replace

from harness.runner import Execution

@pytest.fixture
def lamb(capture):
    return lambda splits: capture("cases.lamb.model:serialised", splits=splits)

@pytest.fixture
def run(lamb):
    def made_up(start=0.0, output=1.0, end=1.0):
        whole = lamb(1)
        weights = [{"w": np.float32([w, w]), "frozen": np.float32(1)} for w in (start, end)]
        return Execution(whole.case, whole.origin, "", [np.float32(output)], *weights)
    return made_up

def test_headroom(numerics):
    ones = [np.float32(1)] * 300
    numerics.tensors(ones, [*ones[1:], np.float32(1.25)], atol=1, rtol=0)

def test_nan(numerics):
    numerics.tensors({"logits": np.float32([1, 2])}, {"logits": np.float32([1, np.nan])})

def test_weights(numerics):
    numerics.weights({"w": 1.0, "b": 1.0}, {"w": 1.0})

def test_bounds(numerics):
    numerics.bounds(0.5, at_least=0.9, name="accuracy")

def test_samples(numerics):
    numerics.samples(range(4), [[[0, 1], [2, 2]]], batch_size=2)

def test_two_versions(numerics, run):
    older = msgspec.structs.replace(run().origin, version="3.1")
    numerics.same_run(replace(run(), origin=older), run())

def test_same_run(numerics, run):
    numerics.same_run(run(), run())

@pytest.mark.parametrize("part", ["start", "output", "end"])
def test_other_run(numerics, run, part):
    numerics.same_run(run(), run(**{part: 5.0}))

def test_nothing_learnt(numerics, run):
    numerics.same_run(run(end=0.0), run(end=0.0))

def test_only_a_buffer_moved(numerics, run):
    moved = replace(run(), buffers=["w"])
    numerics.same_run(moved, moved)

def test_no_such_file(numerics):
    numerics.weights("nope.npz", "nope.npz")

def test_tolerance_wider_than_training(numerics, run):
    numerics.same_run(run(), run(), atol=2)

def test_not_run(numerics, lamb):
    numerics.baseline(lamb(1))

def test_one_program(numerics, lamb):
    numerics.equivalent(lamb(1), lamb(1))

def test_two_programs(numerics, lamb):
    numerics.equivalent(lamb(1), lamb(4))

def test_fault_caught(numerics):
    with numerics.must_fail("at most 1"):
        numerics.bounds(2.0, at_most=1)

def test_fault_missed(numerics):
    with numerics.must_fail("at most 1"):
        numerics.bounds(0.5, at_most=1)

def test_another_fault_caught(numerics):
    with numerics.must_fail("at most 1"):
        numerics.tensors([], [])
"""

OUTPUTS = """
import os

import numpy as np
import pytest

from harness.runner import Execution

@pytest.fixture
def run(capture):
    net = capture("cases.net:text")
    outputs = [{"loss": np.float32(os.environ["LOSS"]), "logits": np.ones((2, 8), np.float16)}]
    return Execution(net.case, net.origin, os.environ.get("RECIPE", "first"), outputs, {}, {})

def test_loss(numerics, run):
    numerics.baseline(run)

def test_planted(numerics, run):
    with numerics.must_fail("outputs against"):
        numerics.baseline(run, [{**run.outputs[0], "loss": np.float32(99)}])

def test_name_taken(numerics, run):
    numerics.baseline(run)
    numerics.baseline(run, np.float32(1))

def test_too_large(numerics, run):
    numerics.baseline(run, name="large", max_bytes=35)

def test_not_finite(numerics, run):
    numerics.baseline(run, np.float32("inf"), name="infinite")
"""


class Project:
    def __init__(self, root, settings="", copies=()):
        self.root = root
        for pattern in copies:
            for source in REPOSITORY.glob(pattern):
                copy = root / source.relative_to(REPOSITORY)
                copy.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)
        self.write("pyproject.toml", f"[tool.ir-harness]\n{settings}")

    def write(self, name, text):
        (self.root / name).parent.mkdir(exist_ok=True)
        (self.root / name).write_text(text)

    def run(self, *arguments, exits, **variables):
        """Each test's result, by its name."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        done = subprocess.run(
            [sys.executable, "-m", "harness", "run", "--out", "out", "--tb=short", *arguments],
            cwd=self.root,
            env={**inherited, "IR_HARNESS_LOCKS": str(self.root / "locks"), **variables},
            capture_output=True,
            text=True,
        )
        assert done.returncode == exits, done.stdout + done.stderr
        results = Run(self.root / "out").results()
        return {_short_name(result): result for result in results}


def _short_name(result):
    name = result.test.partition("::test_")[2]
    return name.replace(f"[{result.target}]", "").replace(f"{result.target}-", "")


def numerical(result):
    return [check for check in result.checks if check.kind == "numerics"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    copies = ["cases/*.py", "cases/lamb/model.py", "baselines/poplar-3.4-ipu2/lamb.*"]
    project = Project(tmp_path_factory.mktemp("project"), copies=copies)
    project.write("cases/test_checks.py", CHECKS)
    return project.run("--target", "recorded", exits=1)


@pytest.mark.parametrize(
    "test, message",
    [
        ("nan", "logits: NaN or infinity in 1 of 2 elements"),
        ("weights", "b: only in A"),
        ("bounds", "accuracy: 1 of 1 failed; value: 0.5, and must be at least 0.9"),
        ("samples", "repeated samples: 1"),
        ("other_run[start]", "initial weights: 1 of 2 failed"),
        ("other_run[output]", "outputs: 1 of 1 failed"),
        ("other_run[end]", "trained weights: 1 of 2 failed"),
        ("nothing_learnt", "no weight moved by more than the tolerance"),
        ("tolerance_wider_than_training", "no weight moved by more than the tolerance"),
        ("only_a_buffer_moved", "no weight moved by more than the tolerance"),
        ("one_program", "the same program as lamb.serialised-splits=1"),
        ("fault_missed", "no check noticed the planted fault"),
        ("another_fault_caught", "a check failed, but not with 'at most 1'"),
    ],
)
def test_a_failed_check_fails_its_test_and_is_kept(results, test, message):
    result = results[test]
    assert (result.outcome, result.checks[-1].status) == ("failed", "failed")
    assert message in result.message
    assert message in result.checks[-1].summary


def test_a_missing_file_is_not_the_machines_fault(results):
    assert results["no_such_file"].outcome == "failed"


def test_a_capture_is_not_taken_for_its_run(results):
    assert "expected what capture.run() gives, not a Capture" in results["not_run"].message


def test_a_pass_keeps_its_headroom_and_the_tensors_closest_to_their_limit(results):
    (check,) = results["headroom"].checks
    assert (check.status, check.metrics) == ("passed", {"headroom": 0.75})
    kept = check.details.tensors
    assert (check.details.compared, len(kept), kept[0]["name"]) == (300, 200, "[299]")


def test_nan_survives_the_run_folder(results):
    (tensor,) = results["nan"].checks[0].details.tensors
    assert tensor["worst"] == {"index": [1], "expected": 2.0, "actual": "nan"}


def test_a_weight_that_training_left_alone_is_named(results):
    checks = numerical(results["same_run"])
    assert [check.status for check in checks] == ["passed"] * 3
    assert checks[-1].explanation == "moved by less than the tolerance: frozen"


def test_only_outputs_from_two_versions_are_marked_as_between_them(results):
    between = [check.details.between for check in numerical(results["two_versions"])]
    assert between == [[], ["poplar-3.1-ipu2", "poplar-3.4-ipu2"], []]
    assert not any(check.details.between for check in numerical(results["same_run"]))


def test_a_caught_fault_is_a_pass(results):
    (check,) = results["fault_caught"].checks
    assert (results["fault_caught"].outcome, check.status) == ("passed", "passed")
    assert check.summary.startswith("caught the planted fault: bounds: 1 of 1 failed")


def test_a_recording_proves_the_difference_and_claims_no_numbers(results):
    result = results["two_programs"]
    assert (result.outcome, numerical(result)) == ("skipped", [])
    assert "a recording holds no outputs" in result.message
    assert (result.checks[-1].kind, result.checks[-1].status) == ("variants", "passed")


@needs_torch
def test_outputs_are_accepted_and_then_guarded(tmp_path, cli, monkeypatch):
    project = Project(tmp_path)
    ir = gzip.decompress((REPOSITORY / "tests/ir/torch-bert-checkpoint.json.gz").read_bytes())
    project.write("ir.json", ir.decode())
    project.write("cases/net.py", "def text():\n    return open('ir.json').read()\n")
    project.write("cases/test_outputs.py", OUTPUTS)

    first = project.run(exits=1, LOSS="2.5")
    assert [check.status for check in numerical(first["loss"])] == ["no_baseline"]
    assert first["planted"].outcome == "skipped"
    assert "Give these a name= of their own" in first["name_taken"].message
    assert "take 36 B, and a baseline may hold 35 B" in first["too_large"].message
    assert "NaN or infinity" in first["not_finite"].message

    monkeypatch.chdir(tmp_path)
    assert cli("accept", "out", "--part", "numerics", "--reason", "First").exit_code == 0
    (summary,) = tmp_path.glob("baselines/*/*/*.txt")
    assert summary.read_text().splitlines() == [
        "[0].loss float32[] 2.5",
        "[0].logits float16[2, 8] min 1 mean 1 max 1",
    ]

    same = project.run("-k", "planted or loss", exits=0, LOSS="2.5")
    assert {result.outcome for result in same.values()} == {"passed"}
    assert len(numerical(same["loss"])[0].details.between) == 2
    drifted = project.run("-k", "loss", exits=1, LOSS="2.75")
    assert "expected 2.5, found 2.75" in drifted["loss"].message

    project.write("cases/test_outputs.py", OUTPUTS.partition("def test_planted")[0])
    project.run(exits=0, LOSS="2.5")
    assert not Run(tmp_path / "out").manifest.warnings
    project.run(exits=0, LOSS="2.5", RECIPE="second")
    (warning,) = Run(tmp_path / "out").manifest.warnings
    assert "unused baseline" in warning and "numerics-cpu-first-outputs.json" in warning


@needs_torch
@pytest.mark.live_torch
def test_training_resumes_on_another_target(tmp_path):
    """The case itself skips in a run that has one target."""
    settings = "".join(
        f"targets.{name} = {{compiler = 'torch', threads = {threads}}}\n"
        for name, threads in (("here", 1), ("there", 2))
    )
    project = Project(tmp_path, settings, ["cases/*.py", "cases/mlp"])
    test = "cases/mlp/test_numerics.py::test_resuming_on_another_target[here]"
    (result,) = project.run(test, exits=0).values()
    if result.outcome == "skipped" and "Inductor needs" in result.message:
        pytest.skip(result.message)
    assert [check.status for check in numerical(result)] == ["passed", "passed"]
    assert list(tmp_path.glob("out/logs/there/mlp.*"))
