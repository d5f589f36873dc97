"""Expected figures are worked out from the models' definitions, not from the IR."""

import json
import subprocess
import sys

import pytest

from harness.dialects import load
from harness.ir.liveness import live_bytes, peak
from harness.ir.stats import PEAK, statistics
from harness.report.stats_text import stats_text
from tests.ir.test_reading import op
from tests.query.programs import LLAMA, captured, edited_capture
from tests.recordings import BASELINES, CASES, recording

FP32, FP16 = 4, 2


def totals(name):
    return statistics(recording("3.4", name)).totals


def folder(name):
    return BASELINES.open_set("poplar-3.4-ipu2").case_folder(CASES[name])


def test_matmul_flops():
    assert totals("feed_forward-infer")["flops"] == 2 * (2 * 512 * 768 * 3072)


def test_convolution_flops_count_forward_and_both_gradients():
    stem = 2 * 2 * 32 * 32 * 16 * 3 * 9
    block = 2 * 2 * 16 * 16 * 16 * 16 * 9
    classifier = 2 * 2 * 16 * 10
    assert totals("resnet-group_norm")["flops"] == 2 * stem + 3 * 6 * block + 3 * classifier


def test_a_loops_work_counts_once_a_trip():
    assert totals("control_flow")["flops"] == 5 * 2 * 8**3


def test_recomputed_flops_are_the_three_layers_forward():
    layer = 2 * 128 * (32 * 96 + 32 * 32 + 2 * 32 * 128) + 2 * (2 * 128 * 128 * 32)
    assert totals("bert-checkpoint")["recomputed_flops"] == 3 * layer


def test_all_reduces_are_once_an_update():
    weights = 16 * 27 + 16 + 6 * (16 * 16 * 9 + 32) + 170
    rows = statistics(recording("3.4", "resnet-group_norm-2_replicas")).rows
    assert {row.cadence: row.all_reduced_bytes for row in rows} == {
        "micro_batch": 0,
        "update": FP32 * weights,
    }


def test_each_remote_weight_is_stored_once():
    layer = 64 * 192 + 2 * 64 * 256 + 256 + 3 * 64
    assert totals("encoder-phased")["remote_bytes"] == FP32 * 4 * layer


@pytest.mark.parametrize("name", ["encoder-pipelined", "encoder-explicit"])
def test_a_stash_is_a_buffer_however_often_it_is_written(name):
    (stash,) = recording("3.4", name).stash_buffers
    assert (stash.ipu, stash.stage, stash.depth, stash.bytes) == (0, 0, 3, 3 * 20 * 64 * FP32)
    assert len(stash.writes) == len(stash.restores) == (3 if "explicit" in name else 1)
    assert totals(name)["copied_bytes"] == 2 * 20 * 64 * FP32


def test_the_scale_that_sdk_3_1_stashes_costs_16_bytes():
    before, after = (statistics(recording(sdk, "vit-train")).totals for sdk in ("2.6", "3.1"))
    assert after["stash_bytes"] - before["stash_bytes"] == (5 + 3) * FP16


def test_peak_counts_in_place_results_once():
    def peak(middle):
        chain = [op("Sin", "a", "b"), op(middle, "b", "c"), op("Add", "ca", "d")]
        return statistics(load({"maingraph": chain})).totals["peak_live_bytes_estimate"]

    assert (peak("Relu"), peak("ReluInplace")) == (3 * FP32, 2 * FP32)


def test_stats_keeps_cadences_apart_and_calls_the_peak_an_estimate(cli):
    output = cli("stats", folder("bert-checkpoint")).output
    assert output.index("Once a micro batch") < output.index("Once a weight update")
    assert "peak live (estimate)" in output
    assert "63 MatMul" in output


def test_stats_loads_nothing_heavy():
    script = (
        "import sys; from harness.cli import main; "
        "main(['stats', sys.argv[1]], standalone_mode=False); print(*sys.modules)"
    )
    (path,) = folder("mlp-sgd").glob("*.gz")
    loaded = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert "MatMul," in loaded
    assert not {"pandas", "networkx", "numpy", "scipy", "jinja2", "pytest"} & set(loaded)


