"""The figures behind the tables and drawings, without a browser."""

import re
from pathlib import Path

import pytest

from harness.dialects import load
from harness.ir.stats import statistics
from harness.report import write_reports
from harness.report.encoding import encode_pairs
from harness.report.pipeline import pipeline_of
from harness.report.signoff import Total
from tests.recordings import recording
from tests.report.nights import Night, recorded

TORCH_BERT = Path(__file__).parents[1] / "ir" / "torch-bert-checkpoint.json.gz"


@pytest.mark.parametrize(
    "before, after, change",
    [(200, 150, "-25.0%"), (10**6, 10**6 + 16, "+16 B"), (10**8, 10**8 - 4, "-4 B"), (0, 5, "new")],
)
def test_a_change_is_in_per_cent_and_never_rounds_to_nothing(before, after, change):
    assert Total("stash_bytes", before, after).change == change.replace("-", "\N{MINUS SIGN}")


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
    assert re.search(r"First seen in ([\w.-]+)", row)[1] == "recorded-3.1"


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
