"""`harness run`, end to end, with real signals and real workers.

The target is `torch`, which is only asked its version: the models misbehave or give recorded IR.
"""

import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from harness.runner import supervision
from tests.runner.projects import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these faults are made for Linux")
HANGS = {"first": "recorded(tag=1)", "hangs": "hang(unless='mended')", "last": "recorded(tag=2)"}


def test_one_bad_compile_costs_one_case(night, project):
    night.settings("timeout = 4")
    night.tests(
        hangs="hang()",
        crashes="crash()",
        killed="killed()",
        wrong="mistake()",
        large="raises_as_sdk(message='Out of memory on tile 0')",
        busy="busy(times=99)",
        good="recorded(seconds=0.2)",
        same="recorded(seconds=0.2)",
        text="""
        def test_worker_dies(capture):
            os.kill(os.getpid(), signal.SIGKILL)
        """,
    )
    output = night.finish(night.start("run", "-n", 2), 1)
    assert night.outcomes() == {
        **dict.fromkeys(["hangs", "crashes", "wrong", "large"], "failed"),
        **dict.fromkeys(["busy", "killed", "worker_dies"], "broken"),
        **dict.fromkeys(["good", "same"], "passed"),
    }
    assert {result.target for result in night.run().results()} == {"torch"}
    assert [night.junit()[name] for name in ("hangs", "busy", "good")] == ["failure", "error", None]
    assert project.events().count("recorded0") == 1
    assert "in _layer" in output and "harness/child" not in output
    assert "Retry 2 of 2" in output
    assert "does not fit in the device's memory" in night.summary()


def test_ctrl_c_leaves_a_report_and_the_run_resumes(night, project, cli):
    night.tests(**HANGS)
    running = night.start("run", "--", "-k", "first or hangs")
    project.wait_for("hang")
    os.killpg(running.pid, signal.SIGINT)
    output = night.finish(running, 2)
    assert "interrupted (SIGINT)" in output and "harness run --resume" in output
    assert "Traceback" not in output
    assert [night.junit()[name] for name in ("first", "hangs")] == [None, "error"]
    assert project.processes() == []

    (night.root / "mended").touch()
    folder = night.run().folder.resolve()
    assert cli("run", "--resume").exit_code == 0
    assert night.run().folder.resolve() == folder
    assert night.junit() == {"first": None, "hangs": None}
    assert project.events().count("recorded1") == 1
    assert "nothing to resume" in cli("run", "--resume").output


def test_the_time_limit_stops_every_worker(night, project, cli, monkeypatch, capfd):
    night.tests(hangs="hang()")
    # The hour passes once the compile has hung, however slow this machine is.
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 3600 * len(project.events()))
    monkeypatch.setattr(supervision, "time", clock)
    assert cli("run", "-n2", "--time-limit=1h").exit_code == 2
    assert night.run().manifest.errors == ["the run passed its time limit of 3600 s"]
    assert "time limit of 3600 s" in night.summary()
    assert night.junit()["hangs"] == "error" and "Traceback" not in capfd.readouterr().err


def test_resuming_tries_failures_again_and_forgets_what_was_edited(night, project, cli):
    (night.root / "edited.py").write_text("def model(): return open('recorded.json').read()")
    night.tests(
        "def test_edited(capture): capture('edited:model')",
        good="recorded(tag=(1, 2))",
        data="needs(file='data')",
        other="nothing()",
    )
    assert cli("run", "--out", "night", "-knot other").exit_code == 1
    assert night.outcomes() == {"good": "passed", "data": "failed", "edited": "passed"}
    (night.root / "data").symlink_to("recorded.json")
    (night.root / "edited.py").write_text("def model(): raise ValueError")
    assert cli("run", "--resume", "--out", "reports/latest").exit_code == 1
    assert night.outcomes() == {"good": "passed", "data": "passed", "edited": "failed"}
    assert night.run().captures("torch").get("edited.model") is None
    assert len(project.events()) == 1

    night.settings("targets.torch.env = {TORCHINDUCTOR_FREEZING = 1}")
    assert "has changed since" in cli("run", "--resume", "--out", "night").output
    assert night.junit()["good"] is None


