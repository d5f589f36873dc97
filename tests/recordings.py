"""The committed recordings, by short name."""

import json
from functools import lru_cache
from itertools import product
from pathlib import Path

from harness.dialects import load
from harness.store import Baselines

SDKS = ("2.6", "3.1", "3.4")
BASELINES = Baselines(Path(__file__).resolve().parent.parent / "baselines")
DATA = Path(__file__).resolve().parent / "ir" / "data"
CASES = {
    "attention-fused_qkv": "attention.layers-split_qkv=false",
    "attention-split_qkv": "attention.layers-split_qkv=true",
    "bert-checkpoint": "bert.pretraining",
    "bert-checkpoint-4_ipus": "bert.pretraining-layers_per_ipu=0_1_1_1",
    "bert-checkpoint-float_partials": "bert.pretraining-half_partials=false",
    "bert-checkpoint-no_outlining": "bert.pretraining-outline=false",
    "bert-no_checkpoint": "bert.pretraining-checkpoint=false",
    "bert-no_checkpoint-no_outlining": "bert.pretraining-checkpoint=false-outline=false",
    "bert24-checkpoint": "bert.pretraining-layers_per_ipu=3_7_7_7",
    "bert24-checkpoint-no_outlining": "bert.pretraining-layers_per_ipu=3_7_7_7-outline=false",
    "control_flow": "control_flow.loop_then_branch",
    "mlp-adamw": "mlp.training-optimizer=adamw",
    "mlp-lamb": "mlp.training-optimizer=lamb",
    "mlp-sgd": "mlp.training-optimizer=sgd",
    "mlp-sgd-gelu": "mlp.training-activation=gelu-optimizer=sgd",
    "mlp-sgd-wide": "mlp.training-optimizer=sgd-width=96",
    "resnet-batch_norm": "resnet.training-norm=batch",
    "resnet-group_norm": "resnet.training-norm=group",
    "resnet-group_norm-2_replicas": "resnet.training-norm=group-replicas=2",
    "vit-infer": "vit.inference",
    "vit-train": "vit.training",
}
for _kind in ("plain", "graph", "quote", "backslash", "newline", "markup"):
    CASES[f"named-{_kind}"] = f"names.named-kind={_kind}"
for _mode in ("infer", "sgd", "momentum", "weight_decay"):
    CASES[f"feed_forward-{_mode}"] = f"feed_forward.block-mode={_mode}"
for _execution in ("pipelined", "explicit", "phased"):
    CASES[f"encoder-{_execution}"] = f"encoder.training-execution={_execution}"
for _splits in (1, 2, 4):
    CASES[f"lamb_serialised-{_splits}_splits"] = f"lamb.serialised-splits={_splits}"
for (_kind, _eight_bit), _bits in product([("8bit", "true"), ("host", "false")], ["fp16", "fp32"]):
    _parameters = f"eight_bit={_eight_bit}-precision={_bits}"
    CASES[f"image_input-{_kind}-{_bits}"] = f"image_input.doubled-{_parameters}"
for _mode, _splits in product(["infer", "sgd", "lamb"], [1, 4]):
    _name, _case = f"tied_gather-{_mode}-{_splits}_splits", "tied_gather.embedding"
    CASES[f"{_name}-fused"] = f"{_case}-mode={_mode}-splits={_splits}"
    CASES[f"{_name}-plain"] = f"{_case}-fuse=false-mode={_mode}-splits={_splits}"
    if _splits == 4 and _mode != "lamb":
        CASES[f"{_name}-fused-outlined"] = f"{_case}-mode={_mode}-outline=true-splits=4"


@lru_cache(maxsize=None)
def bare_ir(baseline_set, case):
    """PopART's own text, without the settings and values that were captured with it."""
    store = BASELINES.open_set(baseline_set)
    text = store.blob(store.get(case)).decode()
    return json.loads(text)["ir"] if text.startswith('{"ir_harness_popart"') else text


def recording_text(sdk, name):
    return bare_ir(f"poplar-{sdk}-ipu2", CASES[name])


@lru_cache(maxsize=None)
def recording(sdk, name):
    return load(recording_text(sdk, name), scheduled=True)
