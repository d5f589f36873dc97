"""Real `torch.compile` captures of small modules, read back as Programs."""

import json
import re

import pytest

import harness
from harness.dialects import DIALECTS
from harness.errors import HarnessError

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live_torch

from torch import nn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from harness.child.torch_private import inductor, nodes  # noqa: E402
from tests.child.torch_models import Calling, adapter  # noqa: E402


def capture(module, *inputs, train=False):
    return harness.load(adapter(module, *inputs, train=train).compile_structure())


class Layer(nn.Module):
    def __init__(self, breaks):
        super().__init__()
        self.breaks = breaks
        self.up, self.down = nn.Linear(4, 16, bias=False), nn.Linear(16, 4, bias=False)

    def forward(self, x):
        x = self.up(x).tanh()
        if self.breaks:
            torch._dynamo.graph_break()
        return self.down(x)


class Stack(nn.Module):
    def __init__(self, *, checkpoints=False, breaks=False):
        super().__init__()
        self.checkpoints = checkpoints
        self.layers = nn.ModuleList(Layer(breaks) for _ in range(3))

    def forward(self, x):
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.checkpoints else layer(x)
        return x.square().sum()


def matmuls(program, *, backward):
    return [op for op in program.ops if op.family == "matmul" and op.backward is backward]


LINEAR_SCOPES = [f"layers/{layer}/{name}" for layer in range(3) for name in ("up", "down")]


@pytest.fixture(scope="module")
def plain():
    return capture(Stack(), torch.ones(8, 4), train=True)


def test_ops_have_scopes_shapes_and_named_operands(plain):
    first = matmuls(plain, backward=False)[0]
    assert [op.scope for op in matmuls(plain, backward=False)] == LINEAR_SCOPES
    assert (first.outputs[0].shape, first.outputs[0].dtype) == ((8, 16), "float32")
    assert (first.inputs[0].name, first.inputs[0].role) == ("input/x", "input")
    weights = {tensor.name for tensor in plain.tensors if tensor.role == "weight"}
    assert weights == set(Stack().state_dict())
    assert plain.graph_breaks == 0


def test_saved_activations_join_the_passes_and_weights_are_not_among_them(plain):
    stashes = plain.stash_buffers
    assert [s.tensor.producer.base_type for s in stashes] == ["aten.tanh", "aten.mm"] * 3
    assert all(s.restores and not s.writes[0].backward for s in stashes)
    assert not any(op.recomputed for op in matmuls(plain, backward=True))


def test_checkpoints_trade_saved_bytes_for_recomputed_ops(plain):
    program = capture(Stack(checkpoints=True), torch.ones(8, 4), train=True)
    checkpoints = [t.producer.scope for t in program.tensors if t.role == "checkpoint"]
    assert checkpoints == [f"layers/{layer}/down" for layer in range(3)]
    again = {op.scope for op in matmuls(program, backward=True) if op.recomputed}
    assert again >= {f"layers/{layer}/up" for layer in range(3)}
    assert sum(s.bytes for s in program.stash_buffers) < sum(s.bytes for s in plain.stash_buffers)


def test_a_graph_that_serves_every_layer_appears_for_each_in_one_dataflow(plain):
    program = capture(Stack(breaks=True), torch.ones(8, 4), train=True)
    forward = matmuls(program, backward=False)
    assert program.graph_breaks >= 5
    assert [op.scope for op in forward] == LINEAR_SCOPES
    assert [op.inputs[0].producer.scope for op in forward[1:]] == [
        *("layers/0", "layers/0/down", "layers/1", "layers/1/down", "layers/2")
    ]
    assert sum(map(DIALECTS["fx"].flops, program.ops)) == sum(map(DIALECTS["fx"].flops, plain.ops))
    # Each layer's backward graph reads that layer's activations, not those of another run.
    for stash in program.stash_buffers:
        if stash.writes and stash.writes[0].base_type == "aten.tanh":
            layer = stash.writes[0].scope
            assert all(op.scope.startswith(layer) for op in stash.restores)


def test_a_break_after_the_last_op_is_counted():
    def last(x):
        y = x.sin()
        torch._dynamo.graph_break()
        return y

    assert capture(Calling(last), torch.ones(2)).graph_breaks >= 1


def broken(x):
    y = x.sin()
    torch._dynamo.graph_break()
    return y.cos()


def scaled(*factors):
    return lambda x: x.sum() * torch.tensor(factors)


@pytest.mark.parametrize(
    "before, after, told",
    [
        (lambda x: x.sin().cos(), broken, "graph break"),
        (lambda x: x.max(1)[0], lambda x: x.max(1)[1], "output"),
        (lambda x: (x.sin(), x.cos()), lambda x: (x.sin(), x.cos())[::-1], "output"),
        (lambda x: x.sin().cos(), lambda x: ((y := x.sin()).cos(), y), "output"),
        (scaled(1.0, 2.0), scaled(1.0, 2.5), "2.5"),
        (scaled(*range(20)), scaled(*range(19), 0), "19 -> 0"),
    ],
    ids=["break", "other result", "swapped", "one more", "constant", "long constant"],
)
def test_a_change_that_leaves_the_ops_alone_is_a_finding(before, after, told):
    first, second = (capture(Calling(each), torch.ones(2, 2)) for each in (before, after))
    (finding,) = harness.compare(first, second).major
    assert told in finding.summary


