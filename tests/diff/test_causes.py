"""One change to a model, or to its placement, is one finding, and what follows is under it."""

import json
import re
from collections import Counter

import pytest

from harness.dialects import load
from harness.diff import compare
from harness.ir.stats import statistics
from tests.diff.programs import Builder, captured, real
from tests.recordings import SDKS, recording

# The capture, its change, then the finding's kind, places, and words.
MODEL_CHANGES = [
    ("bert-rms", "LayerNorm to RMSNorm", "replaced", 8, "LayerNorm became RMSNorm"),
    ("plain-rms", "LayerNorm to RMSNorm", "replaced", 8, "LayerNorm became RMSNorm"),
    ("bert-silu", "GELU to SiLU", "replaced", 4, "layers.N and heads: GELU became SiLU"),
    ("bert-tanh", "GELU by tanh", "replaced", 4, "GELU is now the tanh form"),
    ("bert-nobias", "no bias in qkv", "replaced", 3, "layers.N.qkv.bias is gone"),
    ("bert-drop", "dropout after softmax", "inserted", 3, "inductor_random inserted"),
    ("bert-smooth", "label smoothing", "inserted", 1, "aten.sum"),
    ("mlp-mse", "cross-entropy to MSE", "replaced", 1, "aten.exp"),
]


def totals(diff):
    changes = Counter()
    for finding in diff.findings:
        changes.update({cost.measure: cost.change for cost in finding.costs})
    return changes


@pytest.mark.parametrize("name, change, kind, count, words", MODEL_CHANGES)
def test_one_line_of_a_torch_model_is_one_finding(name, change, kind, count, words):
    before, after = load(captured(f"{name.partition('-')[0]}-base")), load(captured(name))
    (finding,) = compare(before, after).major
    assert (finding.kind, finding.count) == (kind, count), change
    assert re.search(words, finding.summary)
    assert [back.count for back in compare(after, before).major] == [count]


def test_what_differs_inside_a_formula_is_listed_under_it():
    (finding,) = compare(captured("bert-base"), captured("bert-rms")).major
    assert any(line.startswith("with it, other 1e-05 -> 1.19") for line in finding.consequences)


def test_two_changes_stay_apart():
    """Both RMSNorm and SiLU. In the heads, one feeds the other."""
    diff = compare(captured("bert-base"), captured("bert-two"))
    assert sorted(finding.count for finding in diff.major) == [4, 8]


def test_an_attribute_of_one_layer_is_not_lost_in_a_rewrite_of_all():
    document = json.loads(captured("bert-rms"))
    ops = (op for op in document["graphs"][0]["ops"] if op["type"] == "aten.rsqrt.default")
    next(op for op in ops if op["scope"] == "layers/1/output_norm")["attributes"] = {"fast": 1}
    _, finding = compare(captured("bert-base"), document).major
    assert finding.summary.startswith("fast = 1 added on 1 of")
    assert finding.places[0].where == "layers/1/output_norm/rsqrt"


def test_modules_may_be_renamed_as_well():
    renamed = captured("plain-rms").replace("attention_norm", "first").replace("layers/", "blocks/")
    assert [finding.count for finding in compare(captured("plain-base"), renamed).major] == [8]


@pytest.mark.parametrize("sdk", SDKS)
def test_copies_and_stashes_are_listed_under_a_move_with_their_costs(sdk):
    programs = recording(sdk, "bert-checkpoint"), recording(sdk, "bert-checkpoint-4_ipus")
    for before, after in (programs, programs[::-1]):
        diff = compare(before, after)
        (move,) = diff.major
        assert move.kind == "moved" and len(str(diff).splitlines()) <= 40
        for measure in ("stash_bytes", "copied_bytes"):
            assert totals(diff)[measure] == total(after, measure) - total(before, measure)
    text = " ".join(str(compare(*programs)).split())
    assert "moved to other IPUs (1 to 2 and 1 to 3)" in text
    assert "is now stashed on IPU 2 and 3: +2.0 KiB stashed (2.6%), +512 B copied (1.6%)" in text


def total(program, measure):
    return statistics(program).totals[measure]


def test_a_move_holds_the_ops_of_what_follows():
    diff = compare(real("bert-checkpoint"), real("bert-checkpoint-4_ipus"))
    placed = {index for place in diff.major[0].places for index in place.after}
    assert {op.index for op in diff.after.ops if op.type == "Stash"} <= placed


def test_other_causes_are_not_put_down_to_a_move():
    after = real("bert-checkpoint-4_ipus")
    kinds = [f.kind for f in compare(recording("2.6", "bert-checkpoint"), after).major]
    assert kinds == ["moved", "now stashed", "rewired", "rewired"]
    kinds = [f.kind for f in compare(real("bert-checkpoint-float_partials"), after).major]
    assert kinds == ["moved", "attribute changed"]


def test_a_new_stash_within_a_moved_layer_is_its_own_finding():
    def program(ipu, stashed):
        b = Builder()
        x = b.copy(b.Relu(b.tensor("x")), ipu)
        x = b.Gelu(x, __pipeline_stage=ipu)
        b.Nll(b.stashed(x) if stashed else x, __pipeline_stage=ipu + 1)
        return b.done()

    diff = compare(program(1, stashed=False), program(2, stashed=True))
    assert [finding.kind for finding in diff.major] == ["now stashed", "moved"]
