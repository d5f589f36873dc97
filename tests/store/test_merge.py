"""Merging runs that were made against a commit. tests/runner/test_shards.py has the rest."""

from harness.store import Manifest, Run, TestResult
from harness.store.records import CommitComparison


def finished_run(folder, test, outcome="failed", **fields):
    times = {"started": "2026-01-01T02:00:00+00:00", "finished": "later"}
    run = Run.create(folder, Manifest(id=folder.name, planned=[test], **times, **fields))
    run.put_result(TestResult(test=test, target="", outcome=outcome, message="trouble"))
    return run


def against(commit, *new):
    return CommitComparison(commit * 40, new=list(new))


def test_merged_shards_of_a_change_list_every_new_case_and_are_not_the_previous_run(
    tmp_path, monkeypatch, cli
):
    monkeypatch.chdir(tmp_path)
    finished_run(tmp_path / "monday", "a", "passed")
    assert cli("merge", "monday", "--out", "first").exit_code == 0
    finished_run(tmp_path / "one", "a", shard="1/2", compared=against("1", "listed"))
    finished_run(tmp_path / "two", "b", shard="2/2", compared=against("1", "late", "listed"))
    assert "2 tests failed, with 1 cause" in cli("merge", "one", "two", "--out", "change").output
    assert Run("change").manifest.compared.new == ["late", "listed"]

    finished_run(tmp_path / "tuesday", "a")
    assert "1 test failed: 1 new cause" in cli("merge", "tuesday", "--out", "second").output
    assert Run("second").manifest.previous_id == Run("first").manifest.id


def test_a_run_against_a_commit_is_merged_only_with_its_like(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    finished_run(tmp_path / "one", "a")
    finished_run(tmp_path / "two", "b", compared=against("1"))
    result = cli("merge", "one", "two")
    assert result.exit_code == 2 and "differ in --against-commit" in result.output
