"""A run claims only what it checked, whatever kept it from checking the rest."""

import os
import shutil
import sys
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these runs are made for Linux")
TWO_CASES = """
def test_two(capture, baseline):
    baseline.check(capture("misbehaving:recorded", tag=1))
    {}
    baseline.check(capture("misbehaving:recorded", tag=2))
def test_one(capture, baseline):
    baseline.check(capture("misbehaving:recorded", tag=1))
"""


@pytest.fixture
def accepted(night, cli):
    night.tests(TWO_CASES.format("pass"))
    assert cli("record").exit_code == 0
    return night


def headline(night):
    return night.summary().partition("\n")[0][len("## ") :]


def test_a_command_that_calls_no_test_makes_no_run(night, cli, monkeypatch):
    night.tests("""
        @pytest.fixture
        def net(capture): return capture("misbehaving:recorded")
        def test_fails(net): assert False
    """)
    assert cli("run").exit_code == 1
    before = night.run().folder.resolve()
    for option in ("--setup-plan", "--setup-only"):
        assert cli("run", option, "--keep=1").exit_code == 0
    night.finish(night.project.start(sys.executable, "-m", "pytest", "--setup-only", "cases"), 0)
    assert list(night.reports.glob("2*")) == [before] == [night.run().folder.resolve()]

    monkeypatch.setenv("PYTEST_ADDOPTS", "--setup-plan")
    assert cli("run").exit_code == 2
    assert "pytest ran no test" in night.summary() and not night.run().results()


def test_a_test_that_stops_half_way_or_is_dropped_costs_no_baseline(accepted, cli):
    before = accepted.baseline_files()
    for stop in ("pytest.skip('later')", "pytest.xfail('later')"):
        accepted.tests(TWO_CASES.format(stop))
        assert cli("run").exit_code == 0
        assert headline(accepted) == "✓ Nothing broke, but 1 test was skipped"
        assert "unused baseline" not in accepted.summary()
        assert "skipped 1 test" in cli("accept", "--prune").output
    (accepted.root / "conftest.py").write_text(
        "def pytest_collection_modifyitems(items): del items[0]"
    )
    assert cli("run").exit_code == 0
    assert not accepted.run().manifest.warnings
    assert cli("accept", "--prune").exit_code == 2
    assert accepted.baseline_files() == before


def test_a_test_whose_body_is_never_called_does_not_pass(accepted, cli):
    (accepted.root / "conftest.py").write_text(
        "from _pytest.runner import call_and_report\n"
        "def pytest_runtest_protocol(item, nextitem):\n"
        "    call_and_report(item, 'setup')\n"
        "    return call_and_report(item, 'teardown', nextitem=nextitem)"
    )
    assert cli("run", "--strict").exit_code == 1
    assert headline(accepted) == "✕ Failed: a strict run must check something; 2 tests were skipped"
    assert set(accepted.outcomes().values()) == {"skipped"}
    assert not accepted.run().manifest.warnings


def test_every_output_says_that_no_baseline_was_compared(accepted, cli, capfd):
    accepted.tests(TWO_CASES.format("capture('misbehaving:recorded', tag=1).ir"))
    shutil.rmtree(accepted.root / "baselines")
    assert cli("run").exit_code == 0
    said, folder = "No baseline was compared (2 cases)", accepted.run().folder
    assert headline(accepted) == f"∅ {said}"
    assert f"\n{said}. 1 passed" in capfd.readouterr().out
    assert f"<h1>{said}</h1>" in (folder / "index.html").read_text("utf-8")
    junit = ElementTree.parse(folder / "junit.xml")
    assert junit.find(".//property[@name='headline']").get("value") == said
    assert junit.find(".//testcase[@name='enforced']/skipped").get("message") == said


