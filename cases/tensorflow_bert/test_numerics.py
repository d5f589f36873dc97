"""BERT loaded from a TensorFlow checkpoint or frozen graph computes what TensorFlow computed."""

import numpy as np
import pytest

from harness.numerics import DEFAULT_MARGIN, Rule, WeightMap

pytestmark = [pytest.mark.live, pytest.mark.full("torch")]

SIZES = {"layers": 2, "vocab": 128, "hidden": 32, "heads": 4, "length": 16}
ROWS = 2


def to_torch(transpose_projection=True):
    layer = "bert/encoder/layer_{i}"
    parts = [f"{layer}/attention/self/{part}" for part in ("query", "key", "value")]
    rules = [
        Rule("bert/embeddings/word_embeddings", "embeddings.word.weight"),
        Rule("bert/embeddings/token_type_embeddings", "embeddings.segment.weight"),
        Rule("bert/embeddings/position_embeddings", "embeddings.position"),
        Rule([f"{x}/kernel" for x in parts], "layers.{i}.qkv.weight", axis=1, transpose=True),
        Rule([f"{x}/bias" for x in parts], "layers.{i}.qkv.bias"),
    ]
    for scope, module, transpose in [
        (f"{layer}/attention/output/dense", "layers.{i}.project", transpose_projection),
        (f"{layer}/intermediate/dense", "layers.{i}.expand", True),
        (f"{layer}/output/dense", "layers.{i}.contract", True),
    ]:
        rules.append(Rule(f"{scope}/kernel", f"{module}.weight", transpose=transpose))
        rules.append(Rule(f"{scope}/bias", f"{module}.bias"))
    for scope, module in [
        ("bert/embeddings/LayerNorm", "embeddings.norm"),
        (f"{layer}/attention/output/LayerNorm", "layers.{i}.attention_norm"),
        (f"{layer}/output/LayerNorm", "layers.{i}.output_norm"),
    ]:
        rules += [
            Rule(f"{scope}/gamma", f"{module}.weight"),
            Rule(f"{scope}/beta", f"{module}.bias"),
        ]
    return WeightMap(*rules, only_a=["*/adam*", "beta{n}_power", "global_step"])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """TensorFlow's files, with the inputs that it was given and its output."""
    pytest.importorskip("tensorflow", reason="needs TensorFlow, an optional extra")
    from cases.tensorflow_bert.reference import save_and_run

    random, shape = np.random.RandomState(0), (ROWS, SIZES["length"])
    tokens, segments = (random.randint(below, size=shape) for below in (SIZES["vocab"], 2))
    attend = np.arange(SIZES["length"]) < [[11], [16]]
    inputs = [array.astype(np.int32) for array in (tokens, segments, attend)]
    folder = tmp_path_factory.mktemp("tensorflow")
    return folder, inputs, save_and_run(folder, inputs, **SIZES)


def check(capture, numerics, saved, file, mapping):
    folder, inputs, expected = saved
    bert = capture("cases.tensorflow_bert.model:encoder", rows=ROWS, **SIZES)
    run = bert.run(weights=mapping.convert(folder / file), inputs=[inputs])
    for name, weights in {"before": run.initial_weights, "after": run.weights}.items():
        numerics.weights(folder / file, weights, mapping, name=f"weights {name}", rtol=0, atol=0)
    numerics.tensors([expected], run.outputs, margin=DEFAULT_MARGIN)


@pytest.mark.parametrize("file", ["model.ckpt", "frozen.pb"])
def test_bert_equals_tensorflow(capture, numerics, saved, file):
    check(capture, numerics, saved, file, to_torch())


def test_a_square_matrix_left_untransposed_is_caught(capture, numerics, saved):
    with numerics.must_fail("outputs: "):
        check(capture, numerics, saved, "model.ckpt", to_torch(transpose_projection=False))
