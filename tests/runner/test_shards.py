"""Dividing tests among machines, and joining their runs again."""

import random

import pytest
from msgspec.structs import replace

from harness.runner.shards import assign
from harness.store import FORMAT, Case, Entry, Manifest, Origin, Run, TestResult, archive
from harness.store.durations import Durations, TestTime
from harness.store.merge import write_division
from harness.store.records import TargetRecord
from tests.recordings import recording_text

ORIGIN = Origin("poplar", "3.4", "ipu2", "offline")
DIVISION = [["a"], ["b"]]


def past(**seconds):
    tests = {test: TestTime(0, [test]) for test in seconds}
    return Durations(tests=tests, compiles=seconds)


def test_shards_are_balanced_by_compile_time():
    assert assign(list("abcd"), past(a=1, b=9, c=4, d=4), 2) == [["b"], ["a", "c", "d"]]


def test_a_new_test_counts_as_a_usual_one():
    assert assign(list("abcx"), past(a=8, b=4, c=4), 2) == [["a", "x"], ["b", "c"]]


@pytest.mark.parametrize("seed", range(10))
def test_each_test_runs_once_and_each_compile_on_one_machine(seed):
    draw = random.Random(seed)
    compiles = {str(name): draw.expovariate(0.1) for name in range(40)}
    tests = {f"t{n}": TestTime(0, draw.sample(sorted(compiles), 1 + n // 25)) for n in range(30)}
    names, count = [*tests, "new"], draw.randint(1, 40)
    shards = assign(names, Durations(tests=tests, compiles=compiles), count)
    assert len(shards) == count and sorted(t for shard in shards for t in shard) == sorted(names)
    used = [{c for t in shard if t in tests for c in tests[t].compiles} for shard in shards]
    assert sum(map(len, used)) == len(set().union(*used))
    draw.shuffle(names)
    assert assign(names, Durations(tests=tests, compiles=compiles), count) == shards


@pytest.fixture
def shard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def shard(name, which, test, *, ir=None, origin=ORIGIN, source="", division=DIVISION, **fields):
        targets = [TargetRecord("sdk", origin)]
        manifest = Manifest(id=name, started="2026-01-01T02:00:00+00:00", finished="later")
        fields = {"shard": which, "planned": [test], "targets": targets, **fields}
        run = Run.create(tmp_path / name, replace(manifest, **fields))
        run.put_result(TestResult(test=test, target="sdk", outcome="passed", cases=["mlp"]))
        entry = Entry(format=FORMAT, part="ir", case=Case("mlp", "", {}, source), origin=origin)
        run.captures("sdk").put(entry, (ir or recording_text("3.4", "mlp-sgd")).encode())
        run.captures("sdk").log("mlp").write_text("a log")
        write_division(run, division)
        return run

    return shard


def test_two_compiles_that_differ_only_in_names_are_no_clash(shard, cli):
    renamed = recording_text("3.4", "mlp-sgd").replace("Gradient___", "Grad___")
    assert renamed != recording_text("3.4", "mlp-sgd")
    shard("one", "1/2", "a"), shard("two", "2/2", "b", ir=renamed)
    assert cli("merge", "one", "two", "--out", "all").exit_code == 0
    assert [result.test for result in Run("all").results()] == ["a", "b"]
    assert Run("all").captures("sdk").log("mlp").read_text() == "a log"


@pytest.mark.parametrize(
    "second, message",
    [
        ({"which": "1/2"}, "are both 1/2"),
        ({"which": "2/3"}, "are not shards of one run"),
        ({"id": "one"}, "are the same run"),
        ({"test": "a"}, "both ran a"),
        ({"division": [["a"], ["b", "c"]]}, "divided the tests differently"),
        ({"origin": replace(ORIGIN, version="3.1")}, "different compilers"),
        ({"source": "edited"}, "differ in the ir of mlp"),
        ({"ir": recording_text("3.4", "mlp-adamw")}, "differ in the ir of mlp"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_clash_is_refused_before_anything_is_written(shard, cli, tmp_path, second, message):
    shard("one", "1/2", "a"), shard("two", **{"which": "2/2", "test": "b", **second})
    result = cli("merge", "one", "two", "--out", "all")
    assert result.exit_code == 2 and message in result.output
    assert not (tmp_path / "all").exists()


def test_a_missing_shard_is_named_and_its_tests_did_not_finish(shard, cli, tmp_path):
    shard("one", "1/2", "a")
    result = cli("merge", "one", "--out", "all")
    assert result.exit_code == 2 and "shard 2/2 is missing" in result.output
    assert "### Did not finish\n\n- `b`" in (tmp_path / "all/summary.md").read_text()


def test_a_shard_that_was_killed_is_named(shard, cli):
    shard("one", "1/2", "a"), shard("two", "2/2", "b", finished="")
    result = cli("merge", "one", "two")
    assert result.exit_code == 2 and "shard 2/2 did not finish" in result.output


def test_a_shard_is_neither_replaced_nor_merged_while_it_runs(shard, cli):
    one, _ = shard("one", "1/2", "a"), shard("two", "2/2", "b")
    assert "would replace one" in cli("merge", "one", "two", "--out", "one").output
    with archive.hold(one.folder):
        assert "one is still running" in cli("merge", "one", "two").output