@pytest.mark.parametrize("function", [lambda x: x.sin().t(), lambda x: (x.sin(), x[0]), broken])
def test_the_output_op_reads_each_result(function):
    x = torch.ones(2, 3)
    (output,) = capture(Calling(function), x).select("output")
    shapes = [tuple(each.shape) for each in nodes.leaves(function(x))]
    assert [tensor.shape for tensor in output.inputs] == shapes


def test_the_text_holds_nothing_of_this_process():
    first, second = (
        adapter(Stack(checkpoints=True), torch.randn(8, 4), train=True).compile_structure()
        for _ in range(2)
    )
    assert first == second
    assert not re.search(r'0x[0-9a-f]{6}|"/|\d{9}', first)
    assert next(iter(json.loads(first))) == "ir_harness_torch"


def test_arguments_become_attributes_and_keep_their_operand_numbers():
    def odd(x, y):
        joined = torch.cat([x, y, x], 1)
        return (2.0 / joined).clamp_max(float("inf")).sum(0, keepdim=True).view(2, 3)

    ops = {op.base_type: op for op in capture(Calling(odd), torch.ones(2, 2), torch.ones(2, 2)).ops}
    assert [t.name for t in ops["aten.cat"].inputs] == ["input/0", "input/1", "input/0"]
    assert ops["aten.cat"].attributes == {"dim": 1}
    assert ops["aten.clamp_max"].attributes == {"max": "inf"}
    assert ops["aten.sum"].attributes == {"dim": (0,), "keepdim": True}
    assert ops["aten.view"].attributes == {}


def test_the_ops_of_both_branches_are_kept():
    def branching(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,)) + 1

    program = capture(Calling(branching), torch.ones(3))
    inside = [(op.base_type, op.inputs[0].name) for op in program.ops if op.region]
    assert inside == [("aten.sin", "input/0"), ("aten.cos", "input/0")]
    assert [(r.kind, r.owner.family) for r in program.regions] == [("branch", "control")] * 2


@pytest.mark.skipif(not hasattr(torch.compiler, "nested_compile_region"), reason="an older torch")
def test_a_nested_region_is_inlined_with_the_scopes_of_each_call(plain):
    class Outlined(Layer):
        @torch.compiler.nested_compile_region
        def forward(self, x):
            return self.down(self.up(x).tanh())

    module = Stack()
    module.layers = nn.ModuleList(Outlined(False) for _ in range(3))
    program = capture(module, torch.ones(8, 4, requires_grad=True), train=True)
    forward = matmuls(program, backward=False)
    assert [op.scope for op in forward] == LINEAR_SCOPES
    assert [op.inputs[0].producer for op in forward[2::2]] == forward[1:-1:2]
    assert all(op.calls for op in program.ops if op.family == "matmul")
    assert {op.scope for op in matmuls(program, backward=True)} == set(LINEAR_SCOPES)
    assert not any(op.type.startswith("higher_order") for op in program.ops)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(4, 8, 3, stride=2, padding=1)
        self.up = nn.ConvTranspose2d(8, 4, 2, stride=2)
        self.dense = nn.Linear(8, 5)

    def forward(self, x):
        y = self.dense(self.up(self.down(x))).flatten(0, 1)
        return (y @ y.transpose(1, 2)).square().sum()


def test_flops_agree_with_torchs_own_counter():
    module, x = Mixed(), torch.ones(2, 4, 8, 8)
    with FlopCounterMode(display=False) as counter:
        module(x).backward()
    assert (
        sum(map(DIALECTS["fx"].flops, capture(module, x, train=True).ops))
        == counter.get_total_flops()
    )


def test_capturing_changes_no_weight_buffer_gradient_input_or_random_state():
    class Stateful(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.dropout = nn.BatchNorm1d(4), nn.Dropout()

        def forward(self, x):
            return self.dropout(self.norm(x.mul_(2))).sum()

    module, x = Stateful(), torch.arange(8.0).view(2, 4)
    driver = adapter(module, x, train=True)
    weights, random = driver.weights(), torch.get_rng_state()
    driver.compile_structure()
    torch.testing.assert_close(driver.weights(), weights, rtol=0, atol=0)
    assert torch.equal(random, torch.get_rng_state())
    assert x.max() == 7
    assert all(weight.grad is None for weight in module.parameters())


def test_a_model_that_is_not_compiled_is_an_error_not_an_empty_graph():
    with pytest.raises(HarnessError, match="gave no graph"):
        capture(Calling(torch.compiler.disable(lambda x: x + 1)), torch.ones(2))


def test_a_loss_that_is_not_one_number_is_named():
    with pytest.raises(HarnessError, match=r"its loss, one number.*shape \[3, 2\]"):
        capture(nn.Linear(2, 2), torch.ones(3, 2), train=True)


def test_a_newer_torch_is_tried_and_named_when_the_capture_fails(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.99.0")
    assert capture(nn.Tanh(), torch.ones(2)).types() == {"aten.tanh.default": 1, "output": 1}
    # What a release that stopped calling the hook would do.
    monkeypatch.setattr(inductor.compile_fx, "compile_fx", lambda graph, *_, **__: graph.forward)
    with pytest.raises(HarnessError, match=r"torch 2.99.0 is newer than this adapter.*no graph"):
        capture(nn.Tanh(), torch.ones(2))