def test_a_compiler_that_cannot_load_blames_no_model_and_spares_other_targets(night, cli):
    (night.root / "enable").write_text("echo enabled $$ >> events.txt")
    (night.root / "popart.py").write_text("raise ImportError('libpoplar.so: cannot open')")
    (night.root / "needy.py").write_text("import popart\ndef model(): pass")
    night.settings("targets.broken = {sdk = 'enable'}")
    night.tests(
        """
        @pytest.mark.compilers("poplar")
        def test_imports(capture): capture("needy:model")
        """,
        good="recorded()",
    )
    assert cli("run").exit_code == 2
    outcomes = sorted((result.target, result.outcome) for result in night.run().results())
    assert outcomes == [("broken", "broken"), ("broken", "broken"), ("torch", "passed")]
    assert "libpoplar.so" in night.run().results()[-1].message
    assert night.project.events().count("enabled") == 2  # With PopTorch, then without.


def test_marked_tests_take_turns_on_the_machines_ipus(night, project, cli, monkeypatch):
    (night.root / "conftest.py").write_text(
        "from harness.runner import Runner\n"
        "from harness.store import Origin\n"
        "Runner.origin = lambda *_: Origin('poplar', '3.4', 'ipu2', 'hardware')  # No SDK to ask."
    )
    night.settings("targets.ipus = {device = 'hardware'}")
    night.tests("""
        def work(target): target.call("misbehaving:work", name="work", seconds=0.3)
        @pytest.mark.ipus(4)
        @pytest.mark.parametrize("each", range(3))
        def test_four(target, each): work(target)
        @pytest.mark.ipus(8)
        def test_eight(target): work(target)
    """)
    monkeypatch.setenv("IR_HARNESS_IPUS", "4")
    assert cli("run", "--target", "ipus", "-n2").exit_code == 0
    assert project.events() == ["work-start", "work-end"] * 3
    assert night.outcomes() == {"four": "passed", "eight": "skipped"}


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
    assert cli("record").exit_code == 0
    before = night.baseline_files()
    night.tests(**HANGS)
    running = night.start("run", "--out", "night")
    project.wait_for("hang")
    os.killpg(running.pid, signal.SIGKILL)
    wait_until(lambda: not project.processes())
    assert cli("report", night.root / "night").exit_code == 0
    assert night.junit("night")["last"] == "error"

    (night.root / "mended").touch()
    assert cli("run", "--resume", "--out", "night").exit_code == 0
    assert set(night.outcomes("night").values()) == {"passed"}
    assert project.events().count("recorded1") == 2  # Once for the recording, and once since.
    assert night.baseline_files() == before != {}


def test_a_crash_of_pytest_itself_still_gives_report_and_junit(night, cli):
    night.tests("def test_dies(capture): os._exit(9)", good="recorded()")
    result = cli("run")
    assert result.exit_code == 2 and "pytest ended early, with status 9" in result.output
    assert (night.junit()["good"], night.junit()["dies"]) == (None, "error")


def test_a_pytest_that_will_not_stop_is_killed(night, project, cli, monkeypatch):
    night.tests("""
        def test_deaf(capture):
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            os.kill(os.getppid(), signal.SIGTERM)
            time.sleep(600)
    """)
    monkeypatch.setattr(supervision, "GRACE_SECONDS", 0.2)
    assert cli("run").exit_code == 2
    assert night.junit()["deaf"] == "error"


def test_two_runs_at_once_leave_each_other_alone(night, project, cli):
    night.tests("""
        def test_waits(capture, target):
            capture("misbehaving:recorded")
            target.call("misbehaving:work", name="run", until="go")
    """)
    one, other = night.start("run"), night.start("run", "--keep", 1)
    wait_until(lambda: project.events().count("run-start") == 2)
    folders = sorted(night.reports.glob("2*"))
    for intruder in (["--out", folders[0]], ["--resume", "--out", folders[1]]):
        assert "in use by another run" in cli("run", *intruder).output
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
        'mount -t tmpfs -o size=16m none reports && { "$@"; s=$?; cp -a reports seen; exit $s; }'
    )
    small_disk = ["unshare", "-Urm", "sh", "-c", script, "sh"]
    if subprocess.run(["env", "unshare", "-Urm", "true"], capture_output=True).returncode:
        pytest.skip("needs a user namespace, to mount a small disk of its own")
    output = night.finish(night.start("run", before=small_disk), 2)
    assert "No space left on device" in output and "Traceback" not in output
    (folder,) = night.root.glob("seen/2*")
    assert night.outcomes(folder)["good"] == "passed"
    assert night.junit(folder)["fills"] == "error"
    assert "is full" in night.summary(folder)


