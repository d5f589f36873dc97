"""`harness run`, end to end, with real signals and real workers.

The target is `torch`, which is only asked its version: the models misbehave or give recorded IR.
"""

import os
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest

from harness.runner import supervision
from tests.runner.nights import Night, recorded_torch_ir
from tests.runner.projects import wait_until

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="these faults are made for Linux"),
    pytest.mark.skipif(not find_spec("torch"), reason="needs a live target, and torch is absent"),
]
HANGS = {"first": "recorded(tag=1)", "hangs": "hang(unless='mended')", "last": "recorded(tag=2)"}


@pytest.fixture
def ir():
    return recorded_torch_ir()


@pytest.fixture
def night(project, monkeypatch):
    # Other plugins only slow each start.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_ir_harness,xdist.plugin")
    yield Night(project)
    wait_until(lambda: not project.processes())


def test_one_bad_compile_costs_one_case(night, project):
    night.settings("timeout = 2")
    night.tests(
        hangs="hang()",
        crashes="crash()",
        killed="killed()",
        wrong="mistake()",
        busy="busy(times=99)",
        good="recorded(seconds=0.2)",
        same="recorded(seconds=0.2)",
        text="""
        def test_worker_dies(capture):
            os.kill(os.getpid(), signal.SIGKILL)
        """,
    )
    output = night.harness("run", "-n", 2, status=1)
    assert night.outcomes() == {
        **dict.fromkeys(["hangs", "crashes", "killed", "wrong"], "failed"),
        **dict.fromkeys(["busy", "worker_dies"], "broken"),
        **dict.fromkeys(["good", "same"], "passed"),
    }
    assert {result.target for result in night.run().results()} == {"torch"}
    assert [night.junit()[name] for name in ("hangs", "busy", "good")] == ["failure", "error", None]
    assert project.events().count("recorded0") == 1
    assert "in _layer" in output and "harness/child" not in output
    assert "Retry 2 of 2" in output


def test_ctrl_c_leaves_a_report_and_the_run_resumes(night, project):
    night.tests(**HANGS)
    running = night.start("run", "-k", "first or hangs")
    project.wait_for("hang")
    os.killpg(running.pid, signal.SIGINT)
    output = night.finish(running, 2)
    assert "interrupted (SIGINT)" in output and "harness run --resume" in output
    assert "Traceback" not in output
    assert [night.junit()[name] for name in ("first", "hangs")] == [None, "error"]
    assert project.processes() == []

    (night.root / "mended").touch()
    folder = night.run().folder.resolve()
    night.harness("run", "--resume")
    assert night.run().folder.resolve() == folder
    assert night.junit() == {"first": None, "hangs": None}
    assert project.events().count("recorded1") == 1
    assert "nothing to resume" in night.harness("run", "--resume", status=2)


def test_the_time_limit_stops_every_worker_even_where_sigint_is_ignored(night, project):
    night.tests(hangs="hang()")
    as_cron_would = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
    output = night.finish(night.start("run", "-n2", "--time-limit=3s", before=as_cron_would), 2)
    assert night.run().manifest.errors == ["the run passed its time limit of 3 s"]
    assert "time limit of 3 s" in (night.reports / "latest/summary.md").read_text()
    assert "error" in night.junit().values() and "Traceback" not in output


def test_a_schedulers_sigterm_to_every_process_blames_no_model(night, project):
    night.tests(**HANGS)
    running = night.start("run")
    project.wait_for("hang")
    for process in project.processes():
        process.terminate()
    night.finish(running, 2)
    assert night.junit()["first"] is None and "failure" not in night.junit().values()


def test_killing_the_command_alone_still_ends_the_run_with_a_report(night, project):
    night.tests(**HANGS)
    running = night.start("run")
    project.wait_for("hang")
    running.kill()
    wait_until(lambda: not project.processes())
    assert night.junit()["hangs"] == "error"


def test_a_run_killed_outright_harms_no_baseline_and_resumes(night, project, cli):
    night.tests(first=HANGS["first"])
    night.harness("record")
    before = night.baseline_files()
    night.tests(**HANGS)
    running = night.start("run", "--out", "night")
    project.wait_for("hang")
    os.killpg(running.pid, signal.SIGKILL)
    wait_until(lambda: not project.processes())
    assert cli("report", night.root / "night").exit_code == 0
    assert night.junit("night")["last"] == "error"

    (night.root / "mended").touch()
    night.harness("run", "--resume", "--out", "night")
    assert set(night.outcomes("night").values()) == {"passed"}
    assert project.events().count("recorded1") == 2  # Once for the recording, and once since.
    assert night.baseline_files() == before != {}


