"""What a user reads when a comparison fails, through `harness run`."""

import pytest

from harness.child.watching import Stage
from tests.numerics.test_fixture import Project, numerical

pytest.importorskip("torch")
pytestmark = pytest.mark.live_torch

TESTS = """
MODEL = "cases.test_gain:model"
import torch._inductor.config
from torch import nn

import harness

class Gain(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, x):
        return x * (self.gain if torch.compiler.is_compiling() else 2.0)

def model(gain):
    options = {"fallback_by_default": True, "use_joint_graph_passes": False}
    options = {key: x for key, x in options.items() if hasattr(torch._inductor.config, key)}
    net = nn.Sequential(nn.Tanh(), Gain(gain), nn.Tanh())
    return harness.TorchModel(net, [torch.linspace(-1, 1, 9)], compile={"options": options})

def test_eager(capture, numerics):
    with numerics.must_fail(r"1 \\(Gain\\) is where the difference begins"):
        numerics.eager(capture(MODEL, gain=2.002))

def test_outputs(capture, numerics):
    sound, faulty = (capture(MODEL, gain=gain).run() for gain in (2.0, 2.002))
    numerics.tensors(sound.outputs[0], faulty.outputs[0])
"""


def test_a_failure_names_its_module_line_stage_and_finding(tmp_path):
    project = Project(tmp_path)
    project.write("cases/test_gain.py", TESTS)
    results = project.run("--target", "torch", exits=1)
    assert results["eager"].outcome == "passed"
    (check,) = numerical(results["outputs"])
    found = check.details.divergence
    assert check.summary.startswith("1 (Gain) is where the difference begins, in the forward pass")
    assert check.explanation.startswith("at cases/test_gain.py:14: return x * (self.gain")
    assert found.stage == Stage.TRACING and "2.002" in found.finding_summary
    assert f"finding {found.finding} lies there" in check.explanation
