"""A forked child meets what a fresh one would. `test_faults` has what can go wrong in one."""

import json
import os
import sys

import msgspec
import psutil
import pytest

from harness.runner import CaptureFailed, Runner, Target
from harness.store import Case
from tests.runner.projects import OFFLINE, case, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its children")

LOOKING = """
import json, os, signal, sys
def model(expression):
    return json.dumps(eval(expression), default=repr)
"""
TORCH = Target("torch", "torch", "cpu", "cpu")
FORKED = "'harness.child.forking' in sys.modules"


@pytest.fixture
def runner(project):
    (project.root / "looking.py").write_text(LOOKING)
    return project.forking().runner()


def look(runner, expression, target=OFFLINE, forked=True):
    looking = Case("looking", "looking:model", {"expression": expression})
    with runner.open(target, looking, forked=forked) as child:
        return json.loads(child.request("structure")["ir"])


def server_of(runner, target=OFFLINE):
    assert look(runner, FORKED, target)
    return look(runner, "__import__('psutil').Process().parent().ppid()", target)


def test_a_fork_has_what_a_fresh_child_has(runner, monkeypatch):
    target = msgspec.structs.replace(OFFLINE, env={"NOTE": "x"}, threads=3)
    state = """[
        dict(os.environ), os.getcwd(), sys.path, sys.argv, sorted(os.sched_getaffinity(0)),
        [signal.getsignal(number) for number in range(1, 32)], signal.set_wakeup_fd(-1),
        open('/proc/self/oom_score_adj').read(), len(os.listdir('/proc/self/fd')), sys.stdin.read(),
        __import__('gc').isenabled(), __import__('random').random(), hash('text'),
    ]"""
    assert look(runner, FORKED, target) and not look(runner, FORKED, target, forked=False)
    monkeypatch.setenv("PYTEST_CURRENT_TEST", "a later test")
    assert look(runner, state, target) == look(runner, state, target, forked=False)


def test_nothing_passes_from_one_fork_to_the_next(runner):
    look(runner, "setattr(os, 'left', 1)")
    assert look(runner, f"[{FORKED}, hasattr(os, 'left')]") == [True, False]


def test_each_fork_has_its_own_peak_of_memory(project, runner):
    look(runner, "len(b'x' * (400 << 20))")
    with pytest.raises(CaptureFailed, match=r"at a peak of (\d\d|1\d\d)(\.\d)? Mi?B"):
        runner.capture(OFFLINE, case("killed"))


def test_one_server_serves_each_environment_whatever_the_root(runner, tmp_path, monkeypatch):
    (tmp_path / "looking.py").write_text(LOOKING)
    elsewhere, first = OFFLINE.at(tmp_path, "earlier"), server_of(runner)
    assert server_of(runner, elsewhere) == first
    assert look(runner, "[os.getcwd(), sys.path[0]]", elsewhere) == [str(tmp_path)] * 2
    monkeypatch.setenv("PYTHONPATH", "src")
    assert look(runner, "sys.path[1]", elsewhere) == str(tmp_path / "src")
    assert len({first, server_of(runner), server_of(runner, elsewhere)}) == 3


def test_a_change_of_affinity_reaches_the_next_fork(runner):
    allowed = os.sched_getaffinity(0)
    assert look(runner, FORKED)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert look(runner, "list(os.sched_getaffinity(0))") == [min(allowed)]
    finally:
        os.sched_setaffinity(0, allowed)


def test_servers_are_few_and_none_ends_under_a_child(runner):
    targets = [msgspec.structs.replace(OFFLINE, env={"NOTE": str(n)}) for n in range(5)]
    with runner.open(OFFLINE, case("recorded"), forked=True) as child:
        servers = [server_of(runner, target) for target in targets]
        assert list(map(psutil.pid_exists, servers)) == [False, False, False, True, True]
        assert child.request("structure")["ir"]