@pytest.mark.parametrize(
    "settings, cause",
    [("targets.gone = {sdk = '/no/such/sdk'}", "/no/such/sdk"), ("cases = 'x'", "harness init")],
)
def test_a_night_that_cannot_start_still_leaves_a_report(night, cli, settings, cause):
    night.settings(settings)
    result = cli("run")
    assert (result.exit_code, result.output.count("\n")) == (2, 1)
    assert cause in result.output and cause in night.summary()
    assert list(night.junit().values()) == ["error"]


def test_a_mistyped_command_prunes_no_real_run(night, cli):
    night.tests("def test_passes(): pass")
    assert cli("run").exit_code == 0
    real = night.run().folder.resolve()
    result = cli("run", "--keep=1", "--taget")
    assert result.exit_code == 2 and "\nharness: pytest ended early" in result.output
    assert real.exists()
    assert "Removed" in cli("run", "--keep=1").output
    assert list(night.reports.glob("2*")) == [night.run().folder.resolve()]


def test_mistyped_commands_do_not_cost_the_run_that_was_in_the_folder(night, cli):
    night.tests(good="recorded()")
    assert cli("run", "--out", "a").exit_code == 0
    for typo in ("--target=troch", "--against=9.9", "--taget"):
        result = cli("run", "--out", "a", typo)
        assert result.exit_code == 2 and "is kept in a/replaced" in result.output
        assert "Nothing broke" not in night.summary("a")
    assert night.outcomes("a/replaced") == {"good": "passed"}
    assert night.run("a/replaced").captures("torch").entries()
    assert cli("run", "--out", "a").exit_code == 0
    assert not (night.root / "a/replaced").exists()


def test_a_failure_is_the_same_or_has_changed_values_or_is_new(night, cli):
    headlines = []
    for body in ("assert 9 == 8", "assert 9 == 8", "assert 0 == 8", "raise RuntimeError('boom')"):
        night.tests(f"def test_model(): {body}  # {'.' * len(headlines)}")
        assert cli("run").exit_code == 1
        headlines.append(night.summary().partition("\n")[0])
    news = [headline.partition("1 test failed: ")[2] for headline in headlines[1:]]
    assert news == ["nothing new", "1 cause with changed values", "1 new cause"]


def test_cases_are_found_in_a_folder_of_any_name_from_any_folder(night, cli, monkeypatch):
    night.tests("def test_passes(): pass")
    (night.root / "cases").rename("my cases")
    (night.root / "test_other.py").write_text("def test_other(): assert False")
    night.settings("cases = 'my cases'")
    assert cli("run").exit_code == 0
    assert night.outcomes() == {"passes": "passed"}
    (night.root / "unit").mkdir()
    (night.root / "test_other.py").rename("unit/test_other.py")
    monkeypatch.chdir("unit")
    assert cli("run").exit_code == 0
    assert night.outcomes() == {"passes": "passed"}
    assert cli("run", "test_other.py").exit_code == 1


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--time-limit", "6 hours"], "written like 6h"),
        (["--shard", "4/3"], "written like 2/3"),
        (["--shard", "1/2", "--shard-times", "gone"], "cannot read gone"),
        (["--shard-times", "gone"], "goes with --shard"),
        (["--out", "."], "would overwrite"),
        (["--out", "baselines/x"], "would overwrite"),
        (["--out", "mine"], "already holds logs"),
        (["--resume"], "no run to resume"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(night, cli, arguments, message):
    (night.root / "mine/logs").mkdir(parents=True)
    result = cli("run", *arguments)
    assert result.exit_code == 2 and message in result.output
    assert not night.reports.exists() and (night.root / "mine/logs").is_dir()


@pytest.mark.parametrize("text, seconds", [("90", 90), ("1h30m", 5400), ("1.5H", 5400)])
def test_time_limits_are_read(text, seconds):
    assert supervision.parse_duration(text) == seconds


def test_shards_merge_into_the_whole_run(night, project, cli):
    night.tests(a="recorded(tag=1)", b="recorded(tag=2)", c="recorded(tag=1)", d="mistake()")
    assert cli("run", "--out", "s3").exit_code == 1
    whole = night.outcomes(), night.junit()
    # The last shard replaces the very run that balances it.
    statuses = [
        cli("run", f"--shard={n}/3", "--shard-times=s3", f"--out=s{n}", *extra).exit_code
        for n, extra in ((1, ["-n2"]), (2, []), (3, []))
    ]
    assert sorted(statuses) == [0, 0, 1]
    assert project.events().count("recorded1") == 2  # Its two tests stayed together.
    assert cli("merge", "s3", "s1", "s2").exit_code == 1
    assert (night.outcomes(), night.junit()) == whole
    assert len(night.run().captures("torch").entries()) == 2
