"""Weights saved with query, key and value fused load into the split model, and back.

PopART wrote the two ONNX files, each from its own random weights.
"""

from pathlib import Path

import pytest

from harness.numerics import DEFAULT_MARGIN, Rule, WeightMap

pytestmark = pytest.mark.full("torch")

MODELS = {"poplar": "cases.attention.model:layers", "torch": "cases.attention.torch_model:layers"}
SEEDS = {"fused": 123, "split": 456}
ONNX_TO_TORCH = WeightMap(
    *(
        Rule(f"Layer{{i}}/Attention/{part}", f"{{i}}.{part.lower()}.weight", transpose=True)
        for part in ("QKV", "Q", "K", "V")
    )
)


def fused_to_split(target, order="QKV"):
    if target.compiler == "torch":
        return WeightMap(Rule("{i}.qkv.weight", [f"{{i}}.{x.lower()}.weight" for x in order]))
    parts = [f"Layer{{i}}/Attention/{x}" for x in order]
    return WeightMap(Rule("Layer{i}/Attention/QKV", parts, axis=1))


@pytest.fixture
def there_and_back(capture, target, numerics):
    def check(home, away, mapping):
        models = {x: capture(MODELS[target.compiler], split_qkv=x == "split") for x in (home, away)}
        numerics.differ(models[home], models[away])
        pytest.importorskip("onnx", reason="reading the weights needs the onnx extra")
        from_onnx = ONNX_TO_TORCH if target.compiler == "torch" else WeightMap()
        saved = from_onnx.convert(Path(__file__).with_name(f"{home}_qkv.onnx"))

        there = models[away].run(seed=SEEDS[away], weights=mapping.convert(saved))
        back = models[home].run(seed=SEEDS[home], weights=mapping.reversed().convert(there.weights))
        numerics.weights(saved, there.weights, mapping, name="weights there", rtol=0, atol=0)
        numerics.weights(saved, back.weights, name="weights back", rtol=0, atol=0)
        numerics.tensors(back.outputs, there.outputs, margin=DEFAULT_MARGIN)

    return check


def test_fused_weights_load_into_the_split_model_and_back(there_and_back, target):
    there_and_back("fused", "split", fused_to_split(target))


@pytest.mark.compilers("poplar")
def test_split_weights_load_into_the_fused_model_and_back(there_and_back, target):
    there_and_back("split", "fused", fused_to_split(target).reversed())


@pytest.mark.live
def test_query_and_key_exchanged_are_caught(there_and_back, target, numerics):
    """A wrong map still gives the same weights there and back. Only running the model tells."""
    with numerics.must_fail("outputs: "):
        there_and_back("fused", "split", fused_to_split(target, order="KQV"))
