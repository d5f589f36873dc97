"""What the first release stored must open in every later one. Never edit or remake `format1/`.

It holds the baselines of an MLP, then a run in which one of its ReLUs had become a tanh.
"""

import shutil
from pathlib import Path

import pytest

import harness
from harness.runner import Recipe
from harness.store import Baselines, Run, identify
from harness.store.arrays import unpack
from harness.store.durations import read_durations
from harness.store.history import read_snapshot
from harness.store.timings import read_timing, timing_variant

MLP = "mlp.training-optimizer=sgd"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "project")
    monkeypatch.chdir(folder)
    return folder


def test_ir_baselines(stored):
    assert harness.load(stored / "baselines/poplar-3.4-ipu2" / MLP).types()["SGD0VarUpdate"] == 6
    assert harness.load(stored / "baselines/torch-2.13-cpu" / MLP).stashes().bytes == 4484


def test_numerics_and_timing_baselines_keep_their_keys_and_values(stored):
    store = Baselines(stored / "baselines").open_set("torch-2.13-cpu")
    (numerics,), (timing,) = store.entries("numerics"), store.entries("timing")
    assert unpack(store.blob(numerics))["[0]"] == pytest.approx(2.270112)
    metric, settings = timing.data["metric"], timing.data["settings"]
    assert timing.variant == timing_variant(metric, timing.origin, settings)
    assert [len(trial.values) for trial in read_timing(timing).trials] == [10, 10]


def test_ids_and_digests_stay_the_same(tmp_path):
    source = "SIZE = 4\n\ndef net(name, widths=(1, 2), rate=0.1):\n    return name * SIZE\n"
    (tmp_path / "models.py").write_text(source)
    case = identify(tmp_path, "models:net", {"name": "A b", "widths": [3, 4], "rate": 0.1})
    assert case.id == "models.net-name=a_b+bc21a2fd-widths=3_4"
    assert case.source_digest == "56ee192065a4909b"
    assert Recipe(steps=6).digest == "fc350365c8a8"


def test_a_run_is_read_whole_reported_and_accepted(stored, cli):
    run = Run(stored / "run")
    assert sorted(r.outcome for r in run.results()) == ["failed", "failed", "passed", "passed"]
    assert len(read_durations(run.folder).tests) == 4
    assert "samples_per_second" in {series.metric for series in read_snapshot(run)}
    cli("report", run.folder)
    assert "aten.tanh" in (run.folder / "summary.md").read_text("utf-8")
    parts = ("--part=ir", "--part=numerics", "--part=timing")
    assert cli("accept", run.folder, *parts, "--reason=tanh").output.endswith("3 changed\n")


def test_history(stored):
    ops = harness.History(stored / "history.sqlite").frame("ops", target="torch")
    assert list(zip(ops["value"], ops["step"])) == [(70, False), (71, True)]