def test_show_filters(cli):
    lines = cli("show", folder("bert-checkpoint"), "--type=MatMul", "--recomputed", "--name=1/*")
    assert [line.split("# ")[1] for line in lines.output.splitlines()] == [
        f"1/{name}/Gemm" for name in ("qkv", "project", "expand", "contract")
    ]
    assert "Did you mean 'MatMul'" in cli("show", folder("mlp-sgd"), "--type=Matmal").output
    assert "give it alone" in cli("show", folder("mlp-sgd"), "--ipu=0", "--html=page").output


def test_show_keeps_a_name_on_its_line(cli):
    output = cli("show", folder("named-newline")).output
    assert len(output.splitlines()) == 5
    assert "two\\nlines" in output


def test_networkx_and_pandas_views_agree(cli):
    program = recording("3.4", "bert-checkpoint")
    graph, ops, tensors = program.to_networkx(), program.ops_frame(), program.tensors_frame()
    types = json.loads(cli("stats", folder("bert-checkpoint"), "--json").output)["types"]
    assert ops["type"].value_counts().to_dict() == types
    assert [kind for _, kind in graph.nodes("type")] == list(ops["type"])
    assert graph.size() == tensors.dropna(subset="producer")["consumers"].map(len).sum()
    assert ops.groupby("stage")["flops"].sum().sum() == totals("bert-checkpoint")["flops"]


def torch_totals(name):
    return statistics(captured(name)).totals


def test_losing_fused_attention_costs_bytes_and_no_flops():
    fused, unfused = torch_totals("attention-fused"), torch_totals("attention-unfused")
    assert fused["flops"] == unfused["flops"] > 0
    assert (fused["kernels"], unfused["kernels"]) == (1, 4)
    assert unfused["moved_bytes"] > fused["moved_bytes"]


def test_both_levels_of_llama_have_the_flops_of_its_configuration():
    tokens, hidden, length = 2 * 16, 64, 16
    projections, block = hidden * (2 * hidden + 2 * 32), hidden * 128
    dense = 2 * tokens * (2 * (projections + 3 * block) + block)
    # The first layer's result is kept, so its last product does not run again.
    recomputed = 2 * tokens * (2 * (projections + 3 * block) - block)
    # Two products in each forward run, and five in the backward one.
    attention = 2 * (2 + 2 + 5) * 2 * tokens * length * hidden
    for level in (captured(LLAMA), captured(LLAMA).levels["kernels"]):
        assert statistics(level).totals["flops"] == 3 * dense + recomputed + attention


def test_the_peak_follows_the_order_of_the_kernels():
    wide = 4096 * 1024 * FP32
    for name, live in (("wide_layers-in_turn", 1), ("wide_layers-all_at_once", 8)):
        found = peak(captured(name))
        assert [tensor.bytes for tensor in found.tensors].count(wide) == live
        assert found.tensors[0].bytes == wide
        assert found.bytes == sum(t.bytes for t in found.tensors) == torch_totals(name)[PEAK]


def test_every_gradient_is_live_at_the_end_of_a_step():
    llama = captured(LLAMA)
    assert live_bytes(llama.levels["kernels"])[-1] > 2 * sum(llama.trained().values("bytes"))


def test_a_clone_that_changes_the_layout_is_a_copy():
    program = captured("convolutions-contiguous")
    assert program.select(family="copy").one().base_type == "aten.clone"
    assert not program.select(family="view")
    assert program.copies().bytes == statistics(program).totals["copied_bytes"] == 16 * 14**2 * FP32


def test_an_op_of_ones_own_has_an_unknown_cost():
    def replace(capture):
        capture["graphs"][0]["ops"][0]["type"] = "mine.scan.default"

    program = edited_capture("norm_softmax-fused", replace)
    assert "Of unknown cost, and not in the FLOPs: 1 mine.scan.default" in stats_text(program)
    assert not statistics(captured(LLAMA)).unknown_costs
