"""Both IPU adapters against the enabled Poplar SDK. No IPU is needed, and no step is run."""

import json
import subprocess

import numpy as np
import pytest
from msgspec.structs import replace

import harness
from harness.backends.poplar import sdk
from harness.runner import CaptureFailed, Recipe
from harness.store import Case
from tests.conftest import ROOT
from tests.recordings import recording_text

pytestmark = pytest.mark.skipif(not sdk.is_enabled(), reason="needs an enabled Poplar SDK")

MODELS = "tests.child.sdk_models"
SMALL = [f"{MODELS}:popart_product", f"{MODELS}:poptorch_linear"]


def case(function, **parameters):
    return Case("-".join([function.partition(":")[2], *parameters]), function, parameters)


@pytest.fixture
def compiled(run, runner):
    return lambda target, case: run.captures(target.name).blob(runner.capture(target, case))


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("attention-split_qkv", case("cases.attention.model:layers", split_qkv=True)),
        ("mlp-sgd", case("cases.mlp.model:training", optimizer="sgd")),
    ],
)
@pytest.mark.parametrize("device", ["offline", "model", "hardware"])
def test_each_device_gives_the_recorded_ir(runner, compiled, offline, device, name, model):
    """On a machine without IPUs, "hardware" shows that a structure check asks for none."""
    version = runner.origin(offline).version
    if version not in ("2.6", "3.1", "3.4"):
        pytest.skip(f"SDK {version} has no recordings")
    text = compiled(replace(offline, device=device, env={"POPTORCH_IPU_MODEL": "1"}), model)
    assert json.loads(text)["ir"] == recording_text(version, name)


@pytest.mark.parametrize("function", SMALL)
def test_no_cache_is_read_whatever_the_environment_says(run, runner, offline, tmp_path, function):
    cache = tmp_path / "cache"
    cache.mkdir()
    (cache / "123.popef").touch()
    env = {f"{library}_CACHE_DIR": str(cache) for library in ("POPART", "POPTORCH", "POPXL")}
    options = {"enableExecutableCaching": str(cache)}
    env.update(POPART_LOG_LEVEL="TRACE", POPTORCH_DEFAULT_OPTIONS=json.dumps(options))
    target = replace(offline, env=env)
    runner.call(target, f"{MODELS}:popart_session")
    (control,) = run.folder.glob("logs/*/*popart_session*")
    if "123.popef" not in control.read_text():
        pytest.skip("this SDK does not log what it finds in a cache")
    runner.capture(target, case(function))
    log = run.captures(target.name).log(case(function).id).read_text()
    assert "popart:ir" in log
    assert "123.popef" not in log


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("op") / "triple.so"
    source = ROOT / "tests" / "child" / "custom_op.cpp"
    flags = ["-std=c++17", "-shared", "-fPIC", "-DONNX_NAMESPACE=onnx"]
    subprocess.run(["g++", *flags, source, "-lpopart", "-o", path], check=True)
    return str(path)


@pytest.mark.parametrize("framework", ["popart", "poptorch"])
def test_a_custom_op_compiles_only_with_its_library(compiled, offline, library, framework):
    function = f"{MODELS}:{framework}_custom_op"
    program = harness.load(compiled(offline, Case("with", function, {"libraries": [library]})))
    assert any(op.type.startswith("Scale") for op in program.ops)
    with pytest.raises(CaptureFailed, match="Triple"):
        compiled(offline, Case("without", function, {"libraries": []}))
    with pytest.raises(CaptureFailed, match=r"absent\.so: cannot open"):
        compiled(offline, Case("absent", function, {"libraries": ["absent.so"]}))


def test_the_origin_names_both_builds_and_the_variables(runner, offline):
    target = replace(offline, architecture="ipu21", env={"POPLAR_ENGINE_OPTIONS": "{}"})
    origin = runner.origin(target)
    assert origin.architecture == "ipu21"
    assert origin.details["popart"].startswith(f"{origin.version}.")
    assert origin.details["poptorch"].startswith(f"{origin.version}.")
    assert origin.details["popart build"]
    assert origin.details["env POPLAR_ENGINE_OPTIONS"] == "{}"


def test_the_target_overrules_a_models_own_choice_of_device(compiled, offline):
    plain, own = (compiled(offline, case(SMALL[1], **p)) for p in ({}, {"own_device": True}))
    assert plain == own
    assert any(op.type == "MatMul" for op in harness.load(own).ops)


