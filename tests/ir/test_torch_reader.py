"""The reader, on real captures. None of this needs torch."""

import gzip
import json
from pathlib import Path

import pytest

import harness
from harness.dialects import DIALECTS
from harness.errors import HarnessError
from harness.ir.dialect import Effect
from harness.ir.stats import statistics
from tests.query.programs import LLAMA, captured, edited_capture

FOLDER = Path(__file__).parent


def text(name):
    return gzip.decompress((FOLDER / f"torch-bert-{name}.json.gz").read_bytes()).decode()


@pytest.fixture(scope="module")
def with_checkpoints():
    return harness.load(text("checkpoint"))


@pytest.fixture(scope="module")
def without():
    return harness.load(text("no_checkpoint"))


def test_the_passes_form_one_dataflow_through_the_saved_tensors(without):
    crossing = {
        tensor
        for op in without.ops
        for tensor in op.inputs
        if op.backward and tensor.producer and not tensor.producer.backward
    }
    assert len(crossing) == 62
    assert crossing == {tensor for tensor in without.tensors if tensor.saved}
    assert (without.compiler, without.scheduled, without.reordered) == ("torch", True, False)


def test_flops_are_what_the_models_sizes_give(with_checkpoints, without):
    rows, length, hidden, masked, vocab = 16, 128, 32, 20, 30400
    layers = 3 * 2 * rows * length * (12 * hidden * hidden + 2 * length * hidden)
    heads = 2 * rows * hidden * (masked * (hidden + vocab) + 2)
    assert sum(without.dialect.flops(op) for op in without.ops if not op.backward) == layers + heads
    assert statistics(without).totals["flops"] == 3 * (layers + heads)
    assert statistics(without).totals["recomputed_flops"] == 0
    assert statistics(with_checkpoints).totals["recomputed_flops"] == layers


def test_parsed_and_reformatted_text_reads_the_same(without):
    parsed = json.loads(text("no_checkpoint"))
    assert str(harness.load(parsed)) == str(without)
    assert str(harness.load(json.dumps(parsed, indent=2, sort_keys=True))) == str(without)


def first_op(capture):
    return capture["graphs"][0]["ops"][0]


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda c: c.update(ir_harness_torch=3, graphs="new"), "format 3.*Upgrade"),
        (lambda c: c.update(graphs=[]), "holds no op"),
        (lambda c: first_op(c).pop("type"), "missing required field `type`"),
        (lambda c: first_op(c)["inputs"].update({"0": "lost"}), "reads 'lost', which nothing"),
        (lambda c: c["graphs"][0]["ops"].append(first_op(c)), "defined twice"),
        (lambda c: first_op(c)["outputs"]["0"].update(shape=[-1]), "negative size"),
        (lambda c: first_op(c)["outputs"]["0"].update(dtype="flaot"), "'flaot' is not a dtype"),
        (lambda c: c["graphs"][1]["saved"].append("lost"), "'lost' is saved, but nothing"),
    ],
)
def test_a_damaged_capture_is_refused_with_the_cause(damage, message):
    capture = json.loads(text("no_checkpoint"))
    damage(capture)
    with pytest.raises(HarnessError, match=message):
        harness.load(json.dumps(capture))


def test_a_truncated_capture_is_refused():
    with pytest.raises(HarnessError, match="truncated"):
        harness.load(text("checkpoint")[:5000])


def test_format_1_misses_all_but_its_ops(without):
    assert set(without.missing) == {"settings", "values", "layouts", "events", "kernels"}
    assert not captured(LLAMA).missing


def test_format_2_names_modules_ties_and_gradients():
    llama = captured(LLAMA)
    assert llama.modules["model/layers/1/mlp"] == "LlamaMLP"
    assert [tensor.also for tensor in llama.tensors if tensor.also] == [("lm_head.weight",)]
    gradients = {name for tensor in llama.tensors for name in tensor.gradient_of}
    assert gradients == set(llama.trained().values("name"))


