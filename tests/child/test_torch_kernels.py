"""The kernel level of real captures."""

import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live_torch

from torch import nn  # noqa: E402
from torch._inductor import config  # noqa: E402

from tests.child.torch_models import adapter, kernels, ops, written  # noqa: E402


def norm():
    return nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64))


def test_a_kernel_names_its_ops_module_buffers_and_bytes():
    capture = written(norm(), torch.ones(8, 64))
    dense, *fused = kernels(capture)
    assert (dense["type"], dense["scope"]) == ("library.aten.addmm", "0")
    assert sorted(dense["inputs"].values()) == ["0.bias", "0.weight", "input/input"]
    assert dense["attributes"]["bytes"] == 4 * (64 + 64 * 64 + 2 * 8 * 64)
    assert {(each["scope"], each["attributes"]["vectorised"]) for each in fused} == {("1", True)}
    in_norm = {op["name"] for op in ops(capture) if op["scope"] == "1"}
    assert {name for each in fused for name in each["origins"]} == in_norm


def test_lost_fusion_and_lost_vectorising_show_with_the_same_graph():
    usual = written(norm(), torch.ones(8, 64))
    with config.patch({"max_fusion_size": 1, "cpp.simdlen": 1}):
        worse = written(norm(), torch.ones(8, 64))
    assert worse["graphs"] == usual["graphs"]
    assert worse["settings"] == {"inductor.cpp.simdlen": 1, "inductor.max_fusion_size": 1}
    moved = [sum(each["attributes"]["bytes"] for each in kernels(c)) for c in (usual, worse)]
    assert len(kernels(worse)) > len(kernels(usual))
    assert moved[1] > moved[0]
    assert not any(each["attributes"].get("vectorised") for each in kernels(worse))


def test_a_kernel_that_a_late_pass_made_names_the_ops_that_it_replaced():
    def twice(x, w, b):
        return (x @ w + b) @ w + b

    found = kernels(written(twice, torch.ones(8, 8), torch.ones(8, 8), torch.ones(8)))
    assert [each["origins"] for each in found] == [["mm", "add"], ["mm_1", "add_1"]]


def test_a_gather_moves_its_rows_and_not_the_whole_table():
    (gather,) = kernels(written(nn.Embedding(1000, 16), torch.arange(4)))
    assert gather["attributes"]["bytes"] == 4 * 8 + 2 * 4 * 16 * 4


def test_updates_and_concatenation_share_memory():
    def step(cache, x):
        cache.add_(1)
        return torch.cat([x @ x, x.sort()[0].sin()])

    found = {each["type"]: each for each in kernels(written(step, torch.ones(9), torch.ones(4, 4)))}
    assert "fallback.aten.sort" in found
    concat = found["memory.concat"]
    assert concat["outputs"]["0"]["shares"] == list(concat["inputs"].values())
    (update,) = kernels(written(lambda cache: cache.add_(1), torch.ones(9)))
    assert update["attributes"]["in_place"] == [0]
    assert update["outputs"]["0"]["shares"] == ["input/0"]


def test_the_backward_kernels_read_the_layout_that_the_forward_ones_chose():
    class Convolving(nn.Sequential):
        def forward(self, x):
            return super().forward(x).sum()

    module = Convolving(nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3))
    capture = written(module, torch.ones(2, 8, 8, 8), train=True)
    forward, backward = capture["levels"]["kernels"]["graphs"]
    made = {tensor["name"]: tensor for op in forward["ops"] for tensor in op["outputs"].values()}
    assert [288, 1, 48, 8] in [made[name].get("strides") for name in backward["saved"]]
    copies = [
        op for op in backward["ops"] if op["attributes"]["ops"] == ["aten.convolution_backward"]
    ]
    assert not [op for op in copies if set(op["inputs"].values()) <= set(backward["saved"])]


def test_a_copy_differs_from_its_operand_in_its_strides():
    image = torch.ones(2, 3, 4, 5).to(memory_format=torch.channels_last)
    capture = written(lambda x: x.contiguous(), image)
    assert capture["graphs"][0]["sources"][0]["strides"] == [60, 1, 15, 3]
    (clone,), (kernel,) = ops(capture), kernels(capture)
    assert "strides" not in clone["outputs"]["0"]
    assert (kernel["origins"], kernel["attributes"]["bytes"]) == ([clone["name"]], 2 * 120 * 4)


def test_the_kernels_of_both_branches_are_kept():
    def branching(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))

    (choice,) = (each for each in kernels(written(branching, torch.ones(8))) if "bodies" in each)
    inside = [(op["attributes"]["ops"], op["inputs"]) for b in choice["bodies"] for op in b["ops"]]
    assert sorted(inside) == [(["aten.cos"], {"0": "input/0"}), (["aten.sin"], {"0": "input/0"})]


def test_another_processor_or_none_of_the_toolchain_gives_the_same_bytes(monkeypatch):
    class Sensitive(nn.Module):
        """Inductor scatters differently on one thread, and vectorises 3 elements by width."""

        def forward(self, x, index):
            return x.scatter_add(0, index, x).softmax(1), (x[:, :3] + 1).sum(0), x[0, :3] + 1

    def text():
        index = torch.zeros(8, 64, dtype=torch.long)
        return adapter(Sensitive(), torch.ones(8, 64), index).compile_structure()

    here, threads = text(), torch.get_num_threads()
    assert '"vectorised": true' in here
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    machine = {"cpp.cxx": ("no-such-compiler",), "cpp.simdlen": 512, "compile_threads": 7}
    try:
        torch.set_num_threads(1 if threads > 1 else 4)
        with config.patch(machine):
            assert text() == here
    finally:
        torch.set_num_threads(threads)


def test_kernels_that_are_chosen_by_timing_are_left_out_with_the_reason():
    capture = written(norm(), torch.ones(8, 64), compile={"mode": "max-autotune"})
    assert capture["levels"] == {}
    assert "by timing them" in capture["missing"]["kernels"]
    assert capture["settings"] == {"compile.mode": "max-autotune"}
