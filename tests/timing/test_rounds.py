"""Real child processes, with scripted clocks."""

import os
import shutil
import subprocess
import sys
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import ANY

import numpy as np
import pytest
from msgspec.structs import replace

from harness import HarnessError
from harness.child import timing
from harness.child.timing import time_loader, time_steps
from harness.runner import Runner, Target, reference
from harness.runner.rounds import Round, Schedule, steadied
from harness.runner.trials import Compile, TimedCase, Trials
from harness.settings import Settings
from harness.store import Case, Manifest, Run

IPUS = Target("ipus", "poplar", "hardware", "ipu2", python=sys.executable)
MODEL, LOADER = Case("model", "scripted:model"), Case("loader", "scripted:loader")
TORCHRUN = (
    *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node={instances}", "--no-python"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
)


@pytest.fixture
def trials(tmp_path, monkeypatch):
    monkeypatch.setenv("IR_HARNESS_LOCKS", str(tmp_path / "locks"))
    monkeypatch.delenv("RANK", raising=False)
    monkeypatch.setattr(reference, "LONGEST_SECONDS", 0)
    shutil.copy(Path(__file__).with_name("scripted.py"), tmp_path)
    run = Run.create(tmp_path / "run", Manifest(id="run", started=""))
    runner = Runner(run, Settings(tmp_path))

    def start(case, target, rival=None, **more):
        rival = rival and TimedCase(rival, case)
        return Trials(runner, TimedCase(target, case), rival=rival, folder=run.folder, **more)

    return start


def company(folder):
    return {path.name for path in (*folder.glob("*.shared"), *folder.glob("*.alone"))}


def test_compiling_and_attaching_stay_out_of_the_steps(trials, tmp_path):
    with trials(MODEL, IPUS) as timed:
        first, second = (timed.steps(Schedule(rounds=3, steps=2)) for _ in range(2))
    assert first.own + second.own == (Round((0.5, 0.5), 128, waiting=ANY),) * 6
    assert len(first.reference) == 3
    assert timed.compiles == [Compile(130, cached=False), Compile(32, cached=True)]
    assert not list(tmp_path.glob("run/executables*"))
    assert company(tmp_path) == {"compile.shared", "step.alone"}


def test_rivals_take_turns_and_never_hold_the_device_together(trials, tmp_path):
    rival = replace(IPUS, name="old", env={"SIDE": "rival", "STEP": "0.25"})
    with trials(MODEL, IPUS, rival=rival) as timed:
        trial = timed.steps(Schedule(rounds=3, steps=2)).trial(Round.samples_per_second)
    assert (trial.values, trial.rival) == ((128,) * 3, (256,) * 3)
    compiles, turns = ["own", "rival"], ["own", "rival", "own", "rival", "own"]
    expected = [f"{side} {event}" for side in compiles + turns for event in ("attach", "detach")]
    assert (tmp_path / "events.txt").read_text().splitlines() == expected


@pytest.mark.parametrize("cached, seconds", [(False, 130), (True, 32)])
def test_a_cold_compile_and_a_cached_load_are_timed_apart(trials, tmp_path, cached, seconds):
    with trials(MODEL, IPUS) as timed:
        assert [timed.compile(cached=cached).values for _ in range(2)] == [(seconds,)] * 2
    filling_the_cache = {"compile.shared"} if cached else set()
    assert company(tmp_path) == {"compile.alone", *filling_the_cache}


def test_a_loader_is_timed_without_its_start(trials):
    with trials(LOADER, IPUS, ipus=0) as timed:
        rounds = timed.steps(Schedule(rounds=2, steps=3), loader=True)
    assert rounds.own == (Round((0.5,) * 3, 24, waiting=ANY),) * 2


@pytest.mark.live_torch
def test_instances_add_their_samples_and_the_slowest_gives_the_time(trials):
    pytest.importorskip("torch")
    with trials(MODEL, replace(IPUS, launcher=TORCHRUN, instances=2)) as timed:
        rounds = timed.steps(Schedule(rounds=1, steps=2))
    assert rounds.own == (Round((1.0, 1.0), 2 * 2 * 64, waiting=ANY),)
    assert timed.compiles == [Compile(260, cached=False)]


