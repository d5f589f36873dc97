"""The fixture, from a project's tests to its baselines, with scripted clocks."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.report.terminal import run_lines
from harness.report.timing_text import timing_lines
from harness.store import Run
from harness.store.history import History
from tests.recordings import recording_text
from tests.repositories import commit, git, snapshot

TARGETS = """
[tool.ir-harness.targets]
ipus = {}
old = { env = { STEP = "0.4", IR = "second.json" } }
simulator = { device = "model" }
offline = { device = "offline" }
"""
CONFTEST = """
import os

from harness.runner import Runner, rounds, trials
from harness.store import Origin

for module in (rounds, trials):
    module.time_reference = lambda *_, **__: (float(os.environ.get("REFERENCE", 1)),) * 2

def origin(self, target):
    hardware = {"machine": os.environ.get("MACHINE", "first")}
    return Origin("poplar", "3.4", "ipu2", target.device, hardware=hardware)

Runner.origin = origin
"""
TESTS = """
import os

import pytest

def test_model(capture, throughput):
    threshold = float(os.environ.get("THRESHOLD", 0.05))
    throughput.check(capture("scripted:model"), threshold=threshold, processes=2, rounds=2, steps=2)

def test_loader(throughput):
    throughput.check_loader("scripted:loader", processes=2, rounds=2, steps=2)

@pytest.mark.parametrize("cached", [False, True])
def test_compile(capture, throughput, cached):
    throughput.check_compile(capture("scripted:model"), cached=cached)

now = 0.0

def work():
    global now
    now += float(os.environ.get("STEP", 0.5))

@pytest.mark.benchmark(timer=lambda: now)
def test_direct(benchmark, throughput):
    benchmark.pedantic(work, rounds=7, iterations=2)
    throughput.check_benchmark(benchmark, work)
