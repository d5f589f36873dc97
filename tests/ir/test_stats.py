"""Expected figures are worked out from the models' definitions, not from the IR."""

import json
import subprocess
import sys

import pytest

from harness.dialects import load
from harness.ir.stats import statistics
from tests.ir.test_reading import op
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
