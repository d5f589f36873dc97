"""Inductor-compiled steps, against eager torch."""

import os

import numpy as np
import pytest

import harness
from harness.child.adapter import Device, Unsupported
from harness.child.requests import Requests
from harness.errors import HarnessError

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live_torch

from harness.child import torch_origin  # noqa: E402
from harness.child.torch_adapter import TorchAdapter  # noqa: E402


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = torch.nn.Linear(4, 2, bias=False)

    def forward(self, x):
        y = self.dense(x)
        return {"prediction": y, "loss": y.square().sum()}


def inputs(step):
    return [np.random.RandomState(step).standard_normal((6, 4)).astype(np.float32)]


def adapter(seed=0, scheduled=True):
    torch.manual_seed(seed)
    module = Regression()
    optimizer = torch.optim.AdamW(module.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5) if scheduled else None
    model = harness.TorchModel(module, inputs, optimizer, scheduler)
    return TorchAdapter(model, Device("cpu", "cpu"))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    try:
        torch_origin.require_toolchain()
    except Unsupported as reason:
        pytest.skip(str(reason))
    before = dict(os.environ)
    yield str(tmp_path_factory.mktemp("inductor"))
    os.environ.clear()
    os.environ.update(before)


def test_steps_match_eager_torch_and_a_second_compile_comes_from_the_cache(cache, tmp_path):
    compiled, eager = adapter(), adapter().model
    assert compiled.compile_executable(os.path.join(cache, "shared")) is False
    for step in range(3):
        eager.optimizer.zero_grad()
        expected = eager.module(torch.from_numpy(*inputs(step)))
        expected["loss"].backward()
        eager.optimizer.step()
        eager.scheduler.step()
        torch.testing.assert_close(compiled.step(inputs(step)), expected)
    torch.testing.assert_close(compiled.weights(), dict(eager.module.state_dict()))
    assert compiled.samples_per_step() == 6

    # Another seed, so that only the state can bring it to the same weights.
    compiled.save_state(str(tmp_path / "state"))
    compiled.step(inputs(3))
    resumed = adapter(seed=1)
    resumed.load_state(str(tmp_path / "state"))
    assert resumed.compile_executable(os.path.join(cache, "shared")) is True
    resumed.step(inputs(3))
    torch.testing.assert_close(resumed.weights(), compiled.weights(), rtol=0, atol=0)
    assert resumed.model.scheduler.get_last_lr() == [0.1 / 16]

    # The caches are warm now, which must not hide the graphs.
    program = harness.load(adapter().compile_structure())
    assert {op.backward for op in program.ops} == {False, True}


def test_without_a_cpp_compiler_running_is_skipped_with_the_cure(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(Unsupported, match=r"needs a C\+\+ compiler.*no-such-compiler.*CXX"):
        adapter().compile_executable(None)


def test_weights_load_from_numpy():
    driver = adapter()
    driver.load_weights({"dense.weight": np.full((2, 4), 3.0)})
    assert torch.equal(driver.weights()["dense.weight"], torch.full((2, 4), 3.0))


@pytest.mark.parametrize(
    "weights, message",
    [
        ({}, "dense.weight is missing"),
        ({"dense.weight": np.ones((2, 4)), "other": np.ones(1)}, "the model has no other"),
        ({"dense.weight": np.ones(4)}, r"dense.weight is \[4\], where the model has \[2, 4\]"),
    ],
)
def test_weights_that_do_not_fit_are_refused_and_none_is_loaded(weights, message):
    driver = adapter()
    with pytest.raises(HarnessError, match=message):
        driver.load_weights(weights)
    torch.testing.assert_close(driver.weights(), adapter().weights())


def test_a_state_without_the_models_scheduler_is_refused(tmp_path):
    adapter(scheduled=False).save_state(str(tmp_path / "state"))
    with pytest.raises(HarnessError, match="only the model has its scheduler"):
        adapter().load_state(str(tmp_path / "state"))


@pytest.mark.parametrize(
    "state, message",
    [
        ({"format": 99, "compiler": "torch"}, "format 99"),
        ({"format": 1, "compiler": "torch", "weights": Device("cpu", "cpu")}, "objects other than"),
        ([1, 2], "not saved by ir-harness"),
    ],
)
def test_a_foreign_state_is_refused(tmp_path, state, message):
    torch.save(state, tmp_path / "state")
    with pytest.raises(HarnessError, match=message):
        adapter().load_state(str(tmp_path / "state"))


def test_buffers_are_told_from_parameters():
    requests = Requests()
    requests.adapter = TorchAdapter(
        harness.TorchModel(torch.nn.BatchNorm1d(2), [torch.ones(2, 2)]), Device("cpu", "cpu")
    )
    assert requests.weights().keys() - requests.buffers() == {"weight", "bias"}


def test_compiling_takes_no_step_of_a_model_that_keeps_state(cache):
    class Remembering(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("buffer", torch.eye(8) * 2)
            self.attribute, self.started = torch.eye(8) * 3, False

        def forward(self, x):
            self.buffer = self.buffer @ x
            self.attribute = self.attribute @ x
            self.started = True
            return self.buffer

    module, x = Remembering(), torch.eye(8) * 5
    driver = TorchAdapter(harness.TorchModel(module, [x]), Device("cpu", "cpu"))
    driver.compile_executable(os.path.join(cache, "shared"))
    assert (module.buffer[0, 0], module.attribute[0, 0], module.started) == (2, 3, False)
    assert driver.step([x])[0, 0] == 10
    assert driver.recompiles() == []


def test_recompiles_are_counted_in_steps_and_in_timed_steps(cache):
    class Counting(torch.nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x @ x

    requests = Requests()
    model = harness.TorchModel(Counting(), [torch.ones(8, 8)])
    requests.adapter = TorchAdapter(model, Device("cpu", "cpu"))
    requests.compile(os.path.join(cache, "shared"))
    assert requests.recompiles() == []
    requests.run(steps=2)
    assert sum(event["count"] for event in requests.recompiles()) == 1
    timed = requests.time(warm_up=1, steps=1)["recompiles"]
    assert sum(event["count"] for event in timed) == 3
    assert "calls" in timed[0]["reason"]
