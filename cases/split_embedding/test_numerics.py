"""A pipelined model's weights load into the phased model, whose embedding is in parts."""

import pytest

from harness.numerics import DEFAULT_MARGIN, Rule, WeightMap

pytestmark = [pytest.mark.live, pytest.mark.full("torch"), pytest.mark.ipus(2)]

PARTS = {"poplar": "Embedding/Split{}/Table", "torch": "embedding.{}.weight"}


def pipelined_to_phased(target, splits):
    parts = [PARTS[target.compiler].format(index) for index in range(splits)]
    if target.compiler == "torch":
        return WeightMap(Rule("embedding.weight", parts), Rule("layers.{i}.*", "encoder.{i}.*"))
    return WeightMap(Rule("Embedding/Table", parts), Rule("Layer{i}/*", "Encoder/Layer{i}/*"))


def transfer(capture, target, numerics, splits):
    module = f"cases.split_embedding.{'torch_model' if target.compiler == 'torch' else 'model'}"
    pipelined, phased = capture(f"{module}:pipelined"), capture(f"{module}:phased", splits=splits)
    assert [len(side.ir.select(family="gather")) for side in (pipelined, phased)] == [1, splits]
    if target.compiler == "poplar":
        assert {op.stage for op in pipelined.ir.ops} - {None} == {0, 1}
        assert {op.phase for op in phased.ir.ops} >= set(range(splits + 2))
    numerics.differ(pipelined, phased)
    mapping = pipelined_to_phased(target, splits)
    saved = pipelined.run(seed=123)
    return saved, phased.run(seed=456, weights=mapping.convert(saved.weights)), mapping


@pytest.mark.parametrize("splits", [pytest.param(1, marks=pytest.mark.compilers("poplar")), 2])
def test_pipelined_weights_load_into_the_phased_model(capture, target, numerics, splits):
    saved, loaded, mapping = transfer(capture, target, numerics, splits)
    numerics.weights(saved.weights, loaded.weights, mapping, rtol=0, atol=0)
    numerics.tensors(saved.outputs, loaded.outputs, margin=DEFAULT_MARGIN)


def test_a_part_left_unloaded_is_caught(capture, target, numerics):
    saved, loaded, mapping = transfer(capture, target, numerics, 2)
    fresh = capture(loaded.case.function, splits=2).run(seed=456).weights
    second = PARTS[target.compiler].format(1)
    with numerics.must_fail(f"1 of 4 failed; .* -> {second}"):
        numerics.weights(saved.weights, {**loaded.weights, second: fresh[second]}, mapping)
