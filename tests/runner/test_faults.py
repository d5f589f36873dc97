"""One bad compile costs one case: its log is kept, no process is left, and nothing else is hurt."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.child.reaper import KEPT_BYTES
from harness.runner import CaptureFailed, progress
from harness.runner.child import Activity, describe_exit
from harness.runner.process import Exit
from tests.runner.projects import OFFLINE, case, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these faults are made for Linux")


@pytest.fixture(autouse=True)
def nothing_else_is_harmed(project, ir):
    finished = project.runner().capture(OFFLINE, case("recorded"))
    yield
    # A fork server's reaper works in the project's folder too, and no child has started it.
    assert [each for each in project.processes() if each.ppid() != os.getpid()] == []
    project.end_servers()
    assert project.processes() == []
    store = project.run.captures(OFFLINE.name)
    assert store.blob(store.get(finished.case.id)) == ir.encode()


@pytest.fixture(params=["fresh", "forked"])
def either_start(request, project):
    if request.param == "forked":
        project.forking()


forked_too = pytest.mark.usefixtures("either_start")


def failure(project, name, settings=None, **parameters):
    with pytest.raises(CaptureFailed) as caught:
        project.runner(**settings or {}).capture(OFFLINE, case(name, **parameters))
    return caught.value


def log(project, name, **parameters):
    return project.run.captures(OFFLINE.name).log(case(name, **parameters).id).read_bytes()


@forked_too
def test_a_hang_is_stopped_and_shows_where_it_was(project, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_SECONDS", 0.3)
    error = failure(project, "hang", {"timeout": 1.5})
    assert error.kind == "compile"
    assert "hang on sdk passed the time limit of 1.5 s" in str(error)
    assert " in hang" in str(error) and "server.py" not in str(error)
    assert b"about to hang" in log(project, "hang")
    assert any(line.endswith(" s) about to hang") for line in project.progress)


@pytest.mark.parametrize("descendants", [False, True])
@forked_too
def test_a_crash_is_seen_at_once_whoever_holds_the_pipe(project, descendants):
    error = failure(project, "crash", descendants=descendants)
    assert error.kind == "compile"
    assert "crashed (Segmentation fault)" in str(error) and " in crash" in str(error)
    assert b"about to crash" in log(project, "crash", descendants=descendants)


@forked_too
def test_a_grandchild_that_holds_the_pipe_does_not_hold_up_a_good_capture(project):
    assert project.runner().capture(OFFLINE, case("recorded_with_descendants")).blob


@pytest.mark.parametrize("oom_kills, cause", [((4, 4), "from outside"), ((4, 5), "had only")])
def test_a_small_child_that_is_killed_is_not_blamed(project, monkeypatch, oom_kills, cause):
    monkeypatch.setattr("harness.runner.process._oom_kills", iter(oom_kills).__next__)
    error = failure(project, "killed")
    assert error.kind == "machine" and cause in error.summary
    assert b"about to be killed" in log(project, "killed")


@pytest.mark.parametrize("peak, counted", [(1 << 30, True), (1 << 60, False)])
def test_a_large_child_that_is_killed_for_memory_is_blamed(peak, counted):
    what, machines_fault = describe_exit(
        Exit(-signal.SIGKILL, peak, 0, counted), Activity.COMPILING
    )
    assert "for want of host memory (it had reached" in what and not machines_fault


def test_truncated_ir_fails_its_case_and_is_kept_but_not_as_a_capture(project, ir):
    (project.root / "recorded.json").write_text(ir[:5000])
    error = failure(project, "recorded", tag=1)
    assert error.kind == "compile" and "cannot be read" in error.summary
    assert "truncated" in error.summary
    assert Path(str(error).rpartition(" is in ")[2]).read_text() == ir[:5000]
    assert not project.run.captures(OFFLINE.name).get("recorded-tag=1")


def test_the_kernel_is_told_to_kill_the_compile_first(project):
    read = {"expression": "Path('/proc/self/oom_score_adj').read_text()"}
    assert project.runner().call(OFFLINE, "misbehaving:evaluate", read) == "1000\n"


@forked_too
def test_leaving_without_an_answer_is_no_success(project):
    assert "exited with status 0" in str(failure(project, "exits", status=0))
    assert "SystemExit" in str(failure(project, "calls_exit"))


@forked_too
def test_a_flood_keeps_its_start_and_end_and_its_capture(project, ir):
    entry = project.runner().capture(OFFLINE, case("flood"))
    assert project.run.captures(OFFLINE.name).blob(entry) == ir.encode()
    kept = log(project, "flood")
    assert kept.startswith(b"first words") and kept.endswith(b"last words\n")
    assert b"bytes left out]" in kept and len(kept) <= 3 * KEPT_BYTES


def test_a_deadline_cuts_the_time_limit_short(project):
    with project.runner().open(OFFLINE) as child:
        child.deadline = time.monotonic()
        with pytest.raises(CaptureFailed, match=r"time limit of 0\.5 s"):
            child.request("call", function="misbehaving:hang")


def test_an_endless_flood_still_meets_the_time_limit(project):
    error = failure(project, "flood", {"timeout": 0.3}, forever=True)
    assert "time limit" in str(error) and "\x1b" not in str(error) and len(str(error)) < 6000
    assert len(log(project, "flood", forever=True)) <= 3 * KEPT_BYTES


def test_a_full_disk_in_the_child_is_the_machines_fault(project):
    error = failure(project, "fills_the_disk")
    assert error.kind == "machine" and "No space left on device" in str(error)


FILL_THE_RUN = """
runner.capture(OFFLINE, case("recorded", tag=1))
filler = project.run.folder / "filler"
with suppress(OSError), filler.open("wb", buffering=0) as file:
    while True:
        file.write(bytes(4096))