def test_a_crash_of_pytest_itself_still_gives_report_and_junit(night):
    night.tests("def test_dies(capture): os._exit(9)", good="recorded()")
    assert "pytest ended early, with status 9" in night.harness("run", status=2)
    assert (night.junit()["good"], night.junit()["dies"]) == (None, "error")


def test_a_pytest_that_will_not_stop_is_killed(night, project, cli, monkeypatch):
    night.tests("""
        def test_deaf(capture):
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            os.kill(os.getppid(), signal.SIGTERM)
            time.sleep(600)
    """)
    monkeypatch.setattr(supervision, "GRACE_SECONDS", 0.2)
    monkeypatch.chdir(night.root)
    assert cli("run").exit_code == 2
    assert night.junit()["deaf"] == "error"


def test_two_runs_at_once_leave_each_other_alone(night, project):
    night.tests("""
        def test_waits(capture, target):
            capture("misbehaving:recorded")
            target.call("misbehaving:work", name="run", until="go")
    """)
    one, other = night.start("run"), night.start("run", "--keep", 1)
    wait_until(lambda: project.events().count("run-start") == 2)
    folders = sorted(night.reports.glob("2*"))
    for intruder in (["--out", folders[0]], ["--resume", "--out", folders[1]]):
        assert "in use by another run" in night.harness("run", *intruder, status=2)
    other.send_signal(signal.SIGTERM)
    night.finish(other, 2)
    (night.root / "go").touch()
    night.finish(one, 0)
    assert night.outcomes() == {"waits": "passed"}


def test_a_disk_that_fills_during_the_run_is_no_regression(night, project):
    night.tests(
        """
        def test_fills(capture):
            with pytest.raises(OSError), open("reports/filler", "wb", buffering=0) as file:
                while True:
                    file.write(bytes(4096))
            capture("misbehaving:recorded", tag=2)
        """,
        good="recorded()",
    )
    night.reports.mkdir()
    script = (
        'mount -t tmpfs -o size=8m none reports && { "$@"; s=$?; cp -a reports seen; exit $s; }'
    )
    small_disk = ["unshare", "-Urm", "sh", "-c", script, "sh"]
    if subprocess.run(["env", "unshare", "-Urm", "true"], capture_output=True).returncode:
        pytest.skip("needs a user namespace, to mount a small disk of its own")
    output = night.finish(night.start("run", before=small_disk), 2)
    assert "No space left on device" in output and "Traceback" not in output
    (folder,) = night.root.glob("seen/2*")
    assert night.outcomes(folder)["good"] == "passed"
    assert night.junit(folder)["fills"] == "error"


def test_a_missing_target_still_leaves_a_report(night, cli, monkeypatch):
    night.settings("targets.gone = {sdk = '/no/such/sdk'}")
    monkeypatch.chdir(night.root)
    result = cli("run", "--target", "gone")
    assert (result.exit_code, result.output.count("\n")) == (2, 1)
    assert "/no/such/sdk" in (night.reports / "latest/summary.md").read_text()
    assert list(night.junit().values()) == ["error"]


def test_shards_merge_into_the_whole_run(night, project, cli, monkeypatch):
    night.tests(a="recorded(tag=1)", b="recorded(tag=2)", c="recorded(tag=1)", d="mistake()")
    night.harness("run", "--out", "whole", status=1)
    shards = [
        night.start("run", f"--shard={n}/4", "--shard-times=whole", f"--out=s{n}", *extra)
        for n, extra in zip((1, 2, 3, 4), (["-n2"], [], [], []))
    ]
    assert sorted(shard.wait() for shard in shards) == [0, 0, 0, 1]
    assert project.events().count("recorded1") == 2  # Its two tests stayed together.
    monkeypatch.chdir(night.root)
    assert cli("merge", "s4", "s1", "s2", "s3").exit_code == 1
    assert night.outcomes() == night.outcomes("whole") and night.junit() == night.junit("whole")
    assert len(night.run().captures("torch").entries()) == 2
