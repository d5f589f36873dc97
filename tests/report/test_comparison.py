"""The sign-off table and the figures behind the drawings, without a browser."""

import re
from pathlib import Path

import pytest

from harness.dialects import load
from harness.diff import compare
from harness.ir.stats import statistics
from harness.report import write_reports
from harness.report.case_data import CaseData, Source
from harness.report.document import PackedData
from harness.report.encoding import encode_pairs
from harness.report.pipeline import pipeline_of
from harness.report.signoff import Total, sign_off
from harness.store import Check, TestResult
from harness.store.records import Outcome, Status
from tests.recordings import SDKS, recording
from tests.report.nights import Night, ir_check, recorded

TORCH_BERT = Path(__file__).parents[1] / "ir" / "torch-bert-checkpoint.json.gz"
SIDES = {sdk: Source(sdk, baseline_set=f"poplar-{sdk}-ipu2") for sdk in SDKS}


def case_data(name, *pairs, waive=False):
    found = CaseData(name, PackedData())
    for before, after in pairs:
        diff = compare(recording(before, name), recording(after, name))
        found.add_program(before, diff.before)
        found.add_program(after, diff.after)
        waivers = {finding.id: "agreed" for finding in diff.findings if waive}
        found.add_diff(before, after, diff, waivers=waivers)
    return found


def upgrade(*cases):
    return sign_off(SIDES["2.6"], SIDES["3.1"], cases)


def test_major_findings_hold_minor_ones_need_a_look_and_renaming_is_unchanged():
    names = ("resnet-batch_norm", "resnet-group_norm-2_replicas", "image_input-8bit-fp16")
    rows = upgrade(*(case_data(name, ("2.6", "3.1")) for name in names)).rows
    assert {row.case: row.verdict for row in rows} == dict(
        zip(names, ("hold", "look", "unchanged"))
    )
    assert all(row.unchecked == ["numerics", "speed"] for row in rows)
    assert "unbiased_variance" in next(row.lead for row in rows if row.verdict == "hold")


def test_a_waiver_turns_a_hold_into_a_look():
    (row,) = upgrade(case_data("resnet-batch_norm", ("2.6", "3.1"), waive=True)).rows
    assert row.verdict == "look" and "waived" in row.why


def test_a_failed_test_holds_unless_it_only_repeats_the_findings():
    name = "resnet-group_norm-2_replicas"
    found = case_data(name, ("2.6", "3.1"))
    same = ir_check(recorded("3.1", "2.6"), compare(recording("2.6", name), recording("3.1", name)))

    def verdict(check, message=""):
        failed = TestResult(
            test="t",
            target="3.1",
            outcome=Outcome.FAILED,
            message=message or check.summary,
            checks=[check],
        )
        found.tests["3.1"] = [failed]
        (row,) = upgrade(found).rows
        return row.verdict, row.lead

    assert verdict(same) == ("look", same.details.findings[0].summary)
    assert verdict(same, "E   assert 6 == 8") == ("hold", "assert 6 == 8")
    assert verdict(Check("timing", Status.FAILED, "slower")) == ("hold", "slower")


def test_a_case_on_one_side_only_is_never_unchanged():
    found = CaseData("mlp", PackedData())
    found.add_program("2.6", recording("2.6", "mlp-sgd"))
    (row,) = upgrade(found).rows
    assert (row.verdict, row.why, row.unchecked[0]) == (
        "look",
        "not checked: no IR from 3.1",
        "structure",
    )


def test_each_finding_appears_once_with_the_first_sdk_that_has_it():
    names = (
        "resnet-batch_norm",
        "tied_gather-infer-1_splits-fused",
        "tied_gather-sgd-1_splits-fused",
    )
    cases = [case_data(name, ("2.6", "3.1"), ("2.6", "3.4")) for name in names]
    findings = sign_off(SIDES["2.6"], SIDES["3.4"], cases, between=[SIDES["3.1"]]).findings

    def only(word):
        (found,) = [finding for finding in findings if word in finding.finding.summary]
        return found.first_seen.name, tuple(found.cases)

    assert only("unbiased_variance") == ("3.1", names[:1])
    assert only("group_size") == ("3.4", names[1:])


