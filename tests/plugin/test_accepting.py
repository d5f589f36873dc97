"""Accepting reads only a run's folder, so these runs are written directly, from real IR."""

import msgspec
import pytest

import harness
from harness.runner.closing import close_run
from harness.settings import Settings
from harness.store import Manifest, Run
from harness.store.records import TargetRecord, TestResult
from tests.recordings import recording, recording_text
from tests.runner.nights import recorded_torch_ir

SET = "poplar-3.4-ipu2"
WHY = ("--reason", "the new SDK")


@pytest.fixture
def make_run(project):
    def make(captured, sdk="3.4", targets=("ipu",), finished="2026-01-01T00:00:00+00:00"):
        """`captured` maps each case to the recording that it compiled to."""
        origin = project.entry(sdk, "any").origin
        records = [TargetRecord(name, origin, against=SET) for name in targets]
        manifest = Manifest(id="run", started="", finished=finished, targets=records)
        run = Run.create(project.root / "run", manifest)
        for name, compiled in captured.items():
            text = recording_text(*compiled).encode()
            entry = run.captures(targets[0]).put(project.entry(sdk, name), text)
            shelf = project.baselines.shelf(SET)
            if stored := shelf.get(entry.case.id):
                run.baselines(SET).copy(stored, shelf)
        return run

    return make


def stored(project, name, set_name=SET):
    shelf = project.baselines.shelf(set_name)
    entry = shelf.get(project.entry("3.4", name).case.id)
    return entry and shelf.blob(entry).decode()


BOTH = {"mlp-sgd": ("3.4", "mlp-sgd-gelu"), "vit-train": ("3.1", "vit-train")}


def test_chosen_cases_are_kept_exactly_with_reason_and_summary(project, make_run, cli):
    run = make_run(BOTH)
    assert "--reason" in cli("accept", run.folder).output
    assert cli("accept", run.folder, "--case", "*mlp*", *WHY).exit_code == 0
    assert stored(project, "mlp-sgd") == recording_text("3.4", "mlp-sgd-gelu")
    assert stored(project, "vit-train") == recording_text("3.4", "vit-train")
    (folder,) = project.root.glob(f"baselines/{SET}/*mlp*")
    assert "the new SDK" in (folder / "ir.json").read_text()
    assert "     2 Gelu\n" in (folder / "ir.txt").read_text()


def test_a_new_version_gets_a_set_of_its_own(project, make_run, cli):
    cli("accept", make_run(BOTH, sdk="3.5").folder, *WHY)
    assert stored(project, "mlp-sgd", "poplar-3.5-ipu2") == recording_text("3.4", "mlp-sgd-gelu")
    assert stored(project, "mlp-sgd") == recording_text("3.4", "mlp-sgd")


def test_an_equal_capture_renews_the_digest_and_keeps_the_bytes(project, make_run, cli):
    project.record("3.4", "image_input-host-fp16")
    project.write("cases/net/model.py", "def net(name):\n    return [name]\n")
    run = make_run({"image_input-host-fp16": ("2.6", "image_input-host-fp16")})
    assert cli("accept", run.folder).output.endswith("1 renewed\n")
    case = project.entry("3.4", "image_input-host-fp16").case
    assert project.baselines.shelf(SET).get(case.id).case == case
    assert stored(project, "image_input-host-fp16") == recording_text(
        "3.4", "image_input-host-fp16"
    )


def test_a_finding_is_accepted_only_where_it_is_the_only_change(project, make_run, cli):
    project.record("3.4", "bert-checkpoint")
    partials = "bert-checkpoint-float_partials"
    run = make_run({**BOTH, "bert-checkpoint": ("3.4", partials)})
    diff = harness.compare(recording("3.4", "bert-checkpoint"), recording("3.4", partials))
    (finding,) = diff.findings
    assert cli("accept", run.folder, "--finding", finding.id, *WHY).output.endswith("1 changed\n")
    assert stored(project, "bert-checkpoint") == recording_text("3.4", partials)
    one_of_many = harness.compare(recording("3.4", "vit-train"), recording("3.1", "vit-train"))
    output = cli("accept", run.folder, "--finding", one_of_many.findings[0].id, *WHY).output
    assert "which also has" in output
    assert stored(project, "vit-train") == recording_text("3.4", "vit-train")


def test_review_shows_each_change_and_asks(project, make_run, cli):
    output = cli("accept", make_run(BOTH).folder, "--review", stdin="y\nfaster\nn\n").output
    assert "Gelu" in output
    assert stored(project, "mlp-sgd") == recording_text("3.4", "mlp-sgd-gelu")
    assert stored(project, "vit-train") == recording_text("3.4", "vit-train")


