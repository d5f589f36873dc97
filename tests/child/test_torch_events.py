"""Graph breaks, eager modules, recompiles, settings and values in real captures."""

import inspect
import json

import numpy as np
import pytest

import harness
from harness.child.requests import Requests

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live_torch

from torch import nn  # noqa: E402
from torch._inductor import config  # noqa: E402
from torch.optim import lr_scheduler  # noqa: E402

from harness.child.torch_events import portable  # noqa: E402
from harness.child.torch_settings import settings_of  # noqa: E402
from tests.child.torch_models import Calling, checked, driving, events, sources, written  # noqa: E402


class Branching(nn.Module):
    def forward(self, x):
        x = x.sin()
        if x.max() > 2:
            x = x + 1
        return x.cos()


class Printing(nn.Module):
    def forward(self, x):
        x = x.sin()
        print("here")
        return x.cos()


class Around(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x.exp()) * 2


@pytest.mark.parametrize(
    "kind, reason", [(Branching, "branching|control flow"), (Printing, "print")]
)
def test_a_break_is_told_once_with_its_reason_module_file_and_line(kind, reason):
    capture = written(Around(Around(kind())), torch.ones(4))
    (event,) = events(capture, "graph_break")
    line = inspect.getsourcelines(kind.forward)[1] + 2
    assert (event["scope"], event["line"]) == ("inner/inner", line)
    assert event["file"] == "tests/child/test_torch_events.py"
    assert any(word in event["reason"] for word in reason.split("|"))
    assert not events(capture, "eager")


def test_a_module_outside_the_graphs_is_named_with_its_ops():
    inner = nn.Sequential(nn.Linear(4, 4), nn.SiLU())
    inner.forward = torch.compiler.disable(inner.forward)
    (event,) = events(written(Around(inner), torch.ones(2, 4)), "eager")
    assert (event["scope"], event["whole"]) == ("inner", True)
    assert event["ops"] == {"aten.addmm": 1, "aten.silu": 1}


def test_a_whole_model_that_updates_its_state_has_no_event():
    module = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), Calling(lambda x: (x.t(), x.sum())))
    capture = written(module, torch.ones(2, 4), train=True)
    assert (capture["events"], capture["missing"]) == ([], {})


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x.sin()


def test_a_recompile_on_each_step_is_counted_with_its_guard():
    (event,) = events(written(Counting(), torch.ones(4)), "recompile")
    assert (event["reason"], event["count"], event["step"]) == ("self.calls == 0", 3, 1)


@pytest.mark.parametrize(
    "arguments, count", [({"dynamic": True}, 0), ({}, 1), ({"dynamic": False}, 3)]
)
def test_changing_lengths_recompile_as_under_plain_torch(arguments, count):
    model = harness.TorchModel(nn.Tanh(), lambda step: [torch.ones(4 + step)], compile=arguments)
    capture = checked(driving(model).compile_structure())
    assert sum(event["count"] for event in events(capture, "recompile")) == count


def test_a_model_with_one_batch_or_one_step_in_it_is_still_captured():
    batches = [[torch.ones(2)]]
    capture = checked(
        driving(harness.TorchModel(nn.Tanh(), batches.__getitem__)).compile_structure()
    )
    assert capture["missing"] == {}

    def advance(table, position):
        return table[position.add_(1)]

    capture = written(advance, torch.ones(2), torch.tensor([0]))
    assert list(capture["missing"]) == ["recompiles"]
    assert "IndexError" in capture["missing"]["recompiles"]


@pytest.mark.skipif(torch.__version__ < "2.6", reason="an older torch caches such a graph")
def test_a_pass_that_defeats_the_cache_is_an_event_and_a_setting():
    def my_pass(graph):
        pass

    with config.patch(post_grad_custom_post_pass=my_pass):
        capture = written(nn.Tanh(), torch.ones(2))
    assert "custom pass" in events(capture, "cache_bypass")[0]["reason"]
    assert capture["settings"] == {"inductor.post_grad_custom_post_pass": "my_pass"}