def test_a_server_that_is_killed_costs_no_capture(runner):
    server = server_of(runner)
    psutil.Process(server).kill()
    wait_until(lambda: not psutil.pid_exists(server))
    assert [look(runner, FORKED) for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    "preparing",
    [
        "os.environ['OMP_NUM_THREADS'] = '7'",
        "os.putenv('OMP_NUM_THREADS', '7')",
        "try: os.environ['OMP_NUM_THREADS'] = '7'\nexcept: pass",
        "del os.environ['PYTHONHASHSEED']",
        "sys.path.insert(0, 'vendored')",
        "sys.modules['pkgutil'] = None",
    ],
)
def test_a_model_that_prepares_an_import_gets_a_fresh_interpreter(project, runner, preparing):
    (project.root / "vendored").mkdir()
    (project.root / "vendored/pkgutil.py").touch()
    (project.root / "looking.py").write_text(f"{LOOKING}print('once')\n{preparing}")
    assert not look(runner, FORKED)
    (log,) = project.run.folder.glob("logs/sdk/looking*")
    assert log.read_text() == "once\n"


@pytest.mark.parametrize(
    "importing",
    [
        "os._exit(1)",
        "threading.Thread(target=time.sleep, args=[600], daemon=True).start()",
        "sys.held = open('/dev/zero')",
    ],
    ids=["crash", "thread", "device"],
)
def test_no_fork_follows_an_import_that_makes_it_unsafe(project, runner, importing, monkeypatch):
    hook = f"""
import os, sys, threading, time
def hook(event, arguments):
    if event == "exec" and arguments[0].co_filename.endswith("numpy/__init__.py") and {FORKED}:
        {importing}
sys.addaudithook(hook)
"""
    (project.root / "sitecustomize.py").write_text(hook)
    monkeypatch.setenv("PYTHONPATH", str(project.root))
    assert not look(runner, FORKED)
    assert project.processes() == []


def test_a_module_that_imports_its_compiler_needs_no_earlier_child(project):
    (project.root / "plain.py").write_text("import torch.nn")
    (project.root / "unfinished.py").write_text("import torch(")
    forks = project.runner().forks
    for module, compilers in [("misbehaving", []), ("unfinished", []), ("plain", ["torch"])]:
        forks.expect(TORCH, Case("x", f"{module}:model"))
        assert list(forks.compilers) == compilers


MODEL = """
import sys, harness
from torch import nn, ones, rand
print("harness.child.forking" in sys.modules, rand(1).item())
def model(tag):
    return harness.TorchModel(nn.Linear(2, 2), [ones(1, 2)])
"""


@pytest.mark.live_torch
def test_torch_is_forked_once_a_model_has_needed_it_and_compiles_the_same(project):
    pytest.importorskip("torch")
    (project.root / "linear.py").write_text(MODEL)
    runner, target = project.runner(Runner), TORCH
    cases = [Case(tag, "linear:model", {"tag": tag}) for tag in "abc"]
    assert len({runner.capture(target, each).sha256 for each in cases}) == 1
    logs = [project.run.captures("torch").log(each.id).read_text().split() for each in cases]
    assert [log[0] for log in logs] == ["False", "True", "True"]
    assert len({log[1] for log in logs}) == 3


@pytest.mark.live_torch
def test_a_probe_of_the_cpp_compiler_is_made_once_unless_it_fails(tmp_path, monkeypatch):
    pytest.importorskip("torch", "2.13")
    from torch._inductor import codecache, cpu_vec_isa

    from harness.child.torch_private.toolchain import share_probes

    asked, header = [], tmp_path / "header.h"
    header.touch()

    def build(_, code):
        asked.append(code)
        return code == "good"

    def precompile(name, command):
        asked.append(command)
        return str(header)

    monkeypatch.setattr(cpu_vec_isa.VecISA, "check_build", build)
    monkeypatch.setattr(codecache, "_precompile_header", precompile)
    share_probes(tmp_path)
    for _ in range(2):
        assert list(map(cpu_vec_isa.VecAVX2().check_build, ["good", "bad"])) == [True, False]
        for command in ("-O1", "-O2"):
            assert codecache._precompile_header("name", command) == str(header)
    header.unlink()
    codecache._precompile_header("name", "-O1")
    assert asked == ["good", "bad", "-O1", "-O2", "bad", "-O1"]