def test_accepting_a_graph_does_not_accept_a_timing(project, make_run, cli):
    run = make_run(BOTH)
    timing = msgspec.structs.replace(project.entry("3.4", "mlp-sgd"), part="timing", variant="x")
    run.captures("ipu").put(timing)
    cli("accept", run.folder, *WHY)
    assert not project.baselines.shelf(SET).entries("timing")
    cli("accept", run.folder, "--part", "timing", *WHY)
    assert len(project.baselines.shelf(SET).entries("timing")) == 1


def test_a_dry_run_an_unfinished_run_and_a_misspelt_case_write_nothing(project, make_run, cli):
    assert "2 changed" in cli("accept", make_run(BOTH).folder, "--dry-run").output
    assert "no case in the run fits" in cli("accept", "run", "--case", "mlp", *WHY).output
    assert "has not finished" in cli("accept", make_run(BOTH, finished="").folder, *WHY).output
    assert stored(project, "mlp-sgd") == recording_text("3.4", "mlp-sgd")


def test_an_old_run_cannot_undo_a_newer_baseline(project, make_run, cli):
    run = make_run(BOTH)
    newer = run.captures("other")
    entry = newer.put(project.entry("3.4", "mlp-sgd"), recording_text("3.4", "mlp-lamb").encode())
    project.baselines.accept(entry, newer, "newer")
    assert "has changed since this run" in cli("accept", run.folder, *WHY).output


@pytest.mark.parametrize("accepted_first", [True, False])
def test_a_baseline_that_no_test_read_is_replaced_only_if_it_is_older(
    project, make_run, cli, accepted_first
):
    run = make_run({"new": ("3.4", "mlp-sgd")})
    other = run.captures("other")
    entry = other.put(project.entry("3.4", "new"), recording_text("3.4", "mlp-lamb").encode())
    steps = [
        lambda: project.baselines.accept(entry, other, "another"),
        lambda: close_run(run, Settings(project.root)),
    ]
    for step in steps if accepted_first else reversed(steps):
        step()
    assert cli("accept", run.folder, *WHY).exit_code == (0 if accepted_first else 2)
    kept = "mlp-sgd" if accepted_first else "mlp-lamb"
    assert stored(project, "new") == recording_text("3.4", kept)


@pytest.mark.parametrize("torch_ir", [False, True])
def test_text_that_is_not_this_compilers_ir_stops_accepting_before_it_writes(
    project, make_run, cli, torch_ir
):
    run = make_run(BOTH)
    text = recorded_torch_ir() if torch_ir else "hello"
    run.captures("ipu").put(project.entry("3.4", "zero"), text.encode())
    result = cli("accept", run.folder, *WHY)
    assert result.exit_code == 2 and "net.net-name=zero" in result.output
    assert stored(project, "mlp-sgd") == recording_text("3.4", "mlp-sgd")


def test_two_targets_that_disagree_about_one_baseline_are_refused(project, make_run, cli):
    run = make_run(BOTH, targets=("a", "b"))
    run.captures("b").put(
        project.entry("3.4", "mlp-sgd"), recording_text("3.4", "mlp-lamb").encode()
    )
    assert "Choose one with --target" in cli("accept", run.folder, *WHY).output
    assert cli("accept", run.folder, "--target", "b", *WHY).exit_code == 0


def test_a_case_that_was_compiled_only_to_be_run_gets_no_ir_baseline(project, make_run, cli):
    run = make_run({"only_run": ("3.4", "mlp-sgd"), "checked": ("3.4", "mlp-sgd")})
    for name, aspect in [("only_run", "numerics"), ("checked", "speed"), ("checked", "structure")]:
        cases = [project.entry("3.4", name).case.id]
        run.put_result(
            TestResult(test=aspect, target="ipu", outcome="passed", aspect=aspect, cases=cases)
        )
    assert cli("accept", run.folder, *WHY).output.endswith("1 new\n")
    assert stored(project, "checked") and not stored(project, "only_run")


def test_a_finding_against_the_nearest_version_can_be_accepted(project, make_run, cli):
    run = make_run({"mlp-sgd": ("3.4", "mlp-sgd-gelu")}, sdk="3.5")
    (target,) = run.manifest.targets
    run.update(targets=[msgspec.structs.replace(target, against="poplar-3.5-ipu2")])
    diff = harness.compare(recording("3.4", "mlp-sgd"), recording("3.4", "mlp-sgd-gelu"))
    findings = [word for finding in diff.findings for word in ("--finding", finding.id)]
    assert cli("accept", run.folder, *findings, *WHY).output.endswith("1 new\n")
