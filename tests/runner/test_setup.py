"""Which torch `scripts/setup` asks pip for, from a local folder of empty wheels."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has two builds")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True, with_pip=True)
    shutil.copy(ROOT / "pyproject.toml", folder / ".installed-base")
    return folder


def write_wheel(folder, version):
    info = f"torch-{version}.dist-info"
    with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("torch.py", "")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.mark.parametrize(
    "offered, choice, installed",
    [
        (["2.13.0+cpu", "2.13.0"], "yes", "2.13.0+cpu"),
        (["2.13.0", "2.14.0"], "yes", "2.13.0"),
        (["2.3.1", "2.4.1"], "yes", "2.4.1"),
        (["2.13.0"], "cpu", ""),
    ],
)
def test_the_ordinary_build_is_the_fallback(environment, tmp_path, offered, choice, installed):
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "torch.py").unlink(missing_ok=True)
    for info in packages.glob("torch-*"):
        shutil.rmtree(info)
    for version in offered:
        write_wheel(tmp_path, version)
    variables = {"PATH": os.environ["PATH"], "VENV": str(environment), "TORCH": choice}
    variables.update(PIP_CONFIG_FILE=os.devnull, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(tmp_path))
    done = subprocess.run([ROOT / "scripts/setup"], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "".join(info.stem[len("torch-") :] for info in packages.glob("torch-*")) == installed
    warned = "GB to download" in done.stderr and "TORCH=no" in done.stderr
    assert warned == (choice == "yes" and "+cpu" not in installed)
