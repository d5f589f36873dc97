"""Accepting reads only a run's folder, so these runs are written directly, from real IR."""

import itertools
import json
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys

import msgspec
import pytest

import harness
from harness.cli import main
from harness.runner.closing import close_run
from harness.settings import Settings
from harness.store import Manifest, Run
from harness.store.records import TargetRecord, TestResult
from harness.store.transaction import transaction
from tests.edits.test_edits import captures
from tests.recordings import recording, recording_text
from tests.runner.nights import recorded_torch_ir

SET = "poplar-3.4-ipu2"
WHY = ("--reason", "the new SDK")


@pytest.fixture
def make_run(project):
    def make(captured, sdk="3.4", targets=("ipu",), finished="2026-01-01T00:00Z", folder="run"):
        """`captured` maps each case to the recording that it compiled to."""
        origin = project.entry(sdk, "any").origin
        records = [TargetRecord(name, origin, against=SET) for name in targets]
        manifest = Manifest(id="run", started="", finished=finished, targets=records)
        run = Run.create(project.root / folder, manifest)
        for name, compiled in captured.items():
            text = recording_text(*compiled).encode()
            entry = run.captures(targets[0]).put(project.entry(sdk, name), text)
            store = project.baselines.open_set(SET)
            if stored := store.get(entry.case.id):
                run.baselines(SET).copy(stored, store)
        return run

    return make


def stored(project, name, set_name=SET):
    store = project.baselines.open_set(set_name)
    entry = store.get(project.entry("3.4", name).case.id)
    return entry and store.blob(entry).decode()


BOTH = {"mlp-sgd": ("3.4", "mlp-sgd-gelu"), "vit-train": ("3.1", "vit-train")}


def test_chosen_cases_are_kept_exactly_with_reason_and_summary(project, make_run, cli):
    run = make_run(BOTH)
    assert "--reason" in cli("accept", run.folder).output
    assert "your own reason" in cli("accept", run.folder, "--reason", "WHY THIS IS RIGHT").output
    assert cli("accept", run.folder, "--case", "*mlp*", *WHY).exit_code == 0
    assert stored(project, "mlp-sgd") == recording_text("3.4", "mlp-sgd-gelu")
    assert stored(project, "vit-train") == recording_text("3.4", "vit-train")
    (folder,) = project.root.glob(f"baselines/{SET}/*mlp*")
    assert "the new SDK" in (folder / "ir.json").read_text()
    assert "     2 Gelu\n" in (folder / "ir.txt").read_text()


def test_an_equal_capture_is_accepted_if_it_holds_more_than_its_baseline(project, make_run, cli):
    whole = captures("popart")["none"][0]
    bare, entry = json.loads(whole)["ir"], project.entry("3.4", "mlp-sgd")
    for folder, old, new in (("gains", bare, whole), ("loses", whole, bare)):
        project.baselines.open_set(SET).put(entry, old.encode())
        run = make_run({"mlp-sgd": ("3.4", "mlp-sgd")}, folder=folder)
        run.captures("ipu").put(entry, new.encode())
        assert cli("accept", run.folder, *WHY).exit_code == 0
        assert stored(project, "mlp-sgd") == whole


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
    assert project.baselines.open_set(SET).get(case.id).case == case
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
    assert not project.baselines.open_set(SET).entries("timing")
    cli("accept", run.folder, "--part", "timing", *WHY)
    assert len(project.baselines.open_set(SET).entries("timing")) == 1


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


FORK = multiprocessing.get_context("fork")
SMALL = {"mlp-sgd": ("3.4", "mlp-sgd-gelu"), "new": ("3.4", "mlp-lamb")}


def start(function, *arguments):
    process = FORK.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def status(process):
    process.join(120)
    return process.exitcode


def files(project):
    """Every file and folder, hidden ones too. Dates are left out: a test may cross midnight."""
    paths = project.baselines.folder.rglob("*")
    return {p: p.is_file() and re.sub(rb'"date": ".*"', b"", p.read_bytes()) for p in paths}


def entries(project):
    store = project.baselines.open_set(SET)
    return {entry.case.id: store.blob(entry) for entry in store.entries()}


def kill_at_step(step, function):
    """Just before the process makes that change to the disk."""
    steps = itertools.count()

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & os.O_CREAT
        changes = writes or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
        if changes and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    function()


def each_kill(project, function):
    """Yields the baselines as each kill leaves them, until `function` gets to its end."""
    folder, copy = project.baselines.folder, project.root / "copy"
    shutil.copytree(folder, copy)
    for step in itertools.count():
        shutil.rmtree(folder)
        shutil.copytree(copy, folder)
        ended = status(start(kill_at_step, step, function))
        assert ended in (0, -signal.SIGKILL)
        yield
        if ended == 0:
            break
    assert step > 10


@pytest.fixture
def doctor(project, cli):
    project.write("pyproject.toml", "[tool.ir-harness]\ndefault-targets = ['recorded-3.4']\n")
    return lambda *options: cli("doctor", "--target", "recorded-3.4", *options)


