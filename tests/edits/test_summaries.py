"""Edits are named as their author would. `benchmarks/edits.py --record` compiles torch's."""

import json

import pytest

import harness
from harness.diff.policy import Policy, Waiver
from tests.edits.test_edits import captures, majors

#: By edit, what is said of it, and of undoing it.
SAYS = {
    "frozen": (
        "blocks.1.mlp.up is no longer trained (2 weights)",
        "blocks.1.mlp.up is now trained (2 weights)",
    ),
    "frozen_block": (
        "blocks.0 is no longer trained (10 weights)",
        "blocks.0 is now trained (10 weights)",
    ),
    "buffer_trained": ("positions is now trained", "positions is no longer trained"),
    "untied": (
        "embed.weight and head.weight are no longer tied: head.weight is new",
        "embed.weight and head.weight are now tied: head.weight is gone",
    ),
    **dict.fromkeys(
        ("rms_class", "rms_function", "rms_by_hand"),
        ("blocks.N.norm: LayerNorm became RMSNorm", "blocks.N.norm: RMSNorm became LayerNorm"),
    ),
    "gelu_tanh": (
        "blocks.N.mlp.act: GELU is now the tanh form",
        "blocks.N.mlp.act: GELU is no longer the tanh form",
    ),
    "unfused": (
        "blocks.N.attention: attention is no longer fused",
        "blocks.N.attention: attention is now fused",
    ),
    "unfolded": (
        "module N.1: batch norm is no longer folded",
        "module N.1: batch norm is now folded",
    ),
    "eps": (
        "blocks.N.norm: LayerNorm's eps 1e-06 -> 0.001",
        "blocks.N.norm: LayerNorm's eps 0.001 -> 1e-06",
    ),
    "not_checkpointed": ("blocks.N is no longer checkpointed", "blocks.N is now checkpointed"),
    "float32": ("blocks.N.mlp now computes in float32", "blocks.N.mlp now computes in bfloat16"),
    "no_residual": (
        "blocks.1: a residual connection is gone",
        "blocks.1: a residual connection is new",
    ),
    "no_bias": ("blocks.N.mlp.up.bias is gone", "blocks.N.mlp.up.bias is new"),
}
RISKS = {"not_checkpointed": "cost"}


def format_1(text):
    """With only the keys that the first release wrote."""
    later = {"source", "trained", "also", "value", "strides", "gradients", "results"}
    whole = json.loads(text, object_hook=lambda d: {k: v for k, v in d.items() if k not in later})
    return {"ir_harness_torch": 1, "graph_breaks": 0, "graphs": whole["graphs"]}


def summaries(before, after):
    return [finding.summary for finding in majors(before, after)]


@pytest.mark.parametrize("edit", SAYS)
def test_an_edit_is_one_finding_that_names_it(edit):
    before, after = captures("torch")[edit]
    for sides, words in zip(((before, after), (after, before)), SAYS[edit]):
        (finding,) = harness.compare(*sides).findings
        assert (finding.summary, finding.risk) == (words, RISKS.get(edit, "results"))
        assert finding.consequences
        assert all(place.before or place.after for place in finding.places)


@pytest.mark.parametrize("edit", [edit for edit in SAYS if edit != "buffer_trained"])
def test_the_first_format_names_it_too(edit):
    before, after = captures("torch")[edit]
    assert summaries(format_1(before), format_1(after)) == [SAYS[edit][0]]


@pytest.mark.parametrize(
    "edits",
    ["frozen+eps", "untied+gelu_tanh", "rms_class+unfused", "frozen+no_residual", "float32+eps"],
)
def test_two_edits_at_once_are_two_findings(edits):
    expected = [SAYS[edit][0] for edit in edits.split("+")]
    assert sorted(summaries(*captures("torch")[edits])) == sorted(expected)


def test_checkpointing_does_not_hide_an_edit_to_the_attention_that_it_wraps():
    found = majors(*captures("torch")["checkpointed_one+scale"])
    risky = [place.where for f in found if f.risk == "results" for place in f.places]
    assert any(where.startswith("blocks/1/attention") for where in risky)
    assert [f.risk for f in found if f.summary == "blocks.1 is now checkpointed"] == ["cost"]


def test_another_precision_does_not_hide_an_op_that_reads_another_weight():
    before, after = captures("torch")["float32"]
    after = json.loads(after)
    products = [op for op in after["graphs"][0]["ops"] if op["type"] == "aten.addmm.default"]
    down = next(op for op in products if op["scope"] == "blocks/1/mlp/down")
    down["inputs"]["0"] = "blocks.0.norm.bias"
    assert len(summaries(before, after)) > 1


