"""The library on stock `transformers` models. The counts follow from their configurations."""

import pytest

from harness.query import library, op
from tests.query.programs import LLAMA, captured

LAYERS = 2
#: Each layer has attention and a feed-forward block, and a residual around each.
STACK = {"attention": LAYERS, "feed_forward": LAYERS, "residual_norm": 2 * LAYERS}
#: A decoder's layers also attend to the encoder.
TWO_STACKS = {"attention": 3 * LAYERS, "feed_forward": 2 * LAYERS, "residual_norm": 5 * LAYERS}
TIED = {"tied_gather": 1}
CHECKPOINTED_LLAMA = {**STACK, **TIED, "sparse_accumulate": 1, "checkpoints": LAYERS}
COUNTS = {
    LLAMA: CHECKPOINTED_LLAMA,
    "llama-training-checkpointed-eager-bfloat16-2.14": CHECKPOINTED_LLAMA,
    # Tables of words, positions and token types.
    "bert-training-checkpointed-2.13": {**STACK, "sparse_accumulate": 3, "checkpoints": LAYERS},
    "gpt2-training-2.13": {**STACK, **TIED, "fused_qkv": LAYERS, "sparse_accumulate": 2},
    "phi3-inference-2.13": {**STACK, **TIED, "fused_qkv": LAYERS},
    "vit-inference-bfloat16-2.14": STACK,
    # Attention and the feed-forward block are side by side, with one norm.
    "cohere-inference-eager-2.14": {**STACK, **TIED, "residual_norm": LAYERS},
    # Each stack looks up the shared words, and position biases of its own.
    "t5-training-eager-2.14": {**TWO_STACKS, "tied_gather": 2, "sparse_accumulate": 4},
    "whisper-training-2.13": {**TWO_STACKS, **TIED, "sparse_accumulate": 2},
    # Depths of 2 and 1. The first block of each stage has a projection shortcut.
    "resnet-inference-bfloat16-2.14": {"residual_norm": 3},
}


@pytest.mark.parametrize("name", COUNTS)
def test_counts(name):
    model = captured(name)
    found = {pattern: len(model.find(pattern)) for pattern in model.dialect.patterns}
    found["checkpoints"] = len(model.checkpoints())
    assert {pattern: count for pattern, count in found.items() if count} == COUNTS[name]


def test_a_gated_block_names_its_parts():
    block = captured(LLAMA).find("feed_forward", scope="model/layers/1").one()
    modules = [
        block[part].scope.rpartition("/")[2] for part in ("expand", "activation", "contract")
    ]
    assert modules == ["gate_proj", "act_fn", "down_proj"]


def test_checkpoints_are_the_layers_results_and_attention_has_its_module():
    llama, layers = captured(LLAMA), ["model/layers/0", "model/layers/1"]
    assert llama.checkpoints().values("scope") == layers
    assert llama.find("attention").values("scope") == [f"{layer}/self_attn" for layer in layers]


def test_a_pooler_and_its_classifier_are_no_block():
    scopes = captured("bert-training-checkpointed-2.13").find("feed_forward").values("scope")
    assert scopes == [f"bert/encoder/layer/{number}/output/dense" for number in range(LAYERS)]


def test_a_pattern_may_use_the_librarys_names_for_its_own_parts():
    vit = captured("vit-inference-bfloat16-2.14")
    residual = op("aten.add", op("aten.add").named("expand"), library.feed_forward)
    assert len(vit.find(residual)) == LAYERS
