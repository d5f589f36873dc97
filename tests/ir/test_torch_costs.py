"""FLOPs, against `torch.utils.flop_counter`. CUDA's ops run on the meta device, for shapes."""

import json

import pytest

import harness
from harness.ir.stats import statistics

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live_torch

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

aten, functional = torch.ops.aten, torch.nn.functional


class Calls(TorchDispatchMode):
    """Writes each op that runs as a capture would."""

    def __init__(self):
        super().__init__()
        self.sources, self.ops = [], []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        name, results = str(len(self.ops)), result if isinstance(result, tuple) else [result]
        inputs, outputs = tensors(f"{name}/in", args), tensors(f"{name}/out", results)
        self.sources += inputs.values()
        named = zip((each.name for each in function._schema.arguments), args)
        self.ops.append(
            {
                "type": str(function),
                "name": name,
                "inputs": {at: tensor["name"] for at, tensor in inputs.items()},
                "outputs": outputs,
                "attributes": {k: v for k, v in named if k in ("transposed", "output_mask")},
            }
        )
        return result

    def stats(self):
        graph = {"name": "", "backward": False, "saved": [], "sources": self.sources}
        capture = {"ir_harness_torch": 2, "graph_breaks": 0, "graphs": [{**graph, "ops": self.ops}]}
        return statistics(harness.load(json.dumps(capture)))


def tensors(stem, values):
    found = ((at, each) for at, each in enumerate(values) if isinstance(each, torch.Tensor))
    return {at: {"name": f"{stem}{at}", "shape": list(each.shape)} for at, each in found}


def step(function, shapes, device):
    operands = [torch.ones(shape, device=device, requires_grad=True) for shape in shapes]
    result = function(*operands)
    (result[0] if isinstance(result, tuple) else result).sum().backward()


def ours(function, shapes, device="meta"):
    with Calls() as calls:
        step(function, shapes, device)
    return calls.stats()


def torchs(function, shapes):
    with FlopCounterMode(display=False) as counter:
        step(function, shapes, "meta")
    return counter.get_total_flops()


QKV = [(2, 4, 8, 16), (2, 4, 24, 16), (2, 4, 24, 16)]
STEPS = {
    "mm": (torch.mm, [(3, 5), (5, 7)]),
    "addmm": (torch.addmm, [(7,), (3, 5), (5, 7)]),
    "baddbmm": (torch.baddbmm, [(2, 3, 7), (2, 3, 5), (2, 5, 7)]),
    "strided": (lambda x, w: functional.conv2d(x, w, stride=2), [(2, 3, 9, 9), (5, 3, 3, 3)]),
    "transposed": (functional.conv_transpose1d, [(2, 3, 9), (3, 5, 4)]),
    "flash": (aten._scaled_dot_product_flash_attention, QKV),
    "efficient": (lambda *qkv: aten._scaled_dot_product_efficient_attention(*qkv, None, True), QKV),
    "cudnn": (lambda *qkv: aten._scaled_dot_product_cudnn_attention(*qkv, None, True), QKV),
}


@pytest.mark.parametrize("name", STEPS)
def test_forward_and_backward(name):
    stats = ours(*STEPS[name])
    assert stats.totals["flops"] == torchs(*STEPS[name]) > 0
    assert not stats.unknown_costs


def test_fused_attention_costs_the_same_on_a_cpu():
    stats = ours(functional.scaled_dot_product_attention, QKV, "cpu")
    assert "aten._scaled_dot_product_flash_attention_for_cpu.default" in stats.types
    assert stats.totals["flops"] == torchs(*STEPS["flash"])


def test_heavy_work_with_no_formula_is_listed():
    stats = ours(lambda x: torch.fft.rfft(x).abs(), [(8,)], "cpu")
    assert stats.unknown_costs["aten._fft_r2c.default"] == 1
    assert all("fft" in name for name in stats.unknown_costs)