@pytest.mark.parametrize("cure", ["rerun", "repair"])
def test_a_kill_at_any_step_is_seen_and_then_mended(project, make_run, cli, doctor, cure):
    shutil.rmtree(project.baselines.folder)
    project.record("3.4", "mlp-sgd")
    accept = ["accept", str(make_run(SMALL).folder), *WHY]
    before, mended = files(project), []
    for _ in each_kill(project, lambda: main(accept)):
        assert entries(project)  # Each can be read, even now.
        left = {path: data for path, data in files(project).items() if path.name != ".lock"}
        passed = doctor().exit_code == 0
        assert (cli(*accept) if cure == "rerun" else doctor("--repair")).exit_code == 0
        assert passed == (left in (before, files(project)))
        mended.append(files(project))
    assert stored(project, "new") and doctor().exit_code == 0
    outcomes = [state for state, _ in itertools.groupby(mended)]
    assert outcomes == ([before, mended[-1]] if cure == "repair" else [mended[-1]])


def test_a_removal_that_is_killed_at_any_step_lands_whole_or_not_at_all(project, doctor):
    def prune():
        with transaction(project.baselines, print) as change:
            change.removed += project.baselines.open_set("poplar-3.1-ipu2").paths()

    before, mended = files(project), []
    for _ in each_kill(project, prune):
        with transaction(project.baselines, print):
            pass
        mended.append(files(project))
    assert [state for state, _ in itertools.groupby(mended)] == [before, mended[-1]]
    assert not list(project.baselines.folder.glob("poplar-3.1-ipu2/*"))


def die_before_moving(*arguments):
    shutil.move = lambda *_: os._exit(9)
    main(arguments)


def test_the_rerun_of_a_killed_accept_does_not_miss_its_finding(project, make_run, cli):
    make_run(SMALL)
    diff = harness.compare(recording("3.4", "mlp-sgd"), recording("3.4", "mlp-sgd-gelu"))
    accept = ["accept", "run", *WHY, *(f"--finding={finding.id}" for finding in diff.findings)]
    assert status(start(die_before_moving, *accept)) == 9
    result = cli(*accept)
    assert result.exit_code == 0 and "Finished an interrupted change to 1 " in result.output
    assert stored(project, "mlp-sgd") == recording_text("3.4", "mlp-sgd-gelu")
    assert "no case has the finding" in cli(*accept).output


def test_finishing_a_killed_accept_keeps_a_baseline_that_has_changed_since(project, make_run):
    make_run(SMALL)
    assert status(start(die_before_moving, "accept", "run", *WHY)) == 9
    other = Run(project.root / "run").captures("other")
    pulled = other.put(project.entry("3.4", "mlp-sgd"), recording_text("3.4", "vit-infer").encode())
    project.baselines.accept(pulled, other, "from another branch")
    with transaction(project.baselines, print):
        assert stored(project, "mlp-sgd") == recording_text("3.4", "vit-infer")
        assert stored(project, "new") == recording_text("3.4", "mlp-lamb")


def test_of_accepts_at_the_same_time_one_lands_whole_and_the_rest_are_refused(project, make_run):
    rivals = ["mlp-sgd-gelu", "mlp-lamb", "vit-infer"]
    names = ["mlp-sgd", "vit-train", *"abcd"]
    for rival in rivals:
        make_run(dict.fromkeys(names, ("3.4", rival)), folder=rival)
    barrier = FORK.Barrier(len(rivals))

    def accept(rival):
        barrier.wait()
        main(["accept", rival, *WHY])

    exits = list(map(status, [start(accept, rival) for rival in rivals]))
    assert sorted(exits) == [0, 2, 2]
    assert {stored(project, n) for n in names} == {recording_text("3.4", rivals[exits.index(0)])}
    assert not list(project.baselines.folder.rglob(".*"))


@pytest.mark.parametrize(
    "command",
    [
        ["accept", "run", *WHY],
        ["accept", "run", "--prune"],
        ["record", "--target", "recorded-3.4", "--unverified", *WHY],
    ],
)
def test_every_writer_waits_for_another(project, make_run, command):
    run = make_run(SMALL)
    run.update(targets=[msgspec.structs.replace(t, complete=True) for t in run.manifest.targets])
    with transaction(project.baselines, print):
        waiter = subprocess.Popen(
            [sys.executable, "-m", "harness", *command], stdout=subprocess.PIPE, text=True
        )
        assert waiter.stdout.readline().startswith("Waiting for another change")
    waiter.communicate()
    assert waiter.returncode == 0


@pytest.mark.parametrize("writes", range(7))
def test_a_disk_that_fills_changes_no_baseline(project, make_run, cli, monkeypatch, writes):
    def fsync(_, count=itertools.count()):  # noqa: B008
        if next(count) >= writes:
            raise OSError(28, "No space left on device")

    make_run(SMALL)
    before = files(project)
    monkeypatch.setattr(os, "fsync", fsync)
    result = cli("accept", "run", *WHY)
    assert result.exit_code == 2 and "No space left" in result.output
    assert files(project) == before


def test_a_stale_summary_and_stray_files_are_seen_and_mended(project, make_run, cli, doctor):
    """As the first release left them, when it was killed."""
    make_run(SMALL)
    (folder,) = project.root.glob(f"baselines/{SET}/*mlp*")
    old = {path: path.read_bytes() for path in folder.iterdir() if path.suffix != ".json"}
    cli("accept", "run", *WHY)
    finished = files(project)
    for path, data in {**old, folder / ".0123456789ab.tmp": b""}.items():
        path.write_bytes(data)
        assert doctor().exit_code == 1
        output = cli("accept", "run").output
        assert ("1 repaired" in output) == (path.name == "ir.txt")
        assert files(project) == finished


def test_a_windows_checkout_has_no_stale_summary(project, doctor):
    for path in project.baselines.folder.rglob("ir.txt"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert doctor().exit_code == 0
