"""The reader, on real captures. None of this needs torch."""

import gzip
import json
from pathlib import Path

import pytest

import harness
from harness.errors import HarnessError
from harness.ir.stats import statistics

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
