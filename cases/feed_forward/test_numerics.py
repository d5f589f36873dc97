"""The compiled feed-forward block against eager torch: forward, then five steps of training."""

import numpy as np
import pytest

from harness.numerics import DEFAULT_MARGIN, Rule, WeightMap

pytestmark = pytest.mark.full("torch")

ROWS, STEPS = 512, 5
#: The L1 loss has a kink: one output that rounds to the other side of 0 changes the gradient.
TRAINING_MARGIN = 7e-6
SGD = {"lr": 0.001}
MOMENTUM = {"momentum": 0.984375}
#: At this rate, five steps of the usual 0.1 would be lost in the margin.
DECAY = {"weight_decay": 2.0}
SETTINGS = {
    "infer": {},
    "sgd": SGD,
    "momentum": {**SGD, **MOMENTUM},
    "weight_decay": {**SGD, **DECAY},
    "both": {**SGD, **MOMENTUM, **DECAY},
}
TO_EAGER = WeightMap(
    Rule("FF/1/W", "expand.weight", transpose=True),
    Rule("FF/1/B", "expand.bias"),
    Rule("FF/2/W", "contract.weight", transpose=True),
    Rule("FF/2/B", "contract.bias"),
    Rule("FF/Gamma", "norm.weight"),
    Rule("FF/Beta", "norm.bias"),
)
# PopART compiles each optimiser into the program. torch.compile gives one program for all.
IPU, TORCH = pytest.mark.compilers("poplar"), pytest.mark.compilers("torch")


def run_compiled(capture, target, mode):
    """The execution, its inputs, and its one output a step."""
    on_ipu = target.compiler == "poplar"
    if on_ipu:
        options = DECAY if mode == "weight_decay" else {}
        block = capture("cases.feed_forward.model:block", mode=mode, **options)
    else:
        block = capture("cases.feed_forward.torch_model:block", hidden=64, **SETTINGS[mode])
    shape = 1 if mode == "infer" else STEPS, ROWS, block.case.parameters["hidden"]
    rows = list(np.random.RandomState(0).normal(0, 0.02, shape).astype(np.float32))
    run = block.run(steps=len(rows), inputs=[{"x": x} if on_ipu else [x] for x in rows])
    return run, rows, [output[0] if on_ipu else output for output in run.outputs]


def check(capture, target, numerics, mode, settings):
    run, rows, outputs = run_compiled(capture, target, mode)
    weights = TO_EAGER.convert(run.initial_weights)
    eager = target.call(
        "cases.feed_forward.reference:run", weights=weights, inputs=rows, **settings
    )
    margin = DEFAULT_MARGIN if mode == "infer" else TRAINING_MARGIN
    numerics.weights(eager["weights"], run.weights, TO_EAGER.reversed(), margin=margin)
    numerics.tensors(eager["outputs"], outputs, margin=margin)


@pytest.mark.parametrize(
    "mode",
    [
        "infer",
        pytest.param("sgd", marks=IPU),
        pytest.param("momentum", marks=IPU),
        pytest.param("weight_decay", marks=[IPU, pytest.mark.live]),
        pytest.param("both", marks=TORCH),
    ],
)
def test_compiled_equals_eager(capture, target, numerics, mode):
    check(capture, target, numerics, mode, SETTINGS[mode])


@pytest.mark.live
@pytest.mark.parametrize("ignored", ["momentum", "weight_decay"])
def test_an_optimizer_that_ignores_a_setting_is_caught(capture, target, numerics, ignored):
    mode = ignored if target.compiler == "poplar" else "both"
    with numerics.must_fail("expand.weight -> FF/1/W: squared relative error"):
        check(capture, target, numerics, mode, {**SETTINGS[mode], ignored: 0.0})
