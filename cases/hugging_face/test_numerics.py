"""The compiled `transformers` models compute what the eager ones do."""

import pytest

pytestmark = [pytest.mark.compilers("torch"), pytest.mark.full, pytest.mark.live]


@pytest.mark.parametrize("model", ["llama_training", "llama_decoding"])
def test_agrees_with_eager(capture, numerics, model):
    numerics.eager(capture(f"cases.hugging_face.model:{model}"), steps=2)
