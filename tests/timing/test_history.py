import csv
import io
import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, timedelta

import pytest

from harness import HarnessError
from harness.store import Check, Manifest, Origin, Run, TestResult
from harness.store.history import History, read_snapshot, snapshot
from harness.store.records import TargetRecord


def origin(version="3.3", machine="one"):
    return Origin("poplar", version, "ipu2", "hardware", hardware={"machine": machine})


def night(reports, number, metrics, *, case="bert", **facts):
    started = f"{date(2025, 1, 1) + timedelta(number)}T02:00:00+00:00"
    targets = [TargetRecord("ipu", origin(**facts))]
    manifest = Manifest(id=f"night-{number}", started=started, targets=targets)
    run = Run.create(reports / "runs" / manifest.id, manifest)
    checks = [Check("timing", "passed", "", case, metrics=each) for each in metrics]
    run.put_result(TestResult(test="test", target="ipu", outcome="passed", checks=checks))
    return run


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "history.sqlite")


@pytest.fixture
def upgrade(tmp_path, history):
    """Twenty nights. The thirteenth brings a new SDK, with more ops and less speed."""
    noise, runs = random.Random(0), []
    for number in range(20):
        speed, ops, version = (1000, 500, "3.3") if number < 12 else (800, 512, "3.4")
        metrics = {"speed": noise.gauss(speed, 5), "ops": ops}
        runs.append(night(tmp_path, number, [metrics], version=version))
    for run in noise.sample(runs, len(runs)):
        history.add(run)
    return runs


@pytest.fixture
def show(cli, tmp_path):
    return lambda *arguments: cli("history", "--reports", tmp_path, *arguments)


def values(history, metric):
    (series,) = history.series(metric)
    return [point[3] for point in series.points]


def test_start_times_may_differ_in_their_decimals(tmp_path, history):
    whole, fine = (night(tmp_path, number, [{"ops": 1}]) for number in (0, 1))
    fine.update(started="2025-01-01T02:00:00.250000+00:00")
    history.add(fine), history.add(whole)
    first, second = history.frame()["started"]
    assert second - first == timedelta(seconds=0.25)


def test_every_change_of_a_count_is_a_step_and_one_that_is_always_0_is_not_drawn(tmp_path, history):
    for number, stashes in enumerate([8, 8, 6, 8, 6, 0]):
        run = night(tmp_path, number, [{"stashes": stashes, "copied_bytes": 0}])
        history.add(run)
    snapshot(history, run)
    assert [(s.metric, s.steps) for s in read_snapshot(run)] == [("stashes", [2, 3, 4, 5])]


def test_a_step_is_traced_to_its_run_and_sdk(upgrade, show):
    assert (
        "stepped from 500 to 512 (+2.4%) at run night-12, 2025-01-13, version 3.3 -> 3.4\n"
        in show("ops").output
    )
    output = show("speed", "--case", "b*").output
    assert output.count("stepped") == 1
    assert "%) at run night-12" in output
    assert "stepped" not in show("speed", "--last", 8).output


def test_a_step_that_came_with_other_hardware_says_so(tmp_path, history, show):
    history.add(night(tmp_path, 0, [{"cycles": 10}]))
    history.add(night(tmp_path, 1, [{"cycles": 20}], machine="two"))
    assert "version 3.3, on other hardware" in show("cycles").output


def test_the_metrics_are_listed(upgrade, show):
    assert show().output == "ops    1 case on ipu\nspeed  1 case on ipu\n"


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["sped"], "Did you mean 'speed'?"),
        (["ops", "--case", "x' OR 1 --"], "No case in the history matches"),
        (["ops", "--target", "torch"], "There are: ipu."),
        (["--add", "nowhere"], "not a run folder"),
    ],
)
def test_a_wrong_name_is_an_error(upgrade, show, arguments, message):
    result = show(*arguments)
    assert result.exit_code == 2
    assert message in result.output


def test_reading_creates_nothing(history, show):
    assert history.series() == []
    assert history.frame().empty
    assert "holds no metrics yet" in show("ops").output
    assert not history.path.exists()


def test_the_csv_and_the_frame_hold_the_same_points(upgrade, history, show, tmp_path):
    import pandas as pd

    show("--csv", tmp_path / "all.csv")
    frame, read = history.frame(), pd.read_csv(tmp_path / "all.csv", dtype={"version": str})
    read["started"] = pd.to_datetime(read["started"], utc=True)
    pd.testing.assert_frame_equal(frame, read)
    assert len(frame) == 40
    assert frame[frame.step].run.tolist() == ["night-12", "night-12"]


