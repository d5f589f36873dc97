"""Reports of a run against another commit."""

import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from harness.dialects import load
from harness.diff import compare
from harness.report import write_reports
from harness.report.terminal import run_lines
from harness.store.records import CommitComparison
from tests.recordings import recording_text
from tests.report.browsing import texts
from tests.report.nights import TORCH, Night, ir_check

COMMIT = "0123456789" * 4
TARGET = replace(TORCH, against="torch@0123456")
UNCHANGED = [f"kept{number}" for number in range(30)]


def night_against(folder, **lists):
    compared = CommitComparison(COMMIT, "0123456 Add @all", unchanged=UNCHANGED, **lists)
    return Night(folder, TARGET, compared=compared)


@pytest.fixture
def edited(tmp_path):
    night = night_against(tmp_path, new=["added"], removed=["dropped"], unread_files=["data.csv"])
    before, after = (recording_text("3.4", name) for name in ("mlp-sgd", "mlp-sgd-gelu"))
    night.capture(TARGET, "mlp", after, baseline=before)
    night.result(TARGET, "mlp", "failed", ir_check(TARGET, compare(load(before), load(after))))
    night.capture(TARGET, "added", after)
    night.result(TARGET, "added")
    return night.run


def test_a_run_that_had_nothing_to_compile_says_so(tmp_path):
    night = night_against(tmp_path, tests_left_out=30)
    write_reports(night.run)
    text = (tmp_path / "summary.md").read_text("utf-8")
    assert text.startswith("## ✓ No case has changed since 0123456789\n\nCompared with `0123456 ")
    assert "\nRun `tonight`.\n" in text
    assert run_lines(night.run)[-2] == "No case has changed since 0123456789"


def test_the_summary_shortens_only_paths_within_the_project(edited):
    edited.note_error(f"cannot read {Path.cwd()}-old/model.py from {Path.cwd()}")
    write_reports(edited)
    text = (edited.folder / "summary.md").read_text("utf-8")
    assert f"`cannot read {Path.cwd()}-old/model.py from .`" in text


def test_the_summary_names_every_case_that_was_not_compared_and_no_local_folder(edited):
    edited.note_error(f"cannot read {Path.cwd()}/cases/model.py")
    (signed,) = write_reports(edited)
    verdicts = {row.case: (row.verdict, row.why.partition(",")[0]) for row in signed.rows}
    assert verdicts == {"added": ("go", "new case"), "mlp": ("hold", "differs from the commit")}
    text = (edited.folder / "summary.md").read_text("utf-8")
    assert all(f"- `{name}`\n" in text for name in (*UNCHANGED, "added", "dropped", "data.csv"))
    assert "`cannot read ./cases/model.py`" in text
    assert "Removed cases:\n  dropped" in "\n".join(run_lines(edited))


@pytest.mark.browser
def test_the_page_lists_them_too_reruns_against_the_commit_and_accepts_nothing(visit, edited):
    write_reports(edited)
    page = visit(edited.folder / "index.html")
    page.click(".names summary")
    assert texts(page, ".names .chip") == ["added", "dropped", *UNCHANGED, "data.csv"]
    page.click("#overview .cause a")
    page.wait_for_selector(".finding.linked")
    (command,) = texts(page, ".command pre")
    assert shlex.split(command)[4:7] == ["--against-commit", COMMIT[:10], "--all-cases"]
