"""Anchored programs compile on the enabled Poplar SDK. No step is run, so no value is read."""

import json
import re

import pytest

import harness
from harness.backends.poplar import sdk
from harness.store import Case

pytestmark = pytest.mark.skipif(not sdk.is_enabled(), reason="needs an enabled Poplar SDK")

MODELS = "tests.child.sdk_models"
ENCODER = "cases.encoder.model:training"
TRAINING = {
    "mlp": ("cases.mlp.model:training", {"optimizer": "adamw"}),
    "bert": ("cases.bert.model:tiny", {"checkpoint": False}),
    "bert-recomputed": ("cases.bert.model:tiny", {"checkpoint": True}),
    "vit-recomputed-replicated": (
        "cases.vit.model:training",
        {"replicas": 2, "layers_per_ipu": [1, 1]},
    ),
    "popart-pipelined": (ENCODER, {"execution": "pipelined"}),
    "popart-explicit": (ENCODER, {"execution": "explicit", "layers": 2}),
    "popart-phased": (ENCODER, {"execution": "phased"}),
}


@pytest.fixture
def anchored(runner, offline):
    return lambda function, parameters: runner.call(
        offline, f"{MODELS}:anchored", {"function": function, "parameters": parameters}
    )


@pytest.mark.parametrize("name", TRAINING)
def test_each_output_and_each_gradient_is_anchored_at_once(anchored, name):
    places, tensors, ir, parts, gradients, weights = anchored(*TRAINING[name])
    *inner, model = places
    assert (model["name"], model["parent"]) == ("", None) and len(inner) > 5
    for place in inner:
        assert "outputs" in parts[place["name"]], place
        is_loss = place["shapes"] == [[8]]  # PopART's encoder ends within its last layer.
        assert is_loss or "output_gradients" in parts[place["name"]], place
    assert gradients == weights
    text = json.loads(ir)["ir"]
    assert [tensor for tensor in tensors if tensor not in text] == []


def test_inference_has_no_gradient(anchored):
    places, _, _, parts, gradients, _ = anchored("cases.vit.model:inference", {})
    assert parts["layers.1"] == ["inputs", "outputs"] and not gradients
    (layer,) = (place for place in places if place["name"] == "layers.1.dropout#1")
    assert (layer["parent"], layer["kind"], layer["call"]) == ("layers.1", "Dropout", 1)
    assert layer["source"].startswith("cases/layers.py:") and layer["shapes"] == [[8, 16, 64]]


def test_a_gradient_that_popart_never_computes_is_left_out(anchored):
    _, _, _, parts, gradients, _ = anchored(f"{MODELS}:poptorch_side_output", {})
    assert parts["side"] == ["input_gradients", "inputs", "outputs"]
    assert sorted(gradients) == ["main.bias", "main.weight"]


def test_finding_the_places_adds_no_op(runner, offline):
    programs = []
    for requests in ([], ["places"]):
        with runner.open(offline, Case("bert", *TRAINING["bert-recomputed"])) as child:
            for request in requests:
                child.request(request)
            programs.append(harness.load(child.request("structure")["ir"]))
    # Which operand an op overwrites follows the order of the tensors' names.
    plain, marked = (sorted(re.sub("(.hs)?Inplace", "", op.type) for op in x.ops) for x in programs)
    assert plain == marked