@pytest.mark.parametrize(
    "before, after, change",
    [(200, 150, "\N{MINUS SIGN}25.0%"), (10**6, 10**6 + 16, "+0.0016%"), (0, 5, "new"), (5, 5, "")],
)
def test_a_change_is_in_per_cent_and_never_rounds_to_nothing(before, after, change):
    assert Total("ops", before, after).change == change


@pytest.mark.parametrize(
    "name", ["vit-train", "encoder-explicit", "encoder-phased", "control_flow", "torch"]
)
def test_the_pipeline_picture_adds_up_to_the_programs_totals(name):
    program = recording("3.4", name) if name != "torch" else load(TORCH_BERT)
    picture, totals = pipeline_of(program), statistics(program).totals
    assert sum(cell["flops"] for cell in picture["cells"]) == totals["flops"]
    assert sum(cell["stash"] for cell in picture["cells"]) == totals["stash_bytes"]
    assert sum(copy["bytes"] for copy in picture["copies"]) == totals["copied_bytes"]


@pytest.mark.parametrize("name", ["encoder-pipelined", "encoder-explicit"])
def test_copies_run_out_along_the_pipeline_and_back(name):
    copies = pipeline_of(recording("3.4", name))["copies"]
    assert sorted((copy["from"], copy["to"]) for copy in copies) == [
        ((0, 0), (1, 1)),
        ((1, 1), (0, 2)),
    ]


def test_runs_of_pairs_lose_nothing():
    pairs = [(0, 0), (1, 1), (2, 3), (3, 2), (5, 4), (6, 5), (8, 7)]
    runs = encode_pairs(pairs)
    assert len(runs) == 5
    assert [(a + step, b + step) for a, b, length in runs for step in range(length)] == pairs


@pytest.fixture
def night(tmp_path):
    target = recorded("3.1", "2.6")
    night = Night(tmp_path / "run", target)
    night.replay(target, "resnet-batch_norm")
    return night


def test_the_same_folder_gives_the_same_files_wherever_it_is(night, tmp_path, cli):
    write_reports(night.run)
    names = ("index.html", "junit.xml", "summary.md")
    first = [(night.run.folder / name).read_bytes() for name in names]
    moved = night.run.folder.rename(tmp_path / "moved")
    for name in names:
        (moved / name).unlink()

    assert cli("report", moved).exit_code == 0
    assert [(moved / name).read_bytes() for name in names] == first


def test_against_old_baselines_a_finding_is_dated_by_the_runs_other_targets(night):
    newest = recorded("3.4", "2.6")
    night.run.update(targets=[newest, *night.run.manifest.targets])
    night.replay(newest, "resnet-batch_norm")
    write_reports(night.run)

    page = (night.run.folder / "index.html").read_text("utf-8")
    table = page.partition('data-before="poplar-2.6-ipu2 baselines" data-after="recorded-3.4"')[2]
    row = table.partition('class="shared"')[2].partition("unbiased_variance")[2]
    assert re.search(r'"First seen in">([\w.-]+)', row)[1] == "recorded-3.1"


def test_a_corrupt_capture_costs_only_its_drawings(night):
    (blob,) = night.run.folder.glob("captures/*/*/*.gz")
    blob.write_bytes(b"not gzip")
    write_reports(night.run)

    page = (night.run.folder / "index.html").read_text("utf-8")
    assert "unbiased_variance" in page
    assert re.search(r"resnet-batch_norm: the IR from recorded-3.1 .* is corrupt", page)


def test_a_run_that_died_at_its_start_has_reports_that_say_so(tmp_path):
    night = Night(tmp_path, finished="", planned=["t.py::test_lost"], errors=["the disk is full"])
    write_reports(night.run)

    for name in ("index.html", "junit.xml", "summary.md"):
        text = (tmp_path / name).read_text("utf-8")
        assert "test_lost" in text and "the disk is full" in text


def test_a_folder_that_is_no_run_is_refused_in_one_line(tmp_path, cli):
    result = cli("report", tmp_path)
    assert result.exit_code == 2
    assert result.output == f"harness: {tmp_path} is not a run folder: it has no run.json\n"
