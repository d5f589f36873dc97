"""Whole runs on recordings, as a user would make them."""

import json

import pytest
from msgspec.structs import replace

from tests.plugin.conftest import MODEL, TESTS
from tests.recordings import recording_text

ON_3_4 = ("--target", "recorded-3.4")


def checks(run, kind):
    return [check for result in run.results() for check in result.checks if check.kind == kind]


def outcomes(run):
    return {result.test.partition("::")[2]: result.outcome for result in run.results()}


def test_a_recording_is_labelled_and_never_passes_against_itself(project):
    project.write(
        "cases/net/test_more.py",
        """
def test_only_the_baseline(capture, baseline):
    baseline.check(capture("cases.net.model:net", name="mlp-sgd"))

def test_outputs(capture):
    capture("cases.net.model:net", name="mlp-sgd").run()

def test_not_recorded(capture):
    capture("cases.net.model:net", name="new")

def test_by_version(capture, target):
    copies = capture("cases.net.model:net", name="vit-train").ir.select("IpuCopy")
    assert len(copies) == target.pick({"<3.4": 9, ">=3.4": 12})
""",
    )
    run = project.run("--target", "recorded", exits=0)
    assert {check.status for check in checks(run, "ir")} == {"skipped"}
    assert {check.metrics["remote_bytes"] for check in checks(run, "ir")} == {0}
    assert outcomes(run) == {
        f"{test}[recorded-{sdk}{case}]": outcome
        for sdk in ("3.1", "3.4")
        for test, case, outcome in [
            ("test_only_the_baseline", "", "skipped"),
            ("test_outputs", "", "skipped"),
            ("test_not_recorded", "", "skipped"),
            ("test_by_version", "", "passed"),
            ("test_net", "-vit-train", "passed"),
            ("test_net", "-mlp-sgd", "passed"),
        ]
    }
    assert "a recording holds no outputs" in project.output
    for name in ("index.html", "junit.xml", "summary.md"):
        assert "replayed" in (run.folder / name).read_text("utf-8")


def test_against_another_version_fails_on_what_changed_and_cannot_be_accepted(project, cli):
    run = project.run(*ON_3_4, "--against", "3.1", "-k", "vit", exits=1)
    (check,) = checks(run, "ir")
    assert check.status == "failed"
    assert "IpuCopy" in check.explanation
    refusal = cli("accept", run.folder, "--reason", "looks fine")
    assert (refusal.exit_code, "replayed" in refusal.output) == (2, True)


def test_a_failed_invariant_still_gets_its_diff(project):
    project.write(
        "cases/net/test_net.py", TESTS.replace('select(family="matmul")', "stashes(ipu=3)")
    )
    run = project.run(*ON_3_4, "--against", "3.1", "-k", "vit", exits=1)
    assert [check.status for check in checks(run, "ir")] == ["failed"]


def test_waivers_excuse_findings_and_an_idle_one_is_reported(project):
    waiver = '[[tool.ir-harness.diff.waivers]]\nreason = "{0}"\nsummary = "{0}"\n'
    settings = '[tool.ir-harness.diff]\nfail-on = "never"\n'
    project.write("pyproject.toml", settings + waiver.format("e") + waiver.format("Unheard"))
    run = project.run(*ON_3_4, "--against", "3.1", exits=0)
    assert any(found.waived for c in checks(run, "ir") for found in c.details.findings)
    assert run.manifest.warnings == ["a waiver matched nothing: summary Unheard (Unheard)"]


def test_a_risk_to_results_comes_with_its_waiver_and_a_released_id_warns(project):
    store, gelu = (
        project.baselines.open_set("poplar-3.1-ipu2"),
        recording_text("3.4", "mlp-sgd-gelu"),
    )
    store.put(project.entry("3.1", "mlp-sgd"), gelu.encode())
    arguments = (*ON_3_4, "--against", "3.1", "-k", "sgd", "--strict")
    settings = '[tool.ir-harness.diff]\nfail-on = "results"\n'
    project.write("pyproject.toml", settings)
    (check,) = checks(project.run(*arguments, exits=1), "ir")
    (risky,) = (found for found in check.details.findings if not found.tolerated)
    assert (risky.risk, bool(risky.reason), bool(risky.group)) == ("results", True, True)
    assert f'finding = "{risky.id}"' in check.explanation

    waiver = '[[tool.ir-harness.diff.waivers]]\nreason = "known"\nfinding = "{}"\n'
    project.write("pyproject.toml", settings + "".join(map(waiver.format, risky.released_ids)))
    run = project.run(*arguments, exits=0)
    summary = (run.folder / "summary.md").read_text("utf-8")
    for text in (project.output, summary):
        assert f"Narrower: {risky.id}" in text
        assert text.count("Not compared in 1 case") == 1
    assert "**Nothing is held, but look at 1 of 2 cases**" in summary