def test_only_the_check_that_failed_can_fix_a_test(accepted, cli):
    (own,) = accepted.root.glob("baselines/torch-*")
    old = shutil.copytree(own, own.with_name("torch-1.0-cpu"))
    (blob,) = old.glob("*tag=2/*.gz")
    sound = blob.read_bytes()
    blob.write_bytes(b"")
    assert cli("run", "--against=1.0").exit_code == 1
    assert cli("run").exit_code == 0
    assert headline(accepted) == "✓ Nothing broke" and "Fixed" not in accepted.summary()
    blob.write_bytes(sound)
    assert cli("run", "--against=1.0", "-k", "two").exit_code == 0
    assert "### Fixed" in accepted.summary()


def test_the_sign_off_lists_cases_that_only_the_other_version_has(accepted, cli):
    (own,) = accepted.root.glob("baselines/torch-*")
    own.rename(own.with_name("torch-1.0-cpu"))
    accepted.tests("""
        def test_one(capture, baseline): baseline.check(capture("misbehaving:recorded", tag=1))
    """)
    assert cli("run", "--against=1.0").exit_code == 0
    assert headline(accepted).endswith("but 1 case was only in the other version's baselines")
    page = (accepted.run().folder / "index.html").read_text("utf-8")
    row = page.partition('<tr data-name="misbehaving.recorded-tag=2"')[2].partition("</tr>")[0]
    assert 'data-state="look"' in row and "not checked: no IR from torch" in row


def test_text_that_is_not_utf_8_stops_nothing(night, cli, capfd):
    night.tests("""
        ODD = os.fsdecode(b"caf\\xe9")
        def test_skips(capture): pytest.skip(ODD)
        def test_raises(capture): raise ValueError(ODD)
        def test_named(numerics): numerics.bounds({ODD: 0.0}, at_most=1, name=ODD)
        @pytest.mark.xfail(reason=ODD)
        def test_expected(): assert False
    """)
    fails, passes = (os.fsdecode(b"cases/test_%c.py" % byte) for byte in (0xE8, 0xE9))
    (night.root / fails).write_text("def test_a(): assert False")
    (night.root / passes).write_text("def test_a(): pass")
    expected = {"skips": "skipped", "raises": "failed", "named": "passed", "expected": "skipped"}
    for workers, named in ((0, ["failed", "passed"]), (1, ["broken", "broken"])):
        assert cli("run", f"-n{workers}").exit_code == 1
        assert not night.run().manifest.errors
        assert expected.items() <= night.outcomes().items()
        assert [r.outcome for r in night.run().results() if r.test.endswith("_a")] == named
        assert night.junit()["raises"] == "failure" and "ValueError: caf?" in night.summary()
    out = os.fsdecode(b"\xe9")
    assert cli("run", "--out", out, passes).exit_code == 0
    assert cli("run", "--resume", "--out", out).exit_code == 0
    assert night.outcomes(out) == {"a": "passed"}
    assert "UnicodeEncodeError" not in "".join(capfd.readouterr())


def test_an_edit_that_changes_nothing_captured_is_said_once(accepted, cli):
    path = accepted.root / "misbehaving.py"
    path.write_text(path.read_text() + "\nrecorded = recorded\n")
    assert cli("run", "--strict").exit_code == 0
    assert accepted.summary().count("source changed, but nothing captured did") == 1


def test_an_error_of_ours_ends_at_the_users_line_and_a_full_disk_is_the_machines(night, cli):
    night.tests("""
        import harness
        from harness.numerics import read_weights
        @pytest.fixture
        def dump(): return harness.load('{"maingraph": [{"type"')
        def test_in_fixture(dump): pass
        def test_absent(): read_weights("a")
        def test_full(): open("/dev/full", "wb", buffering=0).write(b"1")
    """)
    assert cli("run").exit_code == 1
    assert night.outcomes() == {"in_fixture": "failed", "absent": "failed", "full": "broken"}
    for result in night.run().results():
        assert "test_night.py:" in result.message and "harness/" not in result.message
