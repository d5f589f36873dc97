"""Each edit to a one-layer transformer is found and named, from captures of a real SDK 3.4."""

import json
import lzma
import re
from functools import lru_cache
from pathlib import Path

import pytest

import harness

_HARMLESS = ("none", "other_seed", "other_seed_inference", "default_set_by_hand")
HARMLESS = {"popart": (*_HARMLESS, "merged_in_another_order"), "poptorch": _HARMLESS}
#: By edit, what a major finding must say.
BOTH = {
    "attention_scale": r"attention.*0\.5 -> 0\.25",
    "mask_value": "attention.*-1000 -> -1$",
    "folded_constant": "4 -> 6",
    "ln_eps": r"epsilon 1e-05 -> 0\.001",
    "ln_eps_tiny": "epsilon 1e-07 -> 1e-12",
    "perm_k": r"perm \[0 2 3 1\] -> \[0 2 1 3\]",
    "perm_k_inference": r"perm \[0 2 3 1\] -> \[0 2 1 3\]",
    "perm_v": r"perm \[0 2 1 3\] -> \[0 3 1 2\]",
    "dropout_ratio": r"0\.1 -> 0\.5",
    "softmax_axis": "(?i)softmax",
    "slice_start": r"starts \[0\] -> \[1\]",
    "ignore_index": "ignore_index 0 -> 1",
    "frozen_layer": "up is no longer trained",
    "untied": r"no longer tied: head\S* is new",
    "lr_const_tiny": "earningRate 1e-07 -> 4e-07",
    "wd_const_value": r"eightDecay 0\.0?1 -> 0\.[15]",
    "loss_scale_const": "lossScaling 128 -> 4096",
    "loss_scale_variable": "lossScaling 128 -> 4096",
    "adam_eps_tiny": "[eE]ps 1e-0[89] -> 1e-12",
    "clip_norm": "Norm 1 -> 100",
    "stochastic_rounding": "enableStochasticRounding false -> true",
    "fp_checks": "enableFloatingPointChecks",
    "stable_norm": "enableStableNorm",
    "unstable_softmax": "enableNonStableSoftmax",
    "engine_options": "internalExchangeOptimisationTarget.*memory",
    "state_off_chip": "optimiser state is now off chip",
    "replicas_1_to_2": "1 replica became 2",
    "replicas_2_to_4": "2 replicas became 4",
    "accumulation_2_to_8": r"accumulation\w* 2 -> 8",
    "device_iterations": "device_iterations 1 -> 16",
}
SAYS = {
    "popart": {
        **BOTH,
        "rms_norm": "norm: LayerNorm became RMSNorm",
        "rms_eps": r"norm: RMSNorm's eps 0\.0001 -> 0\.001",
        "frozen_merged": "up is no longer trained",
        "gelu_tanh": "ffn: GELU is now the tanh form",
        "batch_norm_unfolded": "stem: batch norm is no longer folded",
        "float32_ffn": "ffn now computes in float32",
        "checkpointed_ffn": "ffn is now checkpointed",
        "scale_op": r"0\.75 -> 0\.375",
        "l1_scale": r"lambda 0\.1 -> 10",
        "l1_scale_not_returned": r"lambda 0\.1 -> 10",
        "l1_reduction": "reduction Mean -> Sum",
        "lr_const_value": r"LearningRate 0\.001 -> 0\.01",
        "lr_const_to_variable": "the learning rate is now variable",
        "lr_variable_value": r"LearningRate 0\.001 -> 0\.1",
        "lr_of_one_weight": r"learningRate\[table\]",
        "wd_const_to_variable": "the weight decay is now variable",
        "wd_variable_value": r"WeightDecay 0\.01 -> 0\.5",
        "beta2_variable_value": r"Beta2 0\.999 -> 0\.9",
        "stochastic_rounding_no_dropout": "enableStochasticRounding",
        "partials_session": "partialsTypeMatMuls.*half",
        "partials_matmul_options": "matmulOptions.partialsType.*half",
        "amp_matmul_options": r"availableMemoryProportion.*0\.1",
        "amp_per_op": r"available_memory_proportion = 0\.1",
        "pattern_softmax_grad_direct": "SoftmaxGradDirect true -> false",
        "pattern_inplace": "InPlace true -> false",
        "mask_as_initializer": "causal.*-1000",
        "constant_matrix": "0 to 1.*0 to 2",
        "folded_into_weight": r"Mul\(weight, 0\.5\) -> Mul\(weight, 0\.25\)",
    },
    "poptorch": {
        **BOTH,
        "mask_buffer": r"attention\.causal.*-1000",
        "position_table": "positions",
        "penalty": r"0\.1 -> 10",
        "clamp_tiny": "1e-07 -> 1e-12",
        "leaky_slope": r"alpha 0\.1 -> 0\.2",
        "loss_reduction": "(?i)mean.*sum",
        "lr_value": r"learningRate 0\.001 -> 0\.01",
        "lr_variable_to_const": "the learning rate is now constant",
        "wd_value": r"weightDecay 0\.1 -> 0\.5",
        "wd_of_one_group": r"weightDecay\[group 1\]",
        "beta2": r"beta2 0\.99 -> 0\.9",
        "optimizer_kind": "ADAMW -> LAMB",
        "partials": "partials.*half",
        "memory_proportion": r"available_memory_proportion.*0\.1",
        "recomputation": "autoRecomputation.*Standard",
        "pattern": "PostNRepl true -> false",
        "gradient_reduction": "Mean -> Sum",
        "output_mode": "output_mode Final -> Sum",
    },
}


