"""What a model function meets in its child, and what its author sees when it fails."""

import os
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

import ml_dtypes
import msgspec
import numpy as np
import pytest

from harness.errors import HarnessError
from harness.runner import CaptureFailed, Recipe, Runner, Target
from harness.runner.recipes import lossy_casts
from harness.store import Baselines, Case
from tests.runner.projects import HARDWARE, OFFLINE, case


def evaluate(project, expression, target=OFFLINE):
    return project.runner().call(target, "misbehaving:evaluate", {"expression": expression})


def test_a_capture_keeps_the_ir_its_time_and_its_log(project, ir):
    entry = project.runner().capture(OFFLINE, case("recorded"))
    store = project.run.captures("sdk")
    assert store.get("recorded") == entry and store.blob(entry) == ir.encode()
    assert not entry.replayed and entry.data["compile_seconds"] >= 0
    assert store.log("recorded").read_text() == "said while compiling\n"


def test_workers_share_one_compile(project):
    code = "print(runner.capture(OFFLINE, case('recorded', seconds=1)).sha256)"
    workers = [project.worker(code) for _ in range(3)]
    (digest,) = {worker.communicate()[0] for worker in workers}
    assert len(digest.strip()) == 64
    assert project.events() == ["recorded0"]


def test_a_changed_source_or_target_compiles_again(project):
    runner, first = project.runner(), case("recorded")
    for each in (first, first, msgspec.structs.replace(first, source_digest="edited")):
        assert runner.capture(OFFLINE, each).case == each
    runner.capture(HARDWARE, first)
    assert len(project.events()) == 3


def test_parameters_may_be_dicts_with_numbers_for_keys(project):
    numbered = Case("numbered", "misbehaving:recorded", {"tag": {0: 1}})
    assert project.runner().capture(OFFLINE, numbered).blob


def test_a_recording_is_replayed_with_the_digest_it_was_made_from(project, ir):
    runner, made_from = project.runner(), Case("recorded", "misbehaving:recorded", {}, "old")
    entry = runner.capture(OFFLINE, made_from)
    Baselines(project.root / "baselines").accept(entry, project.run.captures("sdk"), "first")
    target = Target("recorded-3.4", "poplar", "recorded", "ipu2", "3.4")
    replay = project.runner(Runner).capture(target, case("recorded"))
    assert replay.replayed and replay.case.source_digest == "old"
    assert project.run.captures(target.name).blob(replay) == ir.encode()
    with pytest.raises(CaptureFailed, match=r"poplar-3\.4-ipu2 has no recording of crash"):
        runner.capture(target, case("crash"))


def test_an_error_shows_the_users_frames_and_none_of_ours(project):
    with pytest.raises(CaptureFailed) as caught:
        project.runner().capture(OFFLINE, case("mistake"))
    text = str(caught.value)
    frames = [line.rpartition(" ")[2] for line in text.splitlines() if line.startswith('  File "')]
    assert caught.value.kind == "model"
    assert caught.value.summary == r"raised an error: ValueError: no \x1b[31mwidth"
    assert frames == ["mistake", "_layer", "mistake"]
    assert "KeyError: 'width'" in text and r"ValueError: no \x1b[31mwidth" in text


@pytest.mark.parametrize(
    "function, message",
    [
        ("misbehaving:nothing", "misbehaving:nothing returned NoneType"),
        ("misbehaving:absent", "has no attribute 'absent'"),
        ("absent:model", "No module named 'absent'"),
        ("unfinished:model", "SyntaxError"),
    ],
)
def test_a_function_that_gives_no_model_is_the_models_fault(project, function, message):
    (project.root / "unfinished.py").write_text("def model(:\n")
    with pytest.raises(CaptureFailed, match=message) as caught:
        project.runner().capture(OFFLINE, Case("x", function))
    assert caught.value.kind == "model" and "importlib" not in str(caught.value)