for name in ("flood", "crash"):
    try:
        runner.capture(OFFLINE, case(name))
    except Exception as error:
        print(error.kind, "No space left on device" in str(error))
store = project.run.captures("sdk")
print([entry.case.id for entry in store.entries() if store.blob(entry)])
print(list(project.run.folder.rglob("*.tmp")))
filler.unlink()
print(runner.capture(OFFLINE, case("recorded", tag=2)).case.id)
"""


def test_a_full_disk_under_the_run_breaks_the_case_until_there_is_room(project):
    mount = 'mount -t tmpfs -o size=1m none "$0" && cp "$0/../run.json" "$0" && exec "$@"'
    small_disk = ["unshare", "-Urm", "sh", "-c", mount, str(project.run.folder)]
    (project.root / "run.json").write_bytes((project.run.folder / "run.json").read_bytes())
    if subprocess.run(["env", *small_disk, "true"], capture_output=True).returncode:
        pytest.skip("needs a user namespace, to mount a small disk of its own")
    output = project.worker(FILL_THE_RUN, before=small_disk).communicate()[0]
    assert output.splitlines() == [
        "machine True",
        "machine True",
        "['recorded-tag=1']",
        "[]",
        "recorded-tag=2",
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
@forked_too
def test_ending_the_harness_ends_a_hung_child(project, number):
    worker = project.worker("runner.capture(OFFLINE, case('hang', unless='mended'))")
    project.wait_for("hang")
    assert len(project.processes()) >= 5
    os.killpg(worker.pid, number)
    worker.wait()
    wait_until(lambda: not project.processes())
    assert b"about to hang" in log(project, "hang", unless="mended")
    (project.root / "mended").touch()
    assert project.runner().capture(OFFLINE, case("hang", unless="mended")).blob


DIE_IN_A_WRITE = """
import signal
writes = iter(range(9))
def half_written(descriptor):
    if next(writes) == {write}:
        os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = half_written
"""


@pytest.mark.parametrize("write, compiles", [(0, 2), (1, 2), (2, 1)], ids=["ir", "entry", "note"])
def test_a_harness_killed_halfway_through_a_write_leaves_no_half(project, ir, write, compiles):
    code = DIE_IN_A_WRITE.format(write=write) + "runner.capture(OFFLINE, case('recorded', tag=1))"
    assert project.worker(code).wait() == -signal.SIGKILL
    store = project.run.captures(OFFLINE.name)
    assert {store.blob(entry) for entry in store.entries()} == {ir.encode()}
    assert store.blob(project.runner().capture(OFFLINE, case("recorded", tag=1))) == ir.encode()
    assert project.events().count("recorded1") == compiles


def test_a_recoverable_device_error_is_retried_within_the_bound(project):
    error = failure(project, "recoverable", {"retries": 1}, times=3)
    assert error.kind == "machine" and "recoverable device error. Gave up after 2" in str(error)
    assert project.runner(retries=1).capture(OFFLINE, case("recoverable", times=3)).blob


@forked_too
def test_a_busy_device_is_retried(project):
    assert project.runner(retries=2).capture(OFFLINE, case("busy", times=2)).blob
    assert project.progress == [
        "busy-times=2 on sdk found the device busy. Retry 1 of 2 in 0.01 s.",
        "busy-times=2 on sdk found the device busy. Retry 2 of 2 in 0.02 s.",
    ]
    assert log(project, "busy", times=2).count(b"Device or resource busy") == 2


def test_a_device_that_stays_busy_is_a_broken_machine_and_is_not_remembered(project):
    error = failure(project, "busy", {"retries": 1}, times=2)
    assert error.kind == "machine" and "Gave up after 2 attempts" in str(error)
    assert project.runner(retries=0).capture(OFFLINE, case("busy", times=2)).blob


@pytest.mark.parametrize("name", ["crash", "mistake"])
def test_a_models_failure_is_neither_retried_nor_repeated(project, name):
    first, second = failure(project, name), failure(project, name)
    assert first.args == second.args
    assert project.events().count(name) == 1
