"""Models as their owners write them: keywords, caches, structured outputs, their own compiling."""

from dataclasses import dataclass
from itertools import islice

import pytest

import harness
from harness.child import wire
from harness.child.adapter import ModelError
from harness.child.watching import Stage
from harness.errors import HarnessError

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live_torch

from torch import nn  # noqa: E402

from harness.child.torch_compiled import capture_in_process  # noqa: E402
from tests.child.torch_models import (  # noqa: E402
    adapter,
    checked,
    driving,
    events,
    kernels,
    ops,
    sources,
    written,
)


class Cache:
    def __init__(self):
        self.keys, self.length = [torch.zeros(2, 4)], torch.zeros(())


@dataclass
class Outputs:
    loss: object
    penalty: object
    cache: object


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(4, 4)

    def forward(self, x, *, cache, double=False):
        y = self.dense(x) * (2 if double else 1)
        cache.keys[0] = torch.cat([cache.keys[0], y.detach()])
        cache.length += 1
        return Outputs(y.square().mean(), y.abs().mean(), cache)


def decoding(**fields):
    module = Decoder()
    inputs = {"x": torch.ones(3, 4), "cache": Cache(), "double": True}
    return harness.TorchModel(module, inputs, torch.optim.SGD(module.parameters(), 0.1), **fields)


def test_keywords_and_a_cache_are_named_and_left_as_they_were():
    model = decoding()
    capture = checked(driving(model).compile_structure())
    inputs = {name for name, each in sources(capture).items() if each.get("role") == "input"}
    assert inputs == {"input/x", "input/cache/keys/0", "input/cache/length"}
    cache = model.inputs["cache"]
    assert (len(cache.keys[0]), cache.length) == (2, 0)
    assert "size mismatch" in events(capture, "recompile")[0]["reason"]


@pytest.mark.parametrize("loss, name", [(None, "loss"), ("penalty", "penalty"), (1, "penalty")])
def test_the_chosen_loss_trains_and_the_outputs_can_be_sent(loss, name):
    model = decoding(loss=loss)
    weight = model.module.dense.weight
    chosen = getattr(model.module(torch.ones(3, 4), cache=Cache(), double=True), name)
    expected = weight - 0.1 * torch.autograd.grad(chosen, weight)[0]
    driver = driving(model)
    driver.watcher().rewind(Stage.MODEL)
    outputs = wire.unpack(wire.pack(driver.step(model.inputs_at(0))))
    torch.testing.assert_close(weight, expected)
    assert list(outputs) == ["loss", "penalty", "cache"]
    assert outputs["cache"]["keys/0"].shape == (5, 4)


def test_each_timed_step_starts_from_the_same_cache():
    driver = driving(decoding())
    driver.watcher().rewind(Stage.MODEL)
    caches = [driver.step(inputs)["cache"] for inputs in islice(driver.timed_inputs(), 3)]
    assert [(len(each["keys/0"]), each["length"]) for each in caches] == [(5, 1)] * 3


@pytest.mark.skipif(torch.__version__ < "2.5", reason="its gradients have no module or source")
def test_what_is_trained_tied_and_called_is_known():
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.frozen, self.forgotten, self.last = (
                nn.Linear(4, 4, False) for _ in "1234"
            )
            self.last.weight = self.first.weight
            self.frozen.requires_grad_(False)

        def forward(self, x):
            x = nn.functional.gelu(self.frozen(self.first(x)), approximate="tanh")
            x = nn.functional.layer_norm(self.forgotten(x), [4], None, None, 1e-3)
            return nn.functional.gelu(self.last(x), approximate="none").sum()

    module = Tied()
    optimizer = torch.optim.SGD(module.first.parameters(), lr=0.1)
    capture = checked(
        driving(harness.TorchModel(module, [torch.ones(2, 4)], optimizer)).compile_structure()
    )
    found = sources(capture)
    assert [name for name, each in found.items() if each.get("trained")] == ["first.weight"]
    assert found["first.weight"]["also"] == ["last.weight"]
    assert capture["modules"]["frozen"] == "Linear"
    forward, backward = capture["graphs"]
    scopes = {op["outputs"]["0"]["name"]: op.get("scope") for op in backward["ops"]}
    assert set(backward["gradients"]) == {"first.weight", "forgotten.weight"}
    assert scopes[backward["gradients"]["forgotten.weight"]] == "forgotten"
    for graph in (forward, backward):
        called = {op.get("source") for op in graph["ops"]}
        assert called >= {"gelu", "gelu(approximate='tanh')", "layer_norm(eps=0.001)"}


