import ast
import os
import sys
from pathlib import Path
from unittest import mock

import pytest

from harness.backends.poplar import sdk as poplar_sdk
from harness.child import wire
from harness.errors import HarnessError
from harness.runner import CaptureFailed, Target, resolve_targets
from harness.settings import find_settings


@pytest.fixture
def resolve(project, monkeypatch):
    """On a machine with no SDK, and with torch only if the test says so."""
    monkeypatch.setattr("harness.backends.poplar.sdk.find_spec", lambda name: None)

    def resolve(text="", *names, torch=False):
        monkeypatch.setattr("harness.backends.torch.find_spec", lambda name: torch)
        (project.root / "pyproject.toml").write_text(f"[tool.ir-harness]\n{text}")
        return resolve_targets(find_settings(project.root), names)

    return resolve


def touch(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def names(found):
    return [target.name for target in found]


@pytest.fixture
def recordings(project):
    for name in ("poplar-3.10-ipu2", "poplar-2.6-ipu2", "poplar-3.4-ipu21", "torch-2.13-cpu"):
        touch(project.root / "baselines" / name / "case" / "ir.json")
    return ["recorded-2.6", "recorded-3.4-ipu21", "recorded-3.10"]


def test_the_defaults_in_order_of_preference(resolve, recordings, monkeypatch):
    assert names(resolve()) == recordings
    assert names(resolve(torch=True)) == [*recordings, "torch"]
    monkeypatch.setenv("POPLAR_SDK_ENABLED", "/opt/sdk/poplar")
    assert names(resolve(torch=True)) == ["sdk"]
    assert names(resolve("targets.a = {}\ntargets.b = {}")) == ["a", "b"]
    assert names(resolve("default-targets = ['recorded']\ntargets.a = {}")) == recordings


def test_names_repeat_and_expand(resolve, recordings):
    found = resolve("targets.a = {}", "a", "recorded-2.6", "recorded", "a")
    assert names(found) == ["a", *recordings]


def test_the_enabled_sdk_takes_its_device_from_the_environment(resolve, monkeypatch):
    monkeypatch.setenv("POPLAR_SDK_ENABLED", "/opt/sdk/poplar")
    monkeypatch.setenv("IPUOF_VIPU_API_HOST", "partition")
    assert resolve()[0].device == "hardware"
    monkeypatch.setenv("POPTORCH_IPU_MODEL", "1")
    assert resolve()[0].device == "model"


@pytest.mark.parametrize(
    "text, name, message",
    [
        ("", "torch", "needs PyTorch"),
        ("", "sdk", "none is enabled"),
        ("", "recorded", "needs recordings"),
        ("targets.sdk-34 = {}", "sdk34", "Did you mean 'sdk-34'"),
        ("targets.a = {sdk = 'gone'}", "a", "target 'a': its sdk, .*gone, does not exist"),
        ("targets.a = {sdk = '.'}", "a", "should hold an `enable` script"),
        ("targets.a = {python = 'gone/python'}", "a", "gone/python, is not a program"),
        ("targets.a = {devise = 'model'}", "a", r"targets\.a\]: .*unknown field `devise`"),
        ("targets.a = {device = 'ipu'}", "a", "device must be one of hardware, model, offline"),
        ("targets.a = {compiler = 'torch', device = 'model'}", "a", "device must be one of cpu"),
        ("targets.a = {device = ''}", "a", "device is empty"),
        ("targets.a = {instances = 2}", "a", "need a launcher"),
        ("targets.a = {env = {'A=B' = ''}}", "a", "no variable can have"),
        ("targets.a = {sdk = '${NO_SUCH_SDK}/enable'}", "a", "NO_SUCH_SDK, which is not set"),
        ("targets.a = {python = '$NO_SUCH_VENV'}", "a", "NO_SUCH_VENV, which is not set"),
        ("targets.sdk-3.4 = {}", "sdk-3.4", r'needs quotes, as in .*"sdk-3\.4"'),
        ("targets.'../a' = {}", "../a", "a name is made of"),
        ("targets.recorded-1 = {}", "recorded-1", "kept for recordings"),
    ],
)
def test_a_missing_or_misdeclared_target_is_an_error(resolve, text, name, message):
    with pytest.raises(HarnessError, match=message):
        resolve(text, name)


def test_no_target_at_all_is_an_error(resolve):
    with pytest.raises(HarnessError, match="nothing to run on"):
        resolve()


def test_a_target_for_another_machine_does_not_stop_this_one(resolve):
    assert names(resolve("targets.a = {sdk = '/gone'}\ntargets.b = {}", "b")) == ["b"]


def test_paths_expand_and_a_virtual_environment_names_its_python(resolve, monkeypatch):
    monkeypatch.setenv("VENV", sys.prefix)
    text = "targets.a = {python = '$VENV', env = {LEVEL = 2}, launcher = 'run -n \"a b\"'}"
    (target,) = resolve(text)
    assert target.python == os.path.join(sys.prefix, "bin", "python")
    assert (target.env, target.launcher) == ({"LEVEL": "2"}, ("run", "-n", "a b"))


def test_a_bare_python_is_looked_up_even_beside_a_folder_of_that_name(resolve, project):
    touch(project.root / "python/setup.py")
    assert resolve("targets.a = {python = 'python'}")[0].python == "python"


@pytest.mark.parametrize("text", ["export A=b\r\n", "\ufeffexport A=b\n"])
def test_an_enable_script_saved_on_windows_is_refused(resolve, project, text):
    (project.root / "enable").write_bytes(text.encode())
    with pytest.raises(HarnessError, match="Windows line ends or a byte order mark"):
        resolve("targets.a = {sdk = 'enable'}")


def test_an_enable_script_that_changes_folder_does_not_move_the_model(resolve, project):
    touch(project.root / "enable", "cd /")
    (target,) = resolve("targets.a = {sdk = 'enable'}")
    assert project.runner().call(target, "os:getcwd") == str(project.root)


def variables(project, target):
    return project.runner().call(target, "misbehaving:evaluate", {"expression": "dict(os.environ)"})


@pytest.mark.parametrize(
    "scripts, sdk, sourced",
    [
        (["enable", "poplar-1/enable.sh"], "", "enable"),
        (["popart-1/enable.sh", "poplar-1/enable.sh"], "", "poplar-1 popart-1"),
        (["mine.sh"], "/mine.sh", "mine.sh"),
    ],
)
def test_an_sdks_scripts_are_sourced_in_order(resolve, project, scripts, sdk, sourced):
    folder = "sdk $(touch ran); it's"
    for script in scripts:
        touch(project.root / folder / script, f'export SOURCED="$SOURCED {script.split("/")[0]}"')
    (target,) = resolve(f'targets.a = {{sdk = "{folder}{sdk}"}}')
    assert variables(project, target)["SOURCED"].strip() == sourced
    assert not (project.root / "ran").exists()


def test_the_sdk_that_the_shell_has_enabled_does_not_leak_into_another(
    resolve, project, monkeypatch
):
    old = project.root / "old"
    touch(old / "popart-1/enable.sh")
    touch(project.root / "new/enable", '[ -z "$POPLAR_SDK_ENABLED" ]')
    monkeypatch.setenv("POPLAR_SDK_ENABLED", f"{old}/poplar-1")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{old}/popart-1/lib:{old}/poplar-1/lib:{old}/mine")
    (target,) = resolve("targets.a = {sdk = 'new'}")
    assert variables(project, target)["LD_LIBRARY_PATH"] == f"{old}/mine"


def test_an_enable_script_that_fails_is_quoted(resolve, project):
    touch(project.root / "enable", "echo 'needs Ubuntu 20.04'; false")
    (target,) = resolve("targets.a = {sdk = 'enable'}")
    with pytest.raises(CaptureFailed, match=r"needs Ubuntu 20\.04\nthe enable script") as caught:
        variables(project, target)
    assert caught.value.kind == "machine"


def test_a_launcher_says_the_replicas_and_is_told_their_size():
    launcher = (
        "poprun",
        "--num-instances={instances}",
        "--num-replicas",
        "4",
        "{ipus_per_replica}",
    )
    target = Target("pod", "poplar", "hardware", "ipu2", launcher=launcher, instances=2)
    assert target.replicas == 4
    assert target.launching(8).launcher == (
        "poprun",
        "--num-instances=2",
        "--num-replicas",
        "4",
        "8",
    )
    assert Target("cpus", "torch", "cpu", "cpu", launcher=("torchrun",), instances=2).replicas == 1


def test_a_pod_is_found_by_any_folder_of_its_configuration(tmp_path, monkeypatch):
    for name in ("IPUOF_VIPU_API_HOST", "IPUOF_CONFIG_PATH", "POPTORCH_IPU_MODEL"):
        monkeypatch.delenv(name, raising=False)
    assert "/etc/ipuof.conf.d" in poplar_sdk._POD_FOLDERS
    monkeypatch.setattr(poplar_sdk, "_POD_FOLDERS", ("/absent", str(tmp_path)))
    (tmp_path / "partition.conf").touch()
    assert poplar_sdk.device() == "hardware"


def test_an_sdk_that_is_enabled_on_the_way_never_stands_in(resolve, project, monkeypatch):
    """Like Graphcore's, this script does nothing over another SDK, and still succeeds."""
    touch(project.root / "enable", '[ -n "$POPLAR_SDK_ENABLED" ] || export POPLAR_SDK_ENABLED=/own')
    touch(project.root / "profile", "export POPLAR_SDK_ENABLED=/other")
    monkeypatch.setenv("BASH_ENV", str(project.root / "profile"))
    (target,) = resolve("targets.a = {sdk = 'enable'}")
    assert variables(project, target)["POPLAR_SDK_ENABLED"] == "/own"
    (target,) = resolve("targets.b = {sdk = 'enable', env = {BASH_ENV = './profile'}}")
    with pytest.raises(CaptureFailed, match=r"another SDK is enabled already.*=/other"):
        variables(project, target)


def test_an_old_python_is_told_what_is_needed():
    source = Path(wire.__file__).with_name("main.py").read_text()
    assert "__future__" not in source  # Python 3.6 has no `annotations` there.
    code = compile(ast.parse(source, feature_version=(3, 6)), "main.py", "exec")
    with mock.patch("sys.version_info", (3, 6, 9)), pytest.raises(SystemExit, match=r"3\.6.*3\.8"):
        exec(code, {})
