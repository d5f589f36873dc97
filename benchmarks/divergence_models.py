"""Small models, and faults to plant in one of their modules, for benchmarks/divergence.py."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor, nn
from torch._inductor import decomposition, lowering
from torch._subclasses.functional_tensor import FunctionalTensor

from harness import TorchModel

SIZES = {
    "vocab_size": 128,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
}
NO_KERNELS = {
    "fallback_by_default": True,
    **{f"use_{when}_passes": False for when in ("pre_grad", "joint_graph", "post_grad")},
}


def _ours(name: str, function: str, *arguments: Any, **keywords: Any) -> TorchModel:
    module = __import__(f"cases.{name}.model", fromlist=[function])
    return getattr(module, function)(*arguments, **keywords)


def _transformer(kind: str, head: str, **settings: Any) -> TorchModel:
    import transformers

    config = getattr(transformers, f"{kind}Config")(**settings)
    model = getattr(transformers, f"{kind}{head}")(config).train()
    ids = torch.randint(SIZES["vocab_size"], (2, 16))
    mask = torch.ones_like(ids)
    mask[0, -3:] = 0
    inputs = {"input_ids": ids, "attention_mask": mask, "labels": ids}
    if head == "ForSequenceClassification":
        inputs["labels"] = torch.tensor([0, 1])
    if head == "ForImageClassification":
        inputs = {"pixel_values": torch.randn(4, 3, 32, 32), "labels": torch.randint(2, (4,))}
    return TorchModel(model, inputs, torch.optim.AdamW(model.parameters(), lr=1e-3))


MODELS: dict[str, Callable[[], TorchModel]] = {
    "mlp": partial(_ours, "mlp", "training", "adamw", "gelu"),
    "bert": partial(_ours, "bert", "tiny", checkpoint=True),
    "resnet": partial(_ours, "resnet", "training", norm="batch"),
    "vit": partial(_ours, "vit", "inference"),
    "llama": partial(_ours, "hugging_face", "llama_training"),
    "decoding": partial(_ours, "hugging_face", "llama_decoding"),
    "hf_bert": partial(_transformer, "Bert", "ForSequenceClassification", **SIZES),
    "t5": partial(
        _transformer,
        "T5",
        "ForConditionalGeneration",
        **{"vocab_size": 128, "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1},
        **{"num_heads": 4, "decoder_start_token_id": 0, "use_cache": False},
    ),
    "hf_resnet": partial(
        _transformer,
        "ResNet",
        "ForImageClassification",
        **{"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]},
    ),
    "gpt2": partial(_transformer, "GPT2", "LMHeadModel", **SIZES, use_cache=False),
}


def model(
    name: str,
    precision: str = "float32",
    kernels: bool = True,
    module: str = "",
    stage: str = "",
    fault: str = "",
    size: float = 0.0,
) -> TorchModel:
    """One of `MODELS`, with a fault in the result of a `module`, from that `stage` on.

    Args:
        precision: "float32", "bfloat16" or "autocast".
        kernels: If false, Inductor calls torch's own kernels, and compiles no C++.
        fault: One of `FAULTS`. With "backward " before it, it is in the result's gradient.
    """
    made = MODELS[name]()
    made = replace(made, autocast=torch.bfloat16 if precision == "autocast" else None)
    if precision == "bfloat16":
        made = _in_bfloat16(made)
    if not kernels:
        made.compile = {**(made.compile or {}), "options": NO_KERNELS}
    if fault:
        hook = partial(_plant, stage, fault, size)
        made.module.get_submodule(module).register_forward_hook(hook)
    return made


def _in_bfloat16(made: TorchModel) -> TorchModel:
    def inputs(step: int) -> Any:
        return torch.utils._pytree.tree_map_only(Tensor, cast, made.inputs_at(step))

    def cast(x: Tensor) -> Tensor:
        return x.bfloat16() if x.is_floating_point() else x

    made.module.bfloat16()
    return replace(made, inputs=inputs)


def _first_of(x: Tensor) -> Tensor:
    """True in the first element of the last axis."""
    return torch.arange(x.shape[-1]) == 0


FAULTS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "scale": lambda x, size: x * (1 + size),
    "offset": lambda x, size: x + size * x.abs().mean(),
    "channel": lambda x, size: torch.where(_first_of(x), x * (1 + size), x),
    "leak": lambda x, size: x + size * x.flip(-1),
    "nan": lambda x, _: torch.where(_first_of(x), torch.nan, x),
}


def _plant(stage: str, fault: str, size: float, _: nn.Module, __: Any, result: Any) -> Any:
    first = result[0] if isinstance(result, tuple) else result
    if fault.startswith("backward "):
        wrong = _WrongGradient.apply(first, stage, fault[len("backward ") :], size)
    else:
        wrong = _wrong(first, stage, fault, size)
    return (wrong, *result[1:]) if isinstance(result, tuple) else wrong


class _WrongGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, stage: str, fault: str, size: float) -> Tensor:
        ctx.how = stage, fault, size
        return x.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return _wrong(gradient, *ctx.how), None, None, None


def _wrong(x: Tensor, stage: str, fault: str, size: float) -> Tensor:
    if stage == "model" or (stage == "tracing" and torch.compiler.is_compiling()):
        return FAULTS[fault](x, size)
    if stage == "AOTAutograd":
        return _wrong_when_functional(x, fault, size)
    if stage == "decompositions":
        return _wrong_when_decomposed(x, fault, size)
    return _wrong_when_lowered(x, fault, size) if stage == "Inductor" else x


@torch.compiler.allow_in_graph
def _wrong_when_functional(x: Tensor, fault: str, size: float) -> Tensor:
    return FAULTS[fault](x, size) if isinstance(x, FunctionalTensor) else x.clone()


def _copying_op(name: str) -> Any:
    def copy(x: Tensor, fault: str, size: float) -> Tensor:
        return x.clone()

    schema = "(Tensor x, str fault, float size) -> Tensor"
    op = torch.library.custom_op(f"planted::{name}", copy, mutates_args=(), schema=schema)
    op.register_fake(copy)
    op.register_autograd(lambda _, gradient: (gradient, None, None))
    return getattr(torch.ops.planted, name).default


_wrong_when_decomposed, _wrong_when_lowered = _copying_op("decomposed"), _copying_op("lowered")
decomposition.decompositions[_wrong_when_decomposed] = lambda x, name, size: FAULTS[name](x, size)
decomposition.fast_random_decomps.cache_clear()


@lowering.register_lowering(_wrong_when_lowered)
def _lower(x: Any, fault: str, size: float) -> Any:
    assert fault == "scale", "only that one has a lowering"
    return lowering.mul(x, 1 + size)
