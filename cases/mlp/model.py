"""Three dense layers: the smallest model that trains."""

from __future__ import annotations

import torch
from torch import nn

from cases import portable, synthetic
from cases.layers import Classifier
from harness import TorchModel

FEATURES, CLASSES = 32, 10


def training(
    optimizer: str,
    activation: str = "relu",
    width: int = 64,
    *,
    micro_batch: int = 4,
    lr: float = 0.01,
    lr_decay: float = 1.0,
) -> TorchModel:
    """`optimizer` is "sgd", "adamw" or "lamb". Each step multiplies the rate by `lr_decay`."""
    batching = portable.Batching(micro_batch, accumulation=2)
    options = portable.options(batching)
    act = portable.choose("activation", activation, {"relu": nn.ReLU, "gelu": nn.GELU})
    model = Classifier(
        nn.Linear(FEATURES, width), act(), nn.Linear(width, width), act(), nn.Linear(width, CLASSES)
    )
    made = portable.optimizer(optimizer, model, lr=lr)
    scheduler = None if lr_decay == 1 else torch.optim.lr_scheduler.ExponentialLR(made, lr_decay)
    rows = batching.rows(training=True)
    return TorchModel(
        model,
        lambda step: synthetic.labelled(step, rows, (FEATURES,), classes=CLASSES),
        made,
        scheduler,
        options,
    )