def test_a_fault_in_forward_shows_the_users_line(runner, offline):
    with pytest.raises(CaptureFailed, match=r'sdk_models.py", line \d+, in forward') as failure:
        runner.capture(offline, case(f"{MODELS}:poptorch_wrong_shape"))
    assert "poptorch_adapter" not in str(failure.value)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_popart_weights_are_read_and_replaced(runner, offline, dtype):
    model, written = case(SMALL[0], dtype=dtype), np.arange(-7, 8, dtype=dtype).reshape(3, 5)
    own = runner.execute(offline, model, Recipe(steps=0))
    np.testing.assert_array_equal(own.weights["w"], written)
    loaded = runner.execute(offline, model, Recipe(steps=0, weights={"w": written / 2.0}))
    np.testing.assert_array_equal(loaded.weights["w"], written / 2)
    assert own.weights["w"].dtype == loaded.weights["w"].dtype == dtype
    with pytest.raises(CaptureFailed, match=r"needs shape \(3, 5\), not \(5, 3\)"):
        runner.execute(offline, model, Recipe(steps=0, weights={"w": written.T}))


@pytest.mark.parametrize(
    "model",
    [
        case("cases.lamb.model:serialised", splits=2),
        case("cases.mlp.model:training", optimizer="adamw"),
    ],
)
def test_saved_state_replaces_another_seeds_weights(runner, offline, model):
    saved = runner.execute(offline, model, Recipe(steps=0, save_state=True))
    other = runner.execute(offline, model, Recipe(steps=0, seed=1))
    resumed = runner.execute(offline, model, Recipe(steps=0, seed=1, state=saved.state))
    assert saved.weights
    for name, weight in saved.weights.items():
        assert not np.array_equal(other.weights[name], weight)
        np.testing.assert_array_equal(resumed.weights[name], weight)


def test_state_does_not_cross_frameworks(runner, offline):
    saved = runner.execute(offline, case(SMALL[0]), Recipe(steps=0, save_state=True))
    with pytest.raises(CaptureFailed, match="another framework") as failure:
        runner.execute(offline, case(SMALL[1]), Recipe(steps=0, state=saved.state))
    assert failure.value.kind == "unsupported"


def test_samples_count_micro_batch_replicas_and_iterations(runner, offline):
    assert runner.call(offline, f"{MODELS}:samples_per_step") == [2 * 2 * 3, 2 * 3]


@pytest.mark.parametrize("function", SMALL)
def test_missing_ipus_are_the_machines_fault(runner, offline, function):
    if sdk.device() == "hardware":
        pytest.skip("this machine has IPUs")
    with pytest.raises(CaptureFailed, match=r"No IPU detected|no device of 1") as failure:
        runner.execute(replace(offline, device="hardware"), case(function), Recipe())
    assert failure.value.kind == "machine"
    assert "Gave up" not in str(failure.value)


def test_device_errors_are_told_from_compiler_errors(runner, offline):
    expected = ["recoverable", "machine", None]
    found = runner.call(offline, f"{MODELS}:kinds_of_the_sdks_own_errors")
    assert found == {"popart": expected, "poptorch": expected}


def test_three_ipus_take_a_device_of_four(runner, offline):
    assert runner.call(offline, f"{MODELS}:ipus_of_the_device", {"ipus": 3}) == 4


def test_poptorch_takes_keywords_and_a_named_loss(compiled, offline):
    def gradients(loss):
        model = Case(loss, f"{MODELS}:poptorch_two_losses", {"loss": loss})
        return {op.type for op in harness.load(compiled(offline, model)).ops} & {"ReluGrad"}

    assert gradients("rectified") == {"ReluGrad"}
    assert gradients("plain") == set()


def test_optimiser_state_is_renamed_or_refused_after_the_compile(runner, offline):
    resume = f"{MODELS}:resumed_names"
    names = [runner.call(offline, resume, {"prefix": prefix}) for prefix in ("", "model.")]
    assert names[0] == names[1]
    with pytest.raises(CaptureFailed, match="lacks Accl"):
        runner.call(offline, resume, {"prefix": "other."})


def test_values_reach_loops_and_every_call_site(compiled, offline):
    program = harness.load(compiled(offline, case(f"{MODELS}:popart_repeated")))
    factors = [
        t.value.uniform for op in program.ops if op.base_type == "Mul" for t in op.inputs if t.value
    ]
    assert factors == [2, 3, 4, 5]
    transposes = [op for op in program.ops if op.base_type == "Transpose"]
    assert [op.attributes["perm"] for op in transposes if op.calls] == [(1, 0, 2)] * 3


def test_a_session_that_was_not_watched_gives_what_it_still_has(runner, offline):
    program = harness.load(runner.call(offline, f"{MODELS}:unwatched_capture"))
    assert program.settings["device_iterations"] == 3
    assert [tensor.value.uniform for tensor in program.tensors if tensor.value] == [-1000]


def test_tile_memory_skips_without_pva(runner, offline):
    if runner.call(offline, f"{MODELS}:has_pva"):
        pytest.skip("this SDK has pva")
    with pytest.raises(CaptureFailed, match="cannot import pva") as failure:
        runner.tile_memory(offline, case(SMALL[0]))
    assert failure.value.kind == "unsupported"