@pytest.mark.parametrize(
    "words, kind, headline",
    [
        ("Out of memory on tile 0", "out_of_memory", "does not fit in the device's memory"),
        ("Failed to acquire 2 IPU(s)", "machine", "found the device busy"),
    ],
)
def test_the_sdks_words_tell_a_regression_from_a_busy_machine(project, words, kind, headline):
    with pytest.raises(CaptureFailed, match=headline) as caught:
        project.runner().call(HARDWARE, "misbehaving:raises_as_sdk", {"message": words})
    assert caught.value.kind == kind
    assert len(project.progress) == (2 if kind == "machine" else 0)


def test_another_python_gets_harness_and_nothing_else_of_ours(project, tmp_path):
    venv.create(tmp_path / "sdk", symlinks=True)
    (packages,) = tmp_path.glob("sdk/lib/python*/site-packages")
    for folder in Path(np.__file__).parents[1].glob("numpy*"):  # all that an SDK's Python needs
        (packages / folder.name).symlink_to(folder)
    python = str(tmp_path / "sdk/bin/python")
    target = msgspec.structs.replace(OFFLINE, python=python)
    own = subprocess.check_output([python, "-c", "import sys; print(sys.path[1:])"], text=True)
    path = evaluate(project, "sys.path", target)
    assert path[0] == str(project.root) and str(path[1:]) == own.strip()
    assert evaluate(project, "__import__('harness').compiler()", target) == "poplar"
    assert project.runner().capture(target, case("recorded")).blob


def test_the_projects_own_harness_py_does_not_get_in_the_way(project):
    (project.root / "harness.py").write_text("raise SystemExit")
    assert evaluate(project, "sys.argv[1:]") == []


def test_a_spawned_worker_can_import_harness_too(project):
    pool = "__import__('multiprocessing').get_context('spawn').Pool(1)"
    assert evaluate(project, f"{pool}.apply(__import__('harness').compiler)") == "poplar"


def test_arrays_travel_both_ways(project):
    sent = {"weights": np.arange(1 << 20, dtype=np.float32), "shape": (1, 2)}
    back = project.runner().call(OFFLINE, "misbehaving:echo", {"value": sent})
    assert back["shape"] == (1, 2) and np.array_equal(back["weights"], sent["weights"])


def test_a_value_that_cannot_travel_is_named(project):
    with pytest.raises(CaptureFailed, match="a set cannot be stored"):
        evaluate(project, "{1}")


def test_the_seed_decides_what_a_model_function_draws(project):
    (project.root / "drawing.py").write_text(
        "import random\n"
        "def model():\n"
        "    import numpy\n"
        "    return f'{random.random()} {numpy.random.rand()}'\n"
    )
    drawn = []
    for seed in (1, 1, 2):
        with project.runner().open(OFFLINE, Case("x", "drawing:model"), seed=seed) as child:
            drawn.append(child.request("structure")["ir"].split())
    assert drawn[0] == drawn[1] and not set(drawn[0]) & set(drawn[2])


def test_a_targets_variables_and_threads_reach_its_child(project):
    target = msgspec.structs.replace(OFFLINE, env={"NOTE": "$HOME; 'x'"}, threads=3)
    variables = evaluate(project, "dict(os.environ)", target)
    assert (variables["NOTE"], variables["OMP_NUM_THREADS"]) == ("$HOME; 'x'", "3")


def test_a_long_temporary_folder_is_no_obstacle(project, tmp_path, monkeypatch):
    (tmp_path / ("x" * 120)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / ("x" * 120)))
    assert evaluate(project, "1 + 1") == 2


def test_a_launchers_instances_answer_by_rank(project):
    script = 'for rank in $(seq {instances} -1 1); do RANK=$((rank - 1)) "$@" & done; wait'
    target = msgspec.structs.replace(OFFLINE, launcher=("sh", "-c", script, "sh"), instances=3)
    rank = {"function": "os:getenv", "parameters": {"key": "RANK"}}
    with project.runner().open(target) as child:
        assert child.request_all("call", **rank) == ["0", "1", "2"]
        one_fails = {"expression": "time.sleep(600) if os.environ['RANK'] != '1' else 1 / 0"}
        with pytest.raises(CaptureFailed, match="ZeroDivisionError"):
            child.request_all("call", function="misbehaving:evaluate", parameters=one_fails)
    assert project.processes() == []
    assert project.runner().call(target, **rank) == os.environ.get("RANK")


