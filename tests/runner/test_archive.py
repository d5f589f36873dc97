"""The reports folder: the pointer to the latest run, choosing one to resume, and pruning."""

import pytest

from harness.errors import HarnessError
from harness.runner.closing import close_run
from harness.runner.opening import open_run, release
from harness.settings import Settings
from harness.store import Check, TestResult, archive
from harness.store.history import History


@pytest.fixture
def settings(tmp_path):
    return Settings(tmp_path)


def dated(day):
    return f"2026-01-{day:02}_020000_abcd"


def night(settings, day, out=None, **outcomes):
    """A closed run. An outcome of None is a test that did not finish."""
    run = open_run(settings, out, dated(day), [], strict=False)
    outcomes = outcomes or {"test": "passed"}
    run.update(planned=list(outcomes))
    for test, outcome in outcomes.items():
        if outcome:
            found = Check(
                "ir",
                outcome.replace("broken", "failed"),
                "",
                details={"findings": [finding(f"{test}{day}")]},
            )
            run.put_result(TestResult(test=test, target="", outcome=outcome, checks=[found]))
    close_run(run, settings)
    return run


def finding(name):
    return {"id": name, "kind": "", "severity": "minor", "summary": "", "count": 1, "waived": ""}


def prune(settings, keep):
    archive.prune(settings.reports_folder, keep=keep, baselines=settings.baselines_folder)
    return sorted(path.name for path in settings.reports_folder.iterdir() if path.is_dir())


def test_latest_is_the_last_run_to_end_and_survives_a_move(settings, tmp_path):
    night(settings, 1), night(settings, 2)
    going = open_run(settings, None, dated(3), [], strict=False)
    release(going)
    moved = settings.reports_folder.rename(tmp_path / "served")
    assert (moved / "latest").resolve() == moved / dated(2)


def test_a_folder_of_the_users_named_latest_is_left_alone(settings):
    (settings.reports_folder / "latest/mine").mkdir(parents=True)
    night(settings, 1)
    assert (settings.reports_folder / "latest/mine").is_dir()


def test_a_rerun_of_one_test_forgets_neither_outcomes_nor_findings_of_the_others(settings):
    night(settings, 1, a="failed", b="failed")
    night(settings, 2, a="passed")
    manifest = night(settings, 3).manifest
    assert manifest.previous_id == dated(2)
    assert [
        (past.test, past.outcome, [r.finding for r in past.remarks]) for past in manifest.previous
    ] == [
        ("a", "passed", []),
        ("b", "failed", ["b1"]),
    ]


@pytest.mark.parametrize(
    "outcomes, status",
    [
        ({"a": "passed", "b": "skipped"}, 0),
        ({"a": "passed", "b": "failed"}, 1),
        ({"a": "broken", "b": "failed"}, 1),
        ({"a": None, "b": "failed"}, 1),
        ({"a": "passed", "b": "broken"}, 2),
        ({"a": "passed", "b": None}, 2),
    ],
)
def test_a_regression_outranks_a_broken_machine(settings, outcomes, status):
    assert night(settings, 1, **outcomes).exit_code() == status


def test_the_run_to_resume_is_the_last_wherever_it_is(settings, tmp_path):
    night(settings, 1, a=None)
    elsewhere = night(settings, 2, tmp_path / "elsewhere", a="broken")
    assert archive.last_incomplete(settings.reports_folder).folder == elsewhere.folder
    night(settings, 3, a="failed")
    with pytest.raises(HarnessError, match="nothing to resume"):
        archive.last_incomplete(settings.reports_folder)


def test_pruning_keeps_the_newest_and_all_that_is_not_a_dated_run(settings):
    runs = [night(settings, day) for day in (1, 2, 3, 4)]
    runs[0].folder.rename(settings.reports_folder / "release-1.0")
    (settings.reports_folder / ".pruning-left-by-a-kill").mkdir()
    assert prune(settings, 2) == [dated(3), dated(4), "latest", "release-1.0"]
    assert (settings.reports_folder / "history.sqlite").exists()


def test_runs_of_one_second_are_pruned_and_shown_in_the_order_that_they_began(settings):
    names = [f"2026-01-01_020000_{suffix}" for suffix in ("ffff", "0000", "eeee", "1111")]
    for name in names:
        run = open_run(settings, None, name, [], strict=False)
        counted = Check("ir", "passed", "", metrics={"ops": 1})
        run.put_result(TestResult(test="test", target="", outcome="passed", checks=[counted]))
        close_run(run, settings)
    history = History(settings.reports_folder / "history.sqlite")
    assert list(history.frame()["run"]) == names
    assert prune(settings, 2) == [names[3], names[2], "latest"]


def test_a_damaged_run_is_pruned_in_its_turn(settings):
    for run in [night(settings, day) for day in (1, 2, 3)][:2]:
        (run.folder / "run.json").write_text("{")
    assert prune(settings, 2) == [dated(2), dated(3), "latest"]


def test_pruning_spares_the_latest_and_a_run_in_use(settings):
    going = open_run(settings, None, dated(1), [], strict=False)
    night(settings, 3), night(settings, 4), night(settings, 2)
    assert prune(settings, 1) == [dated(1), dated(2), dated(4), "latest"]
    release(going)
    assert prune(settings, 1) == [dated(2), dated(4), "latest"]


@pytest.mark.parametrize("link", ["baselines", "baselines/poplar-3.4-ipu2"])
def test_pruning_spares_a_run_that_baselines_link_into(settings, link):
    old, _ = night(settings, 1), night(settings, 2)
    (old.folder / "kept").mkdir()
    (settings.root / link).parent.mkdir(exist_ok=True)
    (settings.root / link).symlink_to(old.folder / "kept")
    assert dated(1) in prune(settings, 1)


def test_pruning_follows_no_link_out_of_a_run(settings):
    old, _ = night(settings, 1), night(settings, 2)
    (settings.baselines_folder / "set").mkdir(parents=True)
    (old.folder / "link").symlink_to(settings.baselines_folder)
    assert prune(settings, 1) == [dated(2), "latest"]
    assert (settings.baselines_folder / "set").is_dir()
