"""A user's own tests, which compile in their own process, with the harness in the SDK's Python."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(not find_spec("poptorch"), reason="needs a Poplar SDK's Python")

TESTS = """
import os
import numpy as np, popart, poptorch, pytest, torch
import harness

WIDTH = int(os.environ.get("WIDTH", 5))

SCALE = float(os.environ.get("SCALE", 0.5))

class Scaled(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) * SCALE

def test_poptorch(baseline):
    options = poptorch.Options().useOfflineIpuTarget()
    options._Popart.set("compileEngine", False)
    model = poptorch.inferenceModel(Scaled(3, WIDTH), options)
    with pytest.raises(harness.HarnessError, match="compile"):
        harness.load(model)
    model.compile(torch.ones(2, 3))
    assert len(harness.load(model).select(family="matmul")) == 1
    baseline.check(model, case="own_poptorch")

def test_popart(baseline):
    builder = popart.Builder()
    x = builder.addInputTensor(popart.TensorInfo("FLOAT", [2, 3]))
    y = builder.aiOnnx.matmul([x, builder.addInitializedInputTensor(np.ones((3, WIDTH), "f"))])
    y = builder.aiOnnx.mul([y, builder.aiOnnx.constant(np.float32([SCALE]))])
    flow = popart.DataFlow(1, {y: popart.AnchorReturnType("All")})
    device = popart.DeviceManager().createOfflineIPUDevice({})
    session = popart.InferenceSession(builder.getModelProto(), flow, device)
    assert len(harness.load(session).select(family="matmul")) == 1
    baseline.check(session, case="own_popart")
"""


def test_baselines_are_made_kept_flagged_and_failed(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.ir-harness]\n")
    (tmp_path / "cases").mkdir()
    (tmp_path / "cases" / "test_own.py").write_text(TESTS)
    outside = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}

    def harness(*arguments, exits, **env):
        command = [sys.executable, "-m", "harness", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env={**outside, **env}, capture_output=True, text=True
        )
        assert done.returncode == exits, done.stdout + done.stderr
        return " ".join(done.stdout.split())

    harness("run", exits=0)
    harness("accept", "--reason", "First", exits=0)
    cases = sorted(path.name for path in tmp_path.glob("baselines/poplar-*/*"))
    assert cases == ["own_popart", "own_poptorch"]
    harness("run", "--strict", exits=0)
    flagged = harness("run", exits=0, POPLAR_ENGINE_OPTIONS="{}")
    assert "env POPLAR_ENGINE_OPTIONS was unset, is {}" in flagged
    assert "2 failed" in harness("run", exits=1, WIDTH="7")
    assert harness("run", exits=1, SCALE="0.25").count("0.5 -> 0.25") >= 2
