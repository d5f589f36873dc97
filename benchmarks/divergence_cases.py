"""The tests that benchmarks/divergence.py runs: planted faults, which fail, and sound models."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

import pytest

from harness.plugin.captures import Capture
from harness.runner import Runner

MODEL = "benchmarks.divergence_models:model"
CACHE_VARIABLE = "DIVERGENCE_CACHE"
#: No fault in these, and no run of them, was looked at before the search was finished.
HELD_BACK = ("vit", "decoding", "t5", "hf_resnet", "gpt2")
SEEDS = range(3)


class Fault(NamedTuple):
    name: str
    module: str
    #: "model" is a fault of a second model, found by `equivalent`. The rest are found by `eager`.
    stage: str
    fault: str
    size: float
    precision: str = "float32"
    #: Whether Inductor builds C++ kernels. It does so for every fault of its own.
    kernels: bool = False

    @property
    def id(self) -> str:
        return "-".join(map(str, self[:6])).replace(" ", "_")


BERT, LLAMA = "bert.encoder.layer", "model.layers"
FAULTS = [
    Fault("mlp", "body.2", "Inductor", "scale", 0.001, kernels=True),
    Fault("mlp", "body.1", "Inductor", "backward scale", 0.001, kernels=True),
    Fault("mlp", "body.3", "Inductor", "scale", 0.1, "bfloat16", kernels=True),
    Fault("mlp", "body.0", "tracing", "offset", 0.001),
    Fault("mlp", "body.3", "AOTAutograd", "backward channel", 0.01),
    Fault("mlp", "body.4", "decompositions", "leak", 0.001),
    Fault("mlp", "body.1", "decompositions", "nan", 0),
    Fault("mlp", "body.2", "tracing", "backward nan", 0),
    Fault("mlp", "body.2", "tracing", "backward scale", 0.05, "autocast"),
    Fault("mlp", "body.3", "model", "scale", 0.001),
    Fault("mlp", "body.1", "model", "backward leak", 0.1),
    Fault("bert", "layers.0.expand", "tracing", "scale", 0.001),
    Fault("bert", "layers.0.dropout", "tracing", "backward scale", 0.001),
    Fault("bert", "layers.0", "AOTAutograd", "offset", 0.001),
    Fault("bert", "embeddings.norm", "decompositions", "backward leak", 0.001),
    Fault("bert", "layers.0.qkv", "tracing", "leak", 0.1, "bfloat16"),
    Fault("bert", "heads.transform", "model", "channel", 0.01),
    Fault("resnet", "body.4.first_norm", "tracing", "scale", 0.001),
    Fault("resnet", "body.4", "tracing", "backward scale", 0.001),
    Fault("resnet", "body.4.second", "AOTAutograd", "channel", 0.01),
    Fault("resnet", "body.0", "tracing", "backward leak", 0.01),
    Fault("llama", f"{LLAMA}.1.mlp.act_fn", "tracing", "scale", 0.001),
    Fault("llama", f"{LLAMA}.0.self_attn", "tracing", "backward scale", 0.001),
    Fault("llama", f"{LLAMA}.1.input_layernorm", "tracing", "scale", 0.1, "autocast"),
    Fault("llama", f"{LLAMA}.0.mlp.up_proj", "Inductor", "scale", 0.001, kernels=True),
    Fault("hf_bert", f"{BERT}.1.attention.self.value", "tracing", "offset", 0.001),
    Fault("hf_bert", f"{BERT}.0.intermediate", "tracing", "backward channel", 0.01),
    Fault("hf_bert", f"{BERT}.0.output.dense", "tracing", "backward scale", 0.1, "bfloat16"),
    Fault("vit", "layers.2.project", "tracing", "scale", 0.001),
    Fault("vit", "layers.0.attention_norm", "AOTAutograd", "channel", 0.01),
    Fault("vit", "layers.3", "decompositions", "leak", 0.001),
    Fault("vit", "layers.1.contract", "Inductor", "scale", 0.001, kernels=True),
    Fault("vit", "patches", "model", "offset", 0.001),
    Fault("vit", "layers.1.qkv", "tracing", "nan", 0),
    Fault("vit", "layers.1.output_norm", "tracing", "leak", 0.1, "bfloat16"),
    Fault("decoding", f"{LLAMA}.0.self_attn.v_proj", "tracing", "scale", 0.001),
    Fault("decoding", f"{LLAMA}.1.mlp", "tracing", "offset", 0.01),
    Fault("t5", "encoder.block.0.layer.1.DenseReluDense.wi", "tracing", "scale", 0.001),
    Fault("t5", "decoder.block.0.layer.1.EncDecAttention", "tracing", "backward leak", 0.001),
    Fault("hf_resnet", "resnet.embedder.pooler", "tracing", "backward scale", 0.001),
    Fault("hf_resnet", "resnet.encoder.stages.1.layers.0.shortcut", "AOTAutograd", "scale", 0.001),
    Fault("gpt2", "transformer.h.1.mlp.c_fc", "tracing", "backward offset", 0.01),
    Fault("gpt2", "transformer.h.0.attn.c_proj", "tracing", "scale", 0.1, "autocast"),
    Fault("gpt2", "transformer.h.0.ln_2", "model", "scale", 0.001),
]
SOUND = [
    *(
        (name, precision)
        for name in ("mlp", "bert", "resnet")
        for precision in ("float32", "bfloat16")
    ),
    *(("mlp", "autocast"), ("llama", "float32"), ("llama", "autocast"), ("hf_bert", "bfloat16")),
    *(("vit", "float32"), ("vit", "bfloat16"), ("decoding", "float32"), ("t5", "bfloat16")),
    *(("hf_resnet", "float32"), ("gpt2", "bfloat16")),
]


@pytest.fixture(autouse=True)
def _kernels_kept_between_runs(monkeypatch):
    if folder := os.environ.get(CACHE_VARIABLE):
        monkeypatch.setattr(Runner, "cache", lambda *_: Path(folder))


@pytest.fixture
def uncaptured(capture, monkeypatch):
    """A comparison with eager reads no IR, and capturing it would double the benchmark's time."""

    def case(**parameters):
        monkeypatch.setattr(Capture, "_compile", lambda _: None)
        return capture(MODEL, **parameters)

    return case


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.id)
def test_fault(capture, uncaptured, numerics, fault):
    if fault.stage == "model":
        sound = capture(MODEL, name=fault.name, precision=fault.precision, kernels=fault.kernels)
        planted = capture(MODEL, **fault._asdict())
        numerics.equivalent(sound, planted, trains=fault.name != "vit", atol=1e-7)
    else:
        numerics.eager(uncaptured(**fault._asdict()))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name, precision", SOUND)
def test_sound(uncaptured, numerics, name, precision, seed):
    numerics.eager(uncaptured(name=name, precision=precision), steps=2, seed=seed)
