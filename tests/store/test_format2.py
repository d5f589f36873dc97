"""Captures with settings, values and kernels must open in every later release.

Never edit or remake `format2/`. It holds an MLP in version 2 of PyTorch's IR, and in version 1 of
the object around PopART's.
"""

from pathlib import Path

import harness

STORED = Path(__file__).with_name("format2")
MLP = "mlp.training-optimizer=sgd"


def test_a_popart_capture_opens_whole():
    program = harness.load(STORED / "poplar-3.4-ipu2" / MLP)
    assert program.types()["SGD0VarUpdate"] == 6
    assert program.setting("learningRate") == 0.01
    assert program.setting("learningRate.isConst") is False
    assert not program.missing


def test_a_torch_capture_opens_whole():
    program = harness.load(STORED / "torch-2.13-cpu" / MLP)
    assert program.stashes().bytes == 4484
    assert program.settings == {"optimizer": "SGD", "optimizer.lr": 0.01}
    assert program.modules["body/0"] == "Linear"
    assert len(program.trained()) == 6
    assert len(program.levels["kernels"].ops) == 20  # 19 kernels and the output
    assert not program.missing


def test_what_the_first_format_lacks_is_not_compared():
    first = STORED.with_name("format1") / "baselines/poplar-3.4-ipu2" / MLP
    diff = harness.compare(first, STORED / "poplar-3.4-ipu2" / MLP)
    assert diff.equal and set(diff.to_json()["not_compared"]) == {"settings", "values"}
