import sys

from harness.store.records import CheckKind
from tests.repositories import git, snapshot, write
from tests.runner.histories import TESTS, History, model
from tests.runner.nights import short

PYTEST = sys.executable, "-m", "pytest"


def test_only_what_changed_is_compiled_and_compared(tmp_path):
    history = History(tmp_path, "abcd")
    write(
        history.root,
        {
            "cases/a/model.py": model("a", checkpoint=False),
            "cases/b/model.py": model("b", note="# Only a comment."),
            "cases/d/model.py": None,
            "cases/e/model.py": model("e"),
            "cases/test_nets.py": TESTS.format(names=list("abce")),
            "requirements.txt": "torch",
        },
    )
    before = snapshot(history.root)
    history.harness("run", "--against-commit", "main", "-n", "2", exits=1, cwd="cases")

    assert history.builds == ["a", "a", "e"]
    compared = history.latest.manifest.compared
    assert (compared.commit, compared.tests_left_out) == (history.first, 2)
    assert (compared.new, compared.removed) == (["e.net"], ["d.net"])
    assert compared.unchanged == ["b.net", "c.net"]
    assert compared.unread_files == ["requirements.txt"]
    failed, new = history.latest.results()
    (check,) = [check for check in failed.checks if check.kind == CheckKind.IR]
    assert check.status == "failed" and "checkpoint" in check.details.findings[0].summary
    assert new.outcome == "passed"
    assert snapshot(history.root, "reports") == before


def test_a_comparison_is_no_night_and_can_be_forced(tmp_path):
    history = History(tmp_path)
    history.harness("run", exits=0)
    night = history.latest.manifest
    assert (night.commit, night.edited) == (history.first, False)

    history.harness("run", "--against-commit", "HEAD", "--strict", exits=0)
    assert history.builds == [] and history.latest.manifest.compared.tests_left_out == 2
    history.harness("run", "--against-commit", "HEAD", "--all-cases", "-k", "torch-a", exits=0)
    assert history.builds == ["a", "a"]
    assert history.latest.manifest.compared.removed == []

    bad = history.commit({"cases/a/model.py": model("a", checkpoint=False)})
    output = history.harness("run", exits=1)
    assert history.latest.manifest.previous_id == night.id
    assert f"harness bisect {history.first[:10]}..{bad[:10]}" in output


def test_a_model_that_the_change_mends_is_said_not_to_be_compared(tmp_path):
    history = History(tmp_path, "ab")
    history.commit({"cases/a/model.py": model("a", note="1 / 0"), "cases/b/model.py": "def net(:"})
    git(history.root, "checkout", history.first, "--", ".")
    history.harness("run", "--against-commit", "HEAD", exits=0)
    (raises,), (unreadable,) = (result.checks for result in history.latest.results())
    assert raises.status == "no_baseline" and "ZeroDivisionError" in raises.summary
    assert unreadable.status == "no_baseline" and "not valid Python" in unreadable.summary
    assert history.latest.manifest.compared.new == []


def test_a_bad_ref_makes_no_run(tmp_path):
    history = History(tmp_path)
    assert "'mian' is no commit" in history.harness("run", "--against-commit", "mian", exits=2)
    assert not (history.root / "reports").exists()


def test_a_case_asked_for_late_is_not_missed(tmp_path):
    history = History(tmp_path, "abc")
    tests = """
        A = "cases.a.model:net"
        B = "cases.b.model:net"
        C = "cases.c.model:net"

        def test_named(capture):
            assert capture(A).ir.ops and capture(B).ir.ops

        def test_built(capture):
            for name in "ab":
                assert capture(f"cases.{name}.model:net").ir.ops

        def test_lazy(capture, baseline):
            for model in (C, B):
                baseline.check(capture(model))

        def test_unchanged(capture):
            assert all(capture(C, checkpoint=on).ir.ops for on in (True, False))
        """
    history.commit({"cases/test_nets.py": tests})
    write(history.root, {"cases/b/model.py": model("b", checkpoint=False)})
    history.harness("run", "--against-commit", "HEAD", exits=1)
    outcomes = {short(result.test): result.outcome for result in history.latest.results()}
    assert outcomes == dict.fromkeys(["named", "built", "lazy"], "failed")
    assert history.builds == ["a", "b", "b"]


def test_an_edit_that_is_not_in_the_models_code_is_not_missed(tmp_path):
    history = History(tmp_path, "abc")
    reads_notes = model(
        "a", note="checkpoint = 'yes' in Path(__file__).with_name('a.md').read_text()"
    )
    tests = """
        import pytest

        def enough(ops):
            return ops > {least}

        @pytest.mark.parametrize("holds", [enough])
        def test_parameter(capture, holds):
            assert holds(len(capture("cases.c.model:net").ir.ops))

        def test_default(capture, least={least}):
            assert len(capture("cases.c.model:net").ir.ops) > least

        def test_document(capture):
            capture("cases.a.model:net")

        def test_skips(capture):
            capture("cases.b.model:net")
            pytest.skip("there is no device")
        """
    history.commit(
        {
            "cases/a/model.py": f"from pathlib import Path\n{reads_notes}",
            "cases/a/a.md": "yes",
            "cases/test_nets.py": tests.format(least=1),
        }
    )
    write(
        history.root,
        {
            "cases/a/a.md": "no",
            "cases/b/model.py": model("b", checkpoint=False),
            "cases/test_nets.py": tests.format(least=10**6),
            "README.md": "No test reads this.",
        },
    )
    history.harness("run", "--against-commit", "HEAD", exits=1)
    results = history.latest.results()
    assert [result.outcome for result in results] == ["failed"] * 4
    assert all("against torch@" in result.message for result in results[2:])
    assert history.latest.manifest.compared.unread_files == []


def test_new_health_settings_reach_every_case_and_pytest_keeps_its_own_failures(tmp_path):
    history = History(tmp_path, "a")
    tests = """
        def test_lazy(capture):
            capture("cases.a.model:net")

        def test_not_ours():
            assert False
        """
    history.commit({"cases/test_nets.py": tests})
    with (history.root / "pyproject.toml").open("a") as file:
        file.write("health.ignore = []\n")
    process = history.start("cases", "--harness-against-commit=HEAD", program=PYTEST)
    assert "1 failed, 1 passed" in process.communicate()[0] and process.returncode == 1
    assert history.builds == ["a", "a"]