@lru_cache(maxsize=None)
def captures(framework):
    return json.loads(
        lzma.decompress(Path(__file__).with_name(f"{framework}.json.xz").read_bytes())
    )


def majors(before, after):
    return [f for f in harness.compare(before, after).findings if f.severity == "major"]


def edited(text, change):
    capture = json.loads(text)
    change(capture)
    return json.dumps(capture)


@pytest.mark.parametrize("framework", SAYS)
def test_every_captured_edit_has_its_answer(framework):
    assert captures(framework).keys() == {*SAYS[framework], *HARMLESS[framework]}


@pytest.mark.parametrize(("framework", "edit"), [(f, edit) for f in SAYS for edit in SAYS[f]])
def test_an_edit_is_named(framework, edit):
    found = majors(*captures(framework)[edit])
    assert any(re.search(SAYS[framework][edit], finding.summary) for finding in found), found
    if any(finding.kind == "setting changed" for finding in found):
        assert {finding.kind for finding in found} == {"setting changed"}


@pytest.mark.parametrize(("framework", "edit"), [(f, e) for f in SAYS for e in HARMLESS[f]])
def test_no_edit_gives_no_finding(framework, edit):
    assert not harness.compare(*captures(framework)[edit]).findings


@pytest.mark.parametrize("framework", SAYS)
def test_bare_ir_is_compared_on_what_it_has(framework):
    for edit in ("ln_eps_tiny", "perm_v", "attention_scale", "stochastic_rounding"):
        before, after = captures(framework)[edit]
        diff = harness.compare(json.loads(before)["ir"], after)
        assert not diff.findings
        assert diff.not_compared


def test_a_setting_does_not_hide_an_edit_to_the_models_own_op():
    both = json.loads(captures("popart")["loss_scale_const"][1])
    both["ir"] = both["ir"].replace('"scale":"0.750000"', '"scale":"0.375000"')
    both["attributes"] = json.loads(captures("popart")["scale_op"][1])["attributes"]
    found = majors(captures("popart")["none"][0], json.dumps(both))
    assert sorted(finding.kind for finding in found) == ["attribute changed", "setting changed"]


def test_a_capture_can_be_asked_for_its_settings_and_values():
    program = harness.load(captures("popart")["none"][0])
    assert program.settings["lossScaling"] == 128
    assert {tensor.value.uniform for tensor in program.tensors if tensor.value} == {0.5, 4, -1000}
    assert len(program.dialect.trained(program)) == 8
    assert [op.base_type for op in program.select(value=0.75)] == ["Scale"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda capture: capture.update(ir_harness_popart=2), "format 2.*Upgrade"),
        (lambda capture: capture.pop("ir"), "damaged.*`ir`"),
        (lambda capture: capture.update(values={"x": 3}), "damaged"),
    ],
)
def test_a_newer_or_damaged_capture_is_refused(change, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.load(edited(captures("popart")["none"][0], change))