def test_no_op_was_fused_when_checkpoints_go():
    assert "fused into" not in str(harness.compare(*captures("torch")["not_checkpointed"]))


def test_a_weight_that_the_optimiser_drops_is_found_with_equal_ops_and_has_its_own_id():
    before, ids = captures("torch")["frozen"][0], set()
    for name in ("blocks.0.norm.bias", "blocks.1.norm.bias"):
        after = json.loads(before)
        for source in (source for graph in after["graphs"] for source in graph["sources"]):
            if source["name"] == name:
                del source["trained"]
        (finding,) = harness.compare(before, after).findings
        assert finding.summary == f"{name} is no longer trained" and not finding.released
        ids.add(finding.id)
    assert len(ids) == 2


def test_a_new_gradient_is_a_risk_to_results_even_where_it_has_no_name():
    sides = map(format_1, captures("torch")["buffer_trained"])
    assert [finding.risk for finding in majors(*sides)] == ["results"]


def test_a_norms_groups_are_one_finding_but_hide_no_edit_to_its_forward_pass():
    before, after = captures("torch")["groups"]
    (finding,) = harness.compare(before, after).findings
    assert finding.summary.startswith("norm: GroupNorm's groups 2 -> 4 (dimension 2 -> 4")
    assert (finding.id, finding.risk) == ("67317800", "results")
    after = json.loads(after)
    spread = next(op for op in after["graphs"][0]["ops"] if "var_mean" in op["type"])
    spread["attributes"]["correction"] = 1
    assert any("correction 0 -> 1" in summary for summary in summaries(before, after))


def test_what_is_saved_for_other_gradients_follows_from_freezing():
    before, after = captures("torch")["frozen_head"]
    (finding,), (undone,) = (
        harness.compare(*s).findings for s in ((before, after), (after, before))
    )
    assert finding.summary == "head is no longer trained (2 weights)"
    assert undone.summary == "head is now trained (2 weights)"
    assert any("moved to the backward pass" in line for line in finding.consequences)


def test_a_call_with_other_arguments_is_named():
    (summary,) = summaries(*captures("torch")["smoothing"])
    assert "calls cross_entropy(label_smoothing=0.1) in place of cross_entropy" in summary


@pytest.mark.parametrize(
    ("edit", "form", "risk"), [("plus_zero", "x + 0", "none"), ("times_one", "x * 1", "cost")]
)
def test_a_no_op_is_named_as_one(edit, form, risk):
    """The product is the last op, so it gets a kernel of its own."""
    (finding,) = majors(*captures("torch")[edit])
    assert finding.summary.endswith(f"a no-op ({form})") and finding.risk == risk


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ("frozen_layer", "ffn.up is no longer trained"),
        ("untied", "table and head are no longer tied: head is new"),
        ("state_off_chip", "optimiser state is now off chip"),
        ("lr_const_to_variable", "the learning rate is now variable"),
        ("replicas_2_to_4", "2 replicas became 4"),
    ],
)
def test_bare_ir_gives_one_finding_that_released_waivers_still_cover(edit, words):
    diff = harness.compare(*(json.loads(text)["ir"] for text in captures("popart")[edit]))
    (finding,) = diff.findings
    assert finding.summary.startswith(words)
    waivers = [Waiver("known", part.id) for part in finding.released if part.severity == "major"]
    assert Policy().judge(diff).failing and not Policy(waivers=waivers).judge(diff).failing


def test_a_capture_with_some_settings_is_compared_on_those():
    before, after = map(json.loads, captures("popart")["stable_norm"])
    before.update(some_settings=True, settings={"enableStableNorm": False})
    assert summaries(json.dumps(before), json.dumps(after)) == ["enableStableNorm false -> true"]


@pytest.mark.parametrize("edit", ["perm_k", "perm_k_inference"])
def test_a_place_never_has_the_name_of_another_call_site(edit):
    (finding,) = majors(*captures("popart")[edit])
    assert [place.where for place in finding.places] == ["attention/k_heads"]


@pytest.mark.parametrize("framework", ["popart", "poptorch"])
def test_a_gradient_that_changes_with_its_op_is_listed_under_it(framework):
    (finding,) = majors(*captures(framework)["slice_start"])
    assert "starts" in finding.summary and "pads" in finding.consequences[0]


def test_a_new_default_that_explains_only_minor_findings_is_minor():
    before = captures("popart")["none"][0]
    after = json.loads(before.replace("AddLhsInplace", "Add"))
    after["settings"]["patterns.InPlace"] = False
    (finding,) = harness.compare(before, json.dumps(after)).findings
    assert finding.summary.startswith("the compiler's default") and finding.severity == "minor"