@pytest.mark.parametrize(
    "python, message", [("no-such-python", "cannot run no-such-python"), (sys.executable, "popart")]
)
def test_a_target_that_cannot_load_is_a_broken_machine(project, python, message):
    if find_spec("popart"):
        pytest.skip("this Python has an SDK")
    with pytest.raises(CaptureFailed, match=message) as caught:
        project.runner(Runner).origin(msgspec.structs.replace(OFFLINE, python=python))
    assert caught.value.kind == "machine"


@pytest.mark.parametrize("target, message", [(OFFLINE, "no device"), (HARDWARE, "cannot be run")])
def test_what_cannot_run_is_skipped(project, target, message):
    with pytest.raises(CaptureFailed, match=message) as caught:
        project.runner().execute(target, case("recorded"), Recipe())
    assert caught.value.kind == "unsupported"


def test_a_recipes_digest_follows_what_decides_the_numbers():
    one, two = np.ones(2), np.full(2, 2.0)
    different = [
        Recipe(),
        Recipe(steps=2),
        Recipe(seed=1),
        Recipe(inputs=[(one,)]),
        Recipe(inputs=[(two,)]),
        Recipe(state=b"x"),
        Recipe(weights={"a": one, "b": two}),
        Recipe(weights={"a": two, "b": one}),
    ]
    assert len({recipe.digest for recipe in different}) == len(different)
    assert Recipe(weights={"b": one, "a": two}, save_state=True).digest == different[-1].digest


@pytest.mark.parametrize(
    "fields", [{"steps": -1}, {"seed": "1"}, {"inputs": []}, {"weights": {}, "state": b""}]
)
def test_a_recipe_that_makes_no_sense_is_refused(fields):
    with pytest.raises(HarnessError):
        Recipe(**fields)


@pytest.mark.parametrize(
    "poptorch", ["raise ImportError('undefined symbol')", "import os; os._exit(9)"]
)
def test_a_poptorch_that_cannot_load_stops_only_the_cases_that_import_it(project, poptorch):
    """These modules only give a version, or fail. Nothing is compiled."""
    (project.root / "popart.py").write_text("versionString = packageHash = lambda: '3.4.0'")
    (project.root / "poptorch.py").write_text(poptorch)
    (project.root / "needing.py").write_text("import poptorch.optim")
    runner = project.runner(Runner)
    assert runner.capture(OFFLINE, case("recorded")).origin.version == "3.4"
    with pytest.raises(CaptureFailed, match=r"undefined symbol|status 9") as caught:
        project.runner(Runner).capture(OFFLINE, Case("x", "needing:model"))
    assert caught.value.kind == "machine" and "poptorch fails to load" in caught.value.summary


@pytest.mark.parametrize(
    "given, dtype, said",
    [
        (np.float32([1, 0.1]), np.float16, "float32 to float16 changed 1 of 2 values"),
        (np.float32([0.1, 7e4]), np.float16, "at most 70000 to inf"),
        ([2.0, 2.5], np.int32, "at most 2.5 to 2"),
        (np.int32(-1), np.uint32, "-1 to 4.29"),
        (np.float32([257]), ml_dtypes.bfloat16, "to bfloat16 changed 1 of 1"),
        (np.float64([1, 0.5, np.nan, np.inf]), np.float16, None),
        (np.float16([0.1]), np.float32, None),
        (np.float64([]), np.float32, None),
    ],
)
def test_a_cast_of_supplied_weights_is_told_only_if_it_changes_values(given, dtype, said):
    with np.errstate(over="ignore"):
        lines = lossy_casts({"w": given}, {"w": np.asarray(given).astype(dtype)})
    assert [said in line for line in lines] == ([True] if said else [])