def first_kernel(capture):
    return capture["levels"]["kernels"]["graphs"][0]["ops"][0]


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda c: first_kernel(c)["outputs"]["0"].update(shares=["lost"]), "lives in 'lost'"),
        (lambda c: first_kernel(c)["outputs"]["0"].update(shape=[1] * 65), "limit of 64"),
        (lambda c: first_op(c)["outputs"]["0"].update(strides=[1] * 9), "another rank"),
        (lambda c: first_op(c)["outputs"]["0"].update(value={"elements": ["x"]}), "no number"),
        (lambda c: c["levels"].update(kernels=[]), "not PyTorch IR"),
    ],
)
def test_damage_to_what_format_2_adds_is_refused(damage, message):
    with pytest.raises(HarnessError, match=message):
        edited_capture("norm_softmax-fused", damage)


def one_op(op_type, attributes=(), *, filled=None, shape=(2, 2), dtype="float32"):
    """It reads `x`, after a constant that is `filled` with a number if one is given."""
    x = {"name": "x", "shape": [2, 2], "dtype": "float32"}
    sources = [x] if filled is None else [{"name": "c", "value": {"elements": [filled]}}, x]
    op = {
        "type": op_type,
        "name": "y",
        "inputs": dict(enumerate(source["name"] for source in sources)),
        "outputs": {0: {"name": "y", "shape": shape, "dtype": dtype}},
        "attributes": dict(attributes),
    }
    graph = {"name": "", "backward": False, "sources": sources, "saved": [], "ops": [op]}
    return harness.load({"ir_harness_torch": 2, "graph_breaks": 0, "graphs": [graph]}).ops[0]


@pytest.mark.parametrize(
    "op, position",
    [
        (one_op("aten.add.Tensor", {"other": 0}), 0),
        (one_op("aten.add.Tensor", {"other": 1e-12}), None),
        (one_op("aten.add.Tensor", filled=0), 1),
        (one_op("aten.add.Tensor", {"alpha": 2}, filled=0), None),
        (one_op("aten.sub.Tensor", filled=0), None),
        (one_op("aten.mul.Tensor", filled=1), 1),
        (one_op("aten.mul.Tensor", {"other": 1}, dtype="float64"), None),
        (one_op("aten.div.Tensor", {"other": 1.0}), 0),
        (one_op("aten.div.Tensor_mode", {"other": 1, "rounding_mode": "floor"}), None),
        (one_op("aten.pow.Tensor_Scalar", {"exponent": 1}), 0),
        (one_op("prims.convert_element_type.default"), 0),
        (one_op("aten.clone.default"), 0),
        (one_op("aten.expand.default", shape=(3, 2, 2)), None),
        (one_op("aten.permute.default", {"dims": [1, 0]}), None),
        (one_op("aten.permute.default", {"dims": [0, -1]}), 0),
    ],
)
def test_ops_that_change_nothing(op, position):
    assert DIALECTS["fx"].unchanged_operand(op) == position


def test_a_setting_explains_only_what_follows_from_it():
    def explains(name, *ops):
        return DIALECTS["fx"].setting(name).explains(Effect(ops, frozenset(), (), False))

    wide, narrow = (one_op("aten.relu.default", dtype=dtype) for dtype in ("float32", "bfloat16"))
    assert explains("autocast", wide, narrow, one_op("prims.convert_element_type.default"))
    assert not explains("autocast", wide, one_op("aten.tanh.default", dtype="bfloat16"))
    assert not explains("compile.dynamic", wide, narrow)
    fusion = DIALECTS["fx"].setting("inductor.max_fusion_size")
    assert (fusion.risk, fusion.levels) == ("cost", ("kernels",))
    assert DIALECTS["fx"].setting("inductor.cpp.enable_unsafe_math_opt_flag").risk == "results"