def test_autocast_reaches_the_graph():
    capture = written(nn.Linear(4, 4), torch.ones(2, 4), autocast=torch.bfloat16)
    assert ops(capture)[-1]["outputs"]["0"]["dtype"] == "bfloat16"


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"options": {"mode": "max-autotune"}}, "options is for PopTorch.*compile="),
        ({"compile": {"fulgraph": True}}, "refuses compile=.*fulgraph"),
        ({"compile": {"options": {"no_such": 1}}}, "refuses compile=.*no_such$"),
        ({"compile": {"backend": "eager"}}, "backend 'eager'"),
        ({"compile": False}, "gave no graph"),
    ],
)
def test_what_would_be_ignored_is_refused_by_name(fields, message):
    with pytest.raises(HarnessError, match=message):
        written(nn.Tanh(), torch.ones(2), **fields)


def test_inputs_that_do_not_fit_are_the_models_fault_and_a_forbidden_break_is_not():
    with pytest.raises(ModelError, match=r"without torch.compile too.*cannot be multiplied"):
        written(nn.Linear(4, 4), torch.ones(4, 2))
    with pytest.raises(torch._dynamo.exc.Unsupported):
        written(lambda x: print(x.sin()), torch.ones(2), compile={"fullgraph": True})


def shifted(x):
    return (x.flatten()[1:] + torch.arange(x.numel() - 1)).sin()


def test_a_dynamic_graph_has_the_static_ops_and_sizes_and_also_symbols():
    static, x = written(shifted, torch.ones(3, 5)), torch.ones(3, 5)
    torch._dynamo.mark_dynamic(x, 1)
    dynamic = written(shifted, x)

    def told(ops):
        return [(op["type"], op.get("attributes"), op["outputs"]["0"]["shape"]) for op in ops]

    assert told(ops(dynamic)) == told(ops(static))
    assert told(kernels(dynamic)) == told(kernels(static))
    assert sources(dynamic)["input/0"]["symbols"] == [None, "0.size(1)"]
    assert kernels(dynamic)[-1]["outputs"]["0"]["symbols"] == ["3*0.size(1) - 1"]


def test_a_symbol_keeps_its_name_after_a_break():
    class Broken(nn.Module):
        def forward(self, tokens):
            y = tokens.flatten().sin()
            torch._dynamo.graph_break()
            return y.cos()

    capture = written(Broken(), torch.ones(3, 5), compile={"dynamic": True})
    assert ops(capture)[-1]["outputs"]["0"]["symbols"] == ["tokens.size(0)*tokens.size(1)"]


@pytest.mark.parametrize("wrapped", [True, False])
def test_layers_that_the_test_compiled_keep_their_names(wrapped):
    model = nn.Sequential(nn.Linear(4, 4), *(Layer() for _ in range(2)))
    for index in (1, 2):
        if wrapped:
            model[index] = torch.compile(model[index], options={"max_fusion_size": 2})
        else:
            model[index].compile(options={"max_fusion_size": 2})
    text, origin = capture_in_process(model, [torch.ones(2, 4)])
    capture, program = checked(text), harness.load(text)
    assert program.select(family="matmul", during="forward").values("scope") == ["1/up", "2/up"]
    assert len(program.select(family="matmul", during="backward")) == 4
    assert [event["scope"] for event in events(capture, "eager")] == ["0"]
    assert (capture["graph_breaks"], capture["settings"]) == (0, {"inductor.max_fusion_size": 2})
    assert (origin["compiler"], origin["architecture"]) == ("torch", "cpu")
    assert all(weight.grad is None for weight in model.parameters())


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(4, 4)

    def forward(self, x):
        return self.up(x).relu()


def test_a_compiled_function_is_called_as_the_test_would_call_it():
    layer = Layer()

    @torch.compile
    def score(tokens, scale):
        return layer(tokens) * scale

    with torch.no_grad():
        capture = checked(capture_in_process(score, {"tokens": torch.ones(2, 4), "scale": 2})[0])
    assert set(sources(capture)) == {"layer.up.weight", "layer.up.bias", "input/tokens"}
    assert [graph["backward"] for graph in capture["graphs"]] == [False]
    with pytest.raises(HarnessError, match="inputs="):
        capture_in_process(score, None)


def test_a_module_that_is_compiled_already_keeps_its_own_arguments():
    compiled = torch.compile(Layer(), dynamic=True)
    (x,) = (
        s for s in sources(written(compiled, torch.ones(2, 4))).values() if s["role"] == "input"
    )
    assert x["symbols"][0]
    with pytest.raises(HarnessError, match="compiled already"):
        adapter(compiled, torch.ones(2, 4), compile={"dynamic": False}).compile_structure()