def test_a_changed_model_makes_its_recordings_stale_until_someone_vouches(project, cli):
    project.write("cases/net/model.py", MODEL.replace("return name", "return name * 2"))
    run = project.run(*ON_3_4, "--strict", "-k", "mlp", exits=1)
    assert "stale recording" in run.results()[0].message
    assert cli("record", *ON_3_4, "--unverified", "--reason", "a refactoring").exit_code == 0
    run = project.run(*ON_3_4, "--strict", "-k", "mlp", exits=0)
    assert [c.summary for c in checks(run, "source")] == ["unverified recording: a refactoring"]


def test_a_corrupt_baseline_fails_its_case_alone(project):
    for sdk, name in (("3.1", "mlp-sgd"), ("3.4", "vit-train")):
        (blob,) = project.root.glob(f"baselines/poplar-{sdk}-ipu2/*{name[:3]}*/*.gz")
        blob.write_bytes(blob.read_bytes()[:-9])
    run = project.run("--target", "recorded", exits=1)
    failed = [result for result in run.results() if result.outcome == "failed"]
    assert len(failed) == len(run.results()) / 2 == 2
    assert all("is corrupt" in result.message for result in failed)


def test_an_unused_baseline_is_reported_by_a_whole_run_only_and_can_be_pruned(project, cli):
    project.record("3.4", "mlp-lamb")
    assert not project.run(*ON_3_4, "-k", "sgd", exits=0).manifest.warnings
    run = project.run(*ON_3_4, exits=0)
    (warning,) = run.manifest.warnings
    assert "unused baseline poplar-3.4-ipu2/net.net-name=mlp_lamb" in warning
    project.record("3.4", "mlp-adamw")
    assert "1 baseline removed" in cli("accept", run.folder, "--prune").output
    left = project.baselines.open_set("poplar-3.4-ipu2").entries()
    assert [e.case.parameters["name"] for e in left] == ["mlp-adamw", "mlp-sgd", "vit-train"]


def test_a_run_of_release_0_1_prunes_only_if_its_tests_were_called(project, cli):
    project.record("3.4", "mlp-lamb")
    run = project.run(*ON_3_4, exits=0)

    def store_as_released(**changes):
        for path in (run.folder / "run.json", *run.folder.glob("results/*.json")):
            record = {**json.loads(path.read_text("utf-8")), **changes}
            newer = {"unused", "ran_to_end", "by_checks", "gist"}
            path.write_text(json.dumps({key: record[key] for key in record.keys() - newer}))
        return cli("accept", run.folder, "--prune", "--dry-run").output

    assert "1 baseline would be removed" in store_as_released()
    assert "0 baselines would be removed" in store_as_released(cases=[], checks=[])  # --setup-plan


def test_a_recording_cannot_tell_that_a_live_tests_baseline_is_unused(project):
    project.record("3.4", "mlp-lamb")
    store = project.baselines.open_set("poplar-3.4-ipu2")
    timing = store.put(replace(project.entry("3.4", "mlp-lamb"), part="timing", variant="any"))
    assert not project.run(*ON_3_4, exits=0).manifest.warnings
    store.remove(store.path_of(timing))
    project.write(
        "cases/net/test_live.py",
        "import pytest\n@pytest.mark.live\ndef test_lamb(capture, baseline):\n"
        "    baseline.check(capture('cases.net.model:net', name='mlp-lamb'))",
    )
    assert not project.run(*ON_3_4, exits=0).manifest.warnings


