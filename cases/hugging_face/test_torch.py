"""Models that others wrote. Their baselines are of the `transformers` that docs/torch.md names."""

import numpy as np
import pytest

MODELS = "cases.hugging_face.model"
LAYERS = ["model/layers/0", "model/layers/1"]

pytestmark = [pytest.mark.compilers("torch"), pytest.mark.full]


def test_llama_training_recomputes_each_layer_in_bfloat16(capture, baseline):
    llama = capture(f"{MODELS}:llama_training")
    assert llama.ir.graph_breaks == 0
    for layer in LAYERS:
        assert llama.ir.select(family="matmul", scope=layer, during="recomputed")
    assert {op.outputs[0].dtype for op in llama.ir.select("aten.mm")} == {"bfloat16"}
    baseline.check(llama)


def test_llama_decoding_updates_its_cache_in_one_graph(capture, baseline):
    llama = capture(f"{MODELS}:llama_decoding")
    assert llama.ir.graph_breaks == 0
    assert len(llama.ir.select("aten.index_put")) == 2 * len(LAYERS)
    baseline.check(llama)


def test_bert_has_one_graph_for_any_length(capture, baseline):
    baseline.check(capture(f"{MODELS}:bert_any_length"))


@pytest.mark.live
def test_bert_runs_at_each_length_without_compiling_again(capture):
    run = capture(f"{MODELS}:bert_any_length").run(steps=12)
    assert not run.recompiles
    assert np.isfinite([step["logits"] for step in run.outputs]).all()