"""


class Project:
    def __init__(self, root):
        self.root = root

    def harness(self, *arguments, **env):
        env = {**os.environ, "IR_HARNESS_LOCKS": str(self.root / "locks"), **env}
        command = [sys.executable, "-m", *arguments]
        return subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)

    def run(self, tests, *arguments, targets=("ipus",), **env):
        """Gives each test's last timing check, by the test's name."""
        out = self.root / f"run-{len(list(self.root.glob('run-*')))}"
        options = [f"--harness-out={out}", *(f"--harness-target={name}" for name in targets)]
        self.output = self.harness("pytest", "-k", tests, *options, *arguments, **env).stdout
        print(self.output)
        self.last = Run(out)
        return {
            result.test.partition("::test_")[2]: check
            for result in self.last.results()
            for check in result.checks
            if check.kind == "timing"
        }


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    """A project after its first night, whose IR and timings have been accepted."""
    pytest.importorskip("pytest_benchmark")
    root = tmp_path_factory.mktemp("timed")
    shutil.copy(Path(__file__).with_name("scripted.py"), root)
    files = {
        "pyproject.toml": TARGETS,
        "conftest.py": CONFTEST,
        "test_speed.py": TESTS,
        "first.json": recording_text("3.4", "mlp-sgd"),
        "second.json": recording_text("3.4", "mlp-adamw"),
    }
    for name, text in files.items():
        (root / name).write_text(text)
    project = Project(root)
    project.first = project.run("test_", "--benchmark-json=table.json")
    project.first_output, project.first_exit = project.output, project.last.exit_code()
    for part in ("ir", "timing"):
        done = project.harness("harness", "accept", "run-0", "--part", part, "--reason", "first")
        assert done.returncode == 0, done.stdout + done.stderr
    return project


@pytest.fixture
def project(accepted, tmp_path):
    return Project(shutil.copytree(accepted.root, tmp_path / "project", symlinks=True))


def test_the_first_night_measures_and_says_how_to_make_a_baseline(accepted):
    assert {check.status for check in accepted.first.values()} == {"no_baseline"}
    assert accepted.first_exit == 0
    assert accepted.first["model[ipus]"].metrics == {
        "samples_per_second": pytest.approx(128),
        "step_seconds": 0.5,
        "cold_compile_seconds": 130,
        "cached_load_seconds": 32,
        "cycles": 1234,
    }
    command = "harness accept run-0 --target ipus --case scripted.model --part timing"
    assert command in accepted.first_output


def test_timings_are_in_pytest_benchmarks_table_and_json(accepted):
    rows = json.loads((accepted.root / "table.json").read_text())["benchmarks"]
    row = {row["name"]: row for row in rows}["test_model[ipus]"]
    assert row["stats"]["data"] == [0.5] * 8
    assert row["extra_info"]["samples_per_second"] == pytest.approx(128)
    assert "benchmark 'ir-harness: one step': 2 tests" in accepted.first_output


def test_a_slowdown_fails_once_confirmed_and_the_rest_pass(project):
    checks = project.run("test_", STEP="0.75", COMPILE="230")
    assert {name: check.details.verdict for name, check in checks.items()} == {
        "model[ipus]": "regressed",
        "loader[ipus]": "regressed",
        "direct[ipus]": "regressed",
        "compile[ipus-False]": "regressed",
        "compile[ipus-True]": "unchanged",
    }
    model = checks["model[ipus]"]
    assert model.details.change == pytest.approx(-1 / 3)
    assert (len(model.details.samples), len(model.details.baseline_samples)) == (6, 4)
    assert model.summary.startswith("throughput regressed: -33.3% (")
    assert model.summary.endswith("in the baseline of poplar-3.4-ipu2; the IR is unchanged")
    assert "Exactly as before: cycles 1,234, estimated peak memory 83.7 KiB" in model.explanation
    assert project.last.exit_code() == 1
    listed = list(timing_lines(project.last.results()))
    assert listed[1:3] == ["  scripted.model on ipus", f"      {model.summary}"]
    assert "cached load time unchanged: +0.0%" in listed[-2]
    assert listed[-1].endswith("Keep the project and its baselines in git.")


def test_the_threshold_is_the_cases_own_and_findings_are_named(project):
    (check,) = project.run("test_model", STEP="0.55", THRESHOLD="0.2", IR="second.json").values()
    assert check.details.verdict == "unchanged"
    assert check.details.findings
    assert "AdamVarUpdate" in check.summary.partition("; the IR has ")[2]


def test_a_slower_machine_is_inconclusive_and_a_warning_once_that_lasts(project):
    history = History(project.root / "reports" / "history.sqlite")
    (check,) = project.run("test_model", STEP="0.75", REFERENCE="1.5").values()
    assert not project.last.manifest.warnings
    project.last.update(id="one more such night")
    history.add(project.last)
    (check,) = project.run("test_model", STEP="0.75", REFERENCE="1.5").values()
    (warning,) = project.last.manifest.warnings
    assert "samples_per_second has been inconclusive in 3 runs in a row" in warning
    assert "inconclusive, as the machine itself has moved" in check.summary
    assert "their time changed by +50.0%, which leaves +0.0% unexplained" in check.explanation
    assert "\n".join(run_lines(project.last)).count(check.summary) == 1
    assert project.last.exit_code() == 0


def test_other_hardware_has_no_baseline_and_the_ipu_model_has_no_throughput(project):
    targets = ("ipus", "simulator", "offline")
    arguments = ("-n2", "--benchmark-json=parallel.json")
    checks = project.run("test_model", *arguments, targets=targets, MACHINE="second")
    assert sorted(checks) == ["model[ipus]", "model[simulator]"]
    assert checks["model[ipus]"].status == "no_baseline"
    simulated = checks["model[simulator]"]
    assert simulated.summary.startswith("simulation time is 0.5 s/step on the IPU Model")
    assert not {"samples_per_second", "step_seconds"} & set(simulated.metrics)
    rows = json.loads((project.root / "parallel.json").read_text())["benchmarks"]
    assert [row["name"] for row in rows] == ["test_model[ipus]"]


def test_two_live_targets_need_no_baseline_and_no_steady_machine(project):
    arguments = ("--harness-time-against=old", "-p", "no:benchmark")
    (check,) = project.run("test_model", *arguments, MACHINE="second", REFERENCE="3").values()
    assert "regressed: -20.0%" in check.summary
    assert "128 samples/s against 160 samples/s on old; estimated peak memory " in check.summary
    assert " to 83.7 KiB (-39.3%); the IR has 1 finding" in check.summary


def test_a_corrupt_baseline_is_named_before_anything_is_timed(project):
    (path,) = project.root.glob("baselines/*/scripted.model/timing-samples*.json")
    path.write_text(path.read_text().replace("128.0", "-1.0"))
    (project.root / "events.txt").unlink()
    assert project.run("test_model") == {}
    assert "of scripted.model is corrupt: A timing must be a positive number" in project.output
    assert not (project.root / "events.txt").exists()


def test_more_recompiles_than_the_baseline_had_fail_even_at_the_same_speed(project):
    def told(count):
        project.run("test_model", RECOMPILES=str(count))
        (result,) = project.last.results()
        return [(c.status, c.summary) for c in result.checks if c.kind == "recompiles"]

    assert told(1) == []  # The baseline has no count.
    project.harness("harness", "accept", project.last.folder, "--part=timing", "--reason=counted")
    summary = "2 recompiles while steps ran, up from 1; the guard that failed: self.calls == 0"
    assert told(2) == [("failed", summary)]


def test_cycles_and_a_lost_cache_fail_at_the_same_speed_with_no_rerun(project):
    checks = project.run("test_model or True", CYCLES="1250", NO_CACHE="1")
    model, load = project.last.results()
    lost = "a new process no longer loads from the executable cache, as one did in the baseline of"
    assert [(c.status, c.summary.partition(" poplar-3.4")[0]) for c in model.checks[-3:-1]] == [
        ("failed", lost),
        ("failed", "cycles regressed: +1.30%, 1,250 against 1,234 in the baseline of"),
    ]
    timed = checks["model[ipus]"]
    assert (timed.details.verdict, len(timed.details.samples)) == ("unchanged", 4)
    assert "; cycles 1,234 to 1,250 (+1.3%); the IR is unchanged" in timed.summary
    assert (model.outcome, load.outcome) == ("failed", "failed")
    assert lost in load.message


@pytest.fixture
def committed(project):
    """With timing baselines as the first release wrote them."""
    for path in project.root.glob("baselines/*/*/timing-*.json"):
        entry = json.loads(path.read_text())
        kept = ("summary", "metric", "settings", "processes", "reference_software")
        entry["data"] = {key: entry["data"][key] for key in kept}
        processes = entry["data"]["processes"]
        processes[:] = [{key: each[key] for key in ("values", "reference")} for each in processes]
        path.write_text(json.dumps(entry))
    ignored = "run-*\nreports\nlocks\nevents.txt\n*.alone\n*.shared\n__pycache__\n"
    project.commit = commit(project.root, {".gitignore": ignored})
    return project


def test_the_accepted_code_is_timed_in_turns_however_far_the_machine_has_moved(committed):
    (committed.root / "step.txt").write_text("0.55")
    before = snapshot(committed.root / ".git")
    checks = committed.run("test_model or test_loader", REFERENCE="2")
    model, short = checks["model[ipus]"], committed.commit[:7]
    assert model.summary.startswith("throughput regressed: -9.1% (")
    assert (
        f"against 128 samples/s for the accepted code ({short}); -9.1% against the" in model.summary
    )
    assert model.on_baseline
    assert model.details.measures["cycles"] == [1234, 1234]  # The accepted code gave the first.
    assert {check.details.commit for check in checks.values()} == {committed.commit}
    assert checks["loader[ipus]"].details.in_turns.change == pytest.approx(-1 / 11)
    assert snapshot(committed.root / ".git") == before
    assert git(committed.root, "status", "--porcelain") == "?? step.txt"


def test_a_slower_environment_fails_though_the_accepted_code_is_as_slow(committed):
    (check,) = committed.run("test_model", STEP="0.625", REFERENCE="0.9").values()
    assert check.summary.startswith("throughput regressed: -20.0% (")
    assert "+0.0% in turns with the accepted code, so the project's code is not" in check.summary


def test_against_a_commit_no_baseline_is_used_or_offered(committed):
    (committed.root / "step.txt").write_text("0.625")
    checks = committed.run("test_model or test_loader", "--harness-against-commit=HEAD")
    assert len(checks) == 2
    for check in checks.values():
        assert " regressed: -20.0% (" in check.summary
        assert (check.details.rival, check.details.stored) == (f"ipus@{committed.commit[:7]}", None)
        assert "harness accept" not in check.explanation


def test_accepted_code_that_no_longer_runs_leaves_the_stored_figure(committed):
    (committed.root / "step.txt").write_text("not a number")
    git(committed.root, "add", "step.txt")
    git(committed.root, "commit", "--amend", "-qm", "Accept")
    (committed.root / "step.txt").unlink()
    (check,) = committed.run("test_model").values()
    assert (check.details.verdict, check.details.in_turns) == ("unchanged", None)
    assert "could not convert string to float" in check.details.why_not_in_turns


def test_a_change_that_mends_a_loader_does_not_fail_against_the_commit(committed):
    commit(committed.root, {"step.txt": "not a number"})
    (committed.root / "step.txt").unlink()
    (check,) = committed.run("test_loader", "--harness-against-commit=HEAD").values()
    assert check.status == "no_baseline" and "could not be timed at" in check.summary
    assert "could not convert string to float" in check.explanation