def test_pruning_takes_only_what_was_chosen(project, cli):
    project.record("3.4", "mlp-lamb", "mlp-adamw")
    prune = ("accept", project.run(*ON_3_4, exits=0).folder, "--prune")
    assert "0 baselines removed" in cli(*prune, "--part", "timing").output
    assert "has no target 'recorded-3.1'" in cli(*prune, "--target", "recorded-3.1").output
    assert "no unused baseline fits '*sgd*'" in cli(*prune, "--case", "*sgd*").output
    assert cli(*prune, "--review").exit_code == 2
    assert "1 baseline removed" in cli(*prune, "--case", "*lamb*").output
    left = project.baselines.open_set("poplar-3.4-ipu2").entries()
    assert [e.case.parameters["name"] for e in left] == ["mlp-adamw", "mlp-sgd", "vit-train"]


@pytest.mark.parametrize("skip", ["pytestmark = pytest.mark.skip", "pytest.importorskip"])
def test_a_skipped_test_is_shown_and_its_baseline_is_pruned_only_by_name(project, cli, skip):
    project.record("3.4", "mlp-lamb")
    project.write(
        "cases/net/test_lamb.py",
        f"import pytest\n{skip}('nowhere')\n"
        "def test_lamb(capture): capture('cases.net.model:net', name='mlp-lamb')",
    )
    run = project.run(*ON_3_4, exits=0)
    assert "nowhere" in (run.folder / "junit.xml").read_text()
    assert "nowhere" in project.output and "if no skipped test needs it" in project.output
    refusal = cli("accept", run.folder, "--prune")
    assert refusal.exit_code == 2 and "such as cases/net/test_lamb.py" in refusal.output
    assert "1 baseline removed" in cli("accept", run.folder, "--prune", "--case=*lamb*").output


def test_a_corrupt_baseline_that_no_test_reads_is_named_in_the_report(project):
    project.write("baselines/poplar-3.4-ipu2/gone.net/ir.json", "<<<<<<< HEAD")
    run = project.run(*ON_3_4, exits=2)
    assert "gone.net/ir.json is corrupt" in (run.folder / "summary.md").read_text()


def test_a_missing_target_or_version_is_never_replaced(project):
    for option, value in (("--target", "recorded-3.3"), ("--against", "3.3")):
        done = project.python("harness", "run", *ON_3_4, option, value)
        assert done.returncode == 2
        assert f"'{value}'" in done.stdout
        assert "Traceback" not in done.stdout


def test_a_file_that_cannot_be_collected_is_not_a_pass(project):
    project.write("cases/net/test_broken.py", "import nowhere\n")
    run = project.run(*ON_3_4, exits=2)
    assert "No module named 'nowhere'" in run.manifest.errors[0]
    assert (run.folder / "junit.xml").exists()


def test_plain_pytest_writes_one_run_also_on_two_workers(project):
    done = project.python("pytest", "cases", "--harness-target=recorded", "-n2")
    assert done.returncode == 0, done.stdout
    (folder,) = project.root.glob("reports/2*")
    assert len(list(folder.glob("results/*.json"))) == 4
    assert (folder / "index.html").exists()


def test_other_pytest_runs_are_left_alone(pytester):
    pytester.makepyfile(
        harness="MINE = True",
        test_mine="""
        import pytest
        import harness

        @pytest.fixture
        def capture():
            return "mine"

        @pytest.mark.parametrize("target, baseline", [(1, 2)])
        def test_mine(capture, target, baseline):
            assert (harness.MINE, capture, target, baseline) == (True, "mine", 1, 2)
        """,
    )
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*= ir-harness =*")
    assert not (pytester.path / "reports").exists()


def test_a_baseline_that_is_replaced_while_it_is_read_is_not_corrupt(project):
    project.write(
        "cases/conftest.py",
        """
from harness.store import EntryStore

copy = EntryStore.copy

def copy_after_an_accept(self, entry, source, **changes):
    EntryStore.copy = copy
    source.put(entry, source.blob(entry) + b" ")
    return copy(self, entry, source, **changes)

EntryStore.copy = copy_after_an_accept
""",
    )
    project.run("--target", "recorded-3.4", "--against", "3.1", "-k", "mlp", exits=1)
    assert "corrupt" not in project.output and "against poplar-3.1" in project.output
