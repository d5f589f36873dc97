"""Stock `transformers` models, built from tiny configurations with no download and no wrapper."""

from __future__ import annotations

from typing import Any

import torch

import harness

try:
    import transformers
except ImportError:
    raise harness.Unsupported("needs transformers: pip install '.[transformers]'") from None

VOCABULARY = 128
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
}


def llama_training() -> harness.TorchModel:
    """With checkpointed layers, in bfloat16."""
    # Without this, Dynamo breaks the graph at each checkpointed layer, and runs the layer eagerly.
    torch._dynamo.config.skip_fwd_side_effects_in_bwd_under_checkpoint = True
    model = _llama(use_cache=False).train()
    model.gradient_checkpointing_enable({"use_reentrant": False})
    text = _text(length=16)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    inputs = {**text, "labels": text["input_ids"]}
    return harness.TorchModel(model, inputs, optimizer, autocast=torch.bfloat16)


def llama_decoding() -> harness.TorchModel:
    """One token after a prompt, with a static cache."""
    model = _llama().eval()
    prompt = _text(length=16)["input_ids"]
    cache = transformers.StaticCache(config=model.config, max_cache_len=32)
    with torch.no_grad():
        token = model(prompt, past_key_values=cache).logits[:, -1:].argmax(-1)
    inputs = {"input_ids": token, "past_key_values": cache, "use_cache": True}
    return harness.TorchModel(model, inputs, compile={"fullgraph": True})


def bert_any_length() -> harness.TorchModel:
    """Each step is longer than the last."""

    def inputs(step: int) -> dict[str, torch.Tensor]:
        text = _text(length=16 + step)
        for tensor in text.values():
            torch._dynamo.mark_dynamic(tensor, 1)
        return text

    model = transformers.BertForSequenceClassification(transformers.BertConfig(**SIZES))
    return harness.TorchModel(model.eval(), inputs)


def _llama(**settings: Any) -> torch.nn.Module:
    config = transformers.LlamaConfig(
        **SIZES, num_key_value_heads=2, tie_word_embeddings=True, **settings
    )
    return transformers.LlamaForCausalLM(config)


def _text(*, length: int) -> dict[str, torch.Tensor]:
    """Two rows, of which the first is padded."""
    ids = torch.randint(VOCABULARY, (2, length))
    mask = torch.ones_like(ids)
    mask[0, -3:] = 0
    return {"input_ids": ids, "attention_mask": mask}