@pytest.mark.parametrize(
    "batch",
    [np.zeros((5, 2)), [np.zeros((5, 2)), np.zeros(5)], {"x": [np.zeros(5)]}, list("abcde")],
)
def test_the_samples_of_a_batch_are_counted_over_several_passes(batch):
    assert time_loader([batch] * 2, warm_up=1, steps=4)["samples"] == 20


@pytest.mark.parametrize(
    "loader, message",
    [([], "gave no batch"), (iter([np.zeros(1)]), "gave no batch"), ([7], "Cannot count")],
)
def test_a_loader_that_cannot_be_timed_says_why(loader, message):
    with pytest.raises((ValueError, TypeError), match=message):
        time_loader(loader, warm_up=1, steps=2)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="cores cannot be chosen here")
def test_steps_are_held_to_a_core_only_while_they_are_timed():
    allowed, seen = os.sched_getaffinity(0), []
    adapter = SimpleNamespace(
        timed_inputs=lambda: iter([(), ()]),
        recompiles=list,
        peak_bytes=lambda: None,
        step=lambda inputs: seen.append(os.sched_getaffinity(0)),
        samples_per_step=lambda: 1,
    )
    time_steps(adapter, warm_up=1, steps=1, core=max(allowed))
    assert (seen, os.sched_getaffinity(0)) == ([{max(allowed)}] * 2, allowed)


def test_the_reference_waits_for_a_competing_process_as_the_work_does(monkeypatch):
    def measured(beside):
        # Each piece takes a millisecond, and every fourth waits for another process's four.
        pieces = cycle([0.001, 0.001, 0.001, 0.005])
        monkeypatch.setattr(reference, "seconds_of", lambda *_, **__: next(pieces))
        return reference.time_reference(beside)

    assert measured(beside=0.0005) == pytest.approx([0.001] * 2)
    assert [*measured(beside=0.015), *measured(beside=3600)] == pytest.approx([0.002] * 4, rel=0.1)


@pytest.mark.parametrize(
    "busy, waited, seconds",
    [(3, 7, 3), (1, 4, 6), (0, 0, 10), (10.1, 4, 10)],
    ids=["shared its core", "also slept", "only slept", "waited outside the step"],
)
def test_a_step_is_not_charged_for_waiting_for_its_core(monkeypatch, busy, waited, seconds):
    for name, reading in (("perf_counter", 10), ("thread_time", busy), ("_waited", waited)):
        monkeypatch.setattr(timing, name, iter([0, reading]).__next__)
    assert timing.seconds_of(list, less_waiting=True) == seconds


@pytest.mark.skipif(not timing._waits(), reason="waits are not counted here")
def test_the_waits_of_a_loaders_workers_are_counted():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as worker:
        assert f"/proc/{worker.pid}/task/{worker.pid}" in timing._waits()


@pytest.mark.parametrize(
    "rounds, seconds, count", [(None, 1, 10), (None, 1 / 64, 26), (None, 1e-5, 40), (3, 1e-5, 3)]
)
def test_short_rounds_are_many_unless_the_test_says(rounds, seconds, count):
    done = [n for n in range(50) if Schedule(rounds).is_done([seconds] * n)]
    assert done[0] == count


def test_the_reference_is_not_slowed_by_a_tracer_and_outlives_a_patch_release(monkeypatch):
    traced, before = [], sys.gettrace()
    sys.settrace(lambda frame, *_: traced.append(frame.f_code.co_name))
    try:
        reference.time_reference(0)
    finally:
        sys.settrace(before)
    assert traced == ["time_reference"]
    monkeypatch.setattr(reference, "software", lambda: "Python 3.11.7, numpy 2.4.6")
    assert reference.is_comparable("Python 3.11.9, numpy 2.4.0")
    assert not reference.is_comparable("Python 3.12.7, numpy 2.4.6")


def test_a_targets_own_settings_stand():
    cpu = Target("cpu", "torch", "cpu", "cpu")
    own = steadied(replace(cpu, threads=4, env={"MALLOC_TRIM_THRESHOLD_": "1"}))
    assert (steadied(cpu).threads, steadied(IPUS).threads, own.threads) == (1, None, 4)
    assert own.env["MALLOC_TRIM_THRESHOLD_"] == "1"


def test_a_round_without_a_warm_up_is_refused():
    with pytest.raises(HarnessError, match="warm_up must be a whole number, at least 1"):
        Schedule(warm_up=0)