def test_settings_come_from_arguments_configuration_and_the_environment(monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_FORCE_LAYOUT_OPT", "1")
    arguments = {"fullgraph": True, "mode": None, "options": {"pattern-matcher": False}}
    with torch._dynamo.config.patch(capture_scalar_outputs=True, verbose=True):
        capture = written(nn.Tanh(), torch.ones(2), compile=arguments, autocast=torch.bfloat16)
    assert capture["settings"] == {
        "autocast": "bfloat16",
        "compile.fullgraph": True,
        "dynamo.capture_scalar_outputs": True,
        "env.TORCHINDUCTOR_FORCE_LAYOUT_OPT": "1",
        "inductor.pattern_matcher": False,
    }


def test_the_optimiser_and_the_scheduler_are_settings():
    module = nn.Sequential(nn.Linear(2, 1))
    groups = [{"params": module[0].weight}, {"params": module[0].bias, "momentum": 0.0}]
    optimizer = torch.optim.SGD(groups, lr=0.5, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 7)
    model = harness.TorchModel(module, [torch.ones(2)], optimizer, scheduler)
    assert checked(driving(model).compile_structure())["settings"] == {
        "optimizer": "SGD",
        "optimizer.lr": 0.5,
        "optimizer.momentum": 0.9,
        "optimizer.1.lr": 0.5,
        "optimizer.1.weights": 1,
        "scheduler": "StepLR",
        "scheduler.step_size": 7,
    }


def warming_up(optimizer, steps):
    return lr_scheduler.LambdaLR(optimizer, lambda step: min(1, step / steps))


def in_two_parts(optimizer, steps):
    parts = [lr_scheduler.LinearLR(optimizer), lr_scheduler.StepLR(optimizer, steps)]
    return lr_scheduler.SequentialLR(optimizer, parts, [5])


def one_cycle(optimizer, steps):
    return lr_scheduler.OneCycleLR(optimizer, optimizer.defaults["lr"], 500, pct_start=steps / 500)


@pytest.mark.parametrize("schedule", [warming_up, in_two_parts, one_cycle])
def test_a_schedule_that_hides_its_arguments_is_known_by_its_rates(schedule):
    def settings(lr, steps):
        module = nn.Linear(2, 1)
        optimizer = torch.optim.SGD(module.parameters(), lr=lr)
        scheduler = schedule(optimizer, steps)
        rates = scheduler.get_last_lr()
        found = settings_of(harness.TorchModel(module, [], optimizer, scheduler))
        assert ([optimizer.param_groups[0]["lr"]], scheduler.last_epoch) == (rates, 0)
        return found.items()

    first = settings(0.5, 20)
    assert [name for name, _ in settings(0.25, 20) - first] == ["optimizer.lr"]
    assert any(name.startswith("scheduler.factor_at_") for name, _ in settings(0.5, 30) - first)


def test_a_reason_holds_nothing_of_the_process():
    reason = "___check_obj_id(f, 140123456789012) <function f at 0x7f12> /a/b-c/m.py:3\n s77 == u0"
    assert portable(reason) == "___check_obj_id(f) <function f> m.py:3 sN == uN"


class Holding(nn.Module):
    def __init__(self, theta):
        super().__init__()
        np.random.seed(np.random.randint(100))  # Seeding again draws nothing.
        self.register_buffer("literal", torch.tensor([1.0, 2.0, 3.0, theta]))
        self.norm = nn.BatchNorm1d(4).eval()
        self.register_buffer("frequencies", theta ** -torch.arange(4.0))
        self.register_buffer("table", (torch.arange(100.0) / theta).cos())
        self.register_buffer("features", torch.randn(4) * 2)
        self.register_buffer("from_numpy", torch.from_numpy(np.random.rand(4)))
        self.register_buffer("steps", torch.zeros(()))
        self.attribute = torch.full_like(self.features, 3.0)

    def forward(self, x):
        self.steps += 1
        x = self.norm(x) * self.frequencies * self.features * self.from_numpy * self.attribute
        return x * self.literal + self.table.sum()


def holding(theta):
    return harness.TorchModel(Holding(theta), [torch.randn(2, 4)])


def built(theta, seed):
    requests = Requests()
    requests.build(
        f"{__name__}:holding", {"theta": theta}, {"kind": "cpu", "architecture": ""}, seed
    )
    return requests.structure()["ir"]


def test_only_what_no_seed_or_training_decides_has_a_value():
    first = built(10.0, seed=0)
    assert built(10.0, seed=1) == first
    before, after = (
        {name: each["value"] for name, each in sources(json.loads(text)).items() if "value" in each}
        for text in (first, built(20.0, seed=0))
    )
    assert before.pop("literal") == {"elements": [1.0, 2.0, 3.0, 10.0]}
    assert before.pop("frequencies") == {"elements": [1.0, 0.1, 0.01, 0.001]}
    assert before.pop("table")["summary"]["mean"] != after["table"]["summary"]["mean"]
    assert list(before.values()) == [{"elements": [3.0] * 4}]


def unseeded():
    return str([np.random.default_rng().random() for _ in range(2)])


def test_a_generator_that_the_model_leaves_unseeded_is_seeded():
    def drawn(seed):
        requests = Requests()
        requests.build(f"{__name__}:unseeded", {}, {}, seed)
        return json.loads(requests.structure()["ir"])

    assert drawn(0) == drawn(0) != drawn(1)
    assert len(set(drawn(0))) == 2
    assert unseeded() != unseeded()