def test_names_stay_text(tmp_path, history, show):
    name = '=cmd(),"x"[1]\x1b[2J'
    history.add(night(tmp_path, 0, [{"ops": -1}], case=name))
    (row,) = csv.DictReader(io.StringIO(show("ops", "--case", name, "--csv", "-").output))
    assert (row["case"], row["value"]) == ("'" + '=cmd(),"x"[1]\\x1b[2J', "-1.0")
    assert "\\x1b[2J" in show("ops").output


def test_adding_a_run_again_replaces_it(tmp_path, history):
    history.add(night(tmp_path, 0, [{"ops": 1, "gone": 1}]))
    history.add(night(tmp_path, 0, [{"ops": 2}]))
    assert values(history, "ops") == [2]
    assert history.names() == [("ops", "bert", "ipu")]


def test_a_merged_run_takes_the_place_of_its_shards(tmp_path, history, show):
    merged, *shards = (night(tmp_path, number, [{"ops": 7}]) for number in range(3))
    merged.update(merged_from=[shard.manifest.id for shard in shards])
    for run in (*shards, merged):
        history.add(run)
    assert values(history, "ops") == [7]
    show("--rebuild")
    assert values(history, "ops") == [7]


def test_the_tightest_headroom_of_a_case_is_kept(tmp_path, history):
    history.add(night(tmp_path, 0, [{"headroom": 9}, {"headroom": 2}, {"headroom": 4}]))
    assert values(history, "headroom") == [2]


def test_concurrent_writers_lose_nothing(tmp_path, history):
    runs = [night(tmp_path, number, [{"ops": number}]) for number in range(16)]
    with ThreadPoolExecutor(8) as writers:  # Each has its own connection, as a process would.
        list(writers.map(lambda run: History(history.path).add(run), runs * 2))
    assert values(history, "ops") == list(range(16))


def test_a_lost_history_is_rebuilt_from_the_runs(upgrade, history, show):
    before = history.series()
    history.path.unlink()
    assert "Read 20 runs" in show("--rebuild").output
    assert history.series() == before


def test_rebuilding_keeps_pruned_runs_and_passes_over_broken_ones(upgrade, history, show):
    before = history.series()
    shutil.rmtree(upgrade[0].folder)
    (upgrade[1].folder / "run.json").write_text("{")
    output = show("--rebuild").output
    assert "Left out" in output
    assert "Read 18 runs" in output
    assert history.series() == before


@pytest.mark.parametrize("kept", [0, 5000])
def test_a_damaged_history_is_named_and_then_set_aside(upgrade, history, show, kept):
    before, damaged = history.series(), history.path.read_bytes()[:kept] + b"rubbish" * 200
    history.path.write_bytes(damaged)
    assert "is damaged" in show("ops").output
    assert show("--rebuild").exit_code == 0
    assert history.series() == before
    assert history.path.with_name("history.sqlite.damaged-1").read_bytes() == damaged


@pytest.mark.parametrize(
    "statement, message",
    [("PRAGMA user_version = 99", "has format 99"), ("CREATE TABLE t (x)", "not a history")],
)
def test_a_database_that_is_not_ours_to_write_is_left_alone(tmp_path, history, statement, message):
    with closing(sqlite3.connect(history.path)) as database:
        database.execute(statement)
    before, run = history.path.read_bytes(), night(tmp_path, 0, [{"ops": 1}])
    for action in (history.series, lambda: history.add(run), lambda: history.rebuild([run])):
        with pytest.raises(HarnessError, match=message):
            action()
    assert history.path.read_bytes() == before


def test_a_verdict_sees_only_earlier_nights_like_its_own(upgrade, history):
    def nights(**facts):
        before = upgrade[15].manifest.started
        return history.recent_values("speed", "bert", "ipu", origin(**facts), before=before)

    assert nights(version="3.4") == values(history, "speed")[12:15]
    assert nights(version="3.4", machine="two") == []


def test_nights_that_agree_exactly_all_count(tmp_path, history):
    for number in range(3):
        history.add(night(tmp_path, number, [{"speed": 5}]))
    assert history.recent_values("speed", "bert", "ipu", origin(), before="2026") == [5] * 3


def test_a_snapshot_holds_the_past_of_that_run(upgrade, history, tmp_path):
    history.add(night(tmp_path, -1, [{"ops": 1}], case="another"))
    assert read_snapshot(upgrade[15]) == []
    snapshot(history, upgrade[15])
    found = [
        (s.metric, s.points[-1][0], len(s.points), s.steps) for s in read_snapshot(upgrade[15])
    ]
    assert found == [("ops", "night-15", 16, [12]), ("speed", "night-15", 16, [12])]
