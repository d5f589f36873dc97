"""A vision transformer, pipelined over four IPUs.

ViT-B/16 is `layers_per_ipu=(3, 3, 3, 3), hidden=768, heads=12, image=224, patch=16`.
"""

from __future__ import annotations

import math
from typing import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cases import portable, synthetic
from cases.layers import EncoderLayer
from harness import TorchModel

CLASSES = 10


class Vit(nn.Module):
    def __init__(self, *, layers: int, hidden: int, heads: int, image: int, patch: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, hidden, patch, stride=patch)
        self.position = nn.Parameter(0.02 * torch.randn((image // patch) ** 2, hidden))
        self.layers = nn.ModuleList(EncoderLayer(hidden, heads, 0.0) for _ in range(layers))
        self.classifier = nn.Linear(hidden, CLASSES)

    def forward(
        self, images: Tensor, labels: Tensor | None = None
    ) -> Tensor | tuple[Tensor, Tensor]:
        x = self.patches(images).flatten(2).transpose(1, 2) + self.position
        for layer in self.layers:
            x = layer(x)
        logits = self.classifier(x.mean(1))
        return logits if labels is None else (logits, F.cross_entropy(logits, labels))


def training(
    *,
    checkpoint: bool = True,
    layers_per_ipu: Sequence[int] = (1, 1, 1, 1),
    hidden: int = 64,
    heads: int = 4,
    image: int = 32,
    patch: int = 8,
    micro_batch: int = 2,
    accumulation: int = 8,
    replicas: int = 1,
    lr: float = 0.03,
    cosine_steps: int = 0,
) -> TorchModel:
    """Gives logits and the loss. With `cosine_steps`, the rate falls to 0 over that many steps."""
    batching = portable.Batching(micro_batch, accumulation, replicas)
    options = portable.options(batching)
    model = _placed(
        layers_per_ipu, checkpoint, hidden=hidden, heads=heads, image=image, patch=patch
    )
    optimizer = portable.optimizer("sgd", model, lr=lr, momentum=0.9)
    scheduler = None
    if cosine_steps:
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: (1 + math.cos(math.pi * min(step / cosine_steps, 1))) / 2
        )
    rows = batching.rows(training=True)
    return TorchModel(
        model, lambda step: _images(step, rows, image, "training"), optimizer, scheduler, options
    )


def inference(
    *,
    layers_per_ipu: Sequence[int] = (1, 1, 1, 1),
    hidden: int = 64,
    heads: int = 4,
    image: int = 32,
    patch: int = 8,
    micro_batch: int = 2,
    replicas: int = 1,
    iterations: int = 4,
) -> TorchModel:
    """Gives logits for images that training never sees."""
    batching = portable.Batching(micro_batch, replicas=replicas, iterations=iterations)
    options = portable.options(batching, output_mode="All")
    model = _placed(layers_per_ipu, False, hidden=hidden, heads=heads, image=image, patch=patch)
    rows = batching.rows(training=False)
    return TorchModel(
        model.eval(), lambda step: _images(step, rows, image, "validation")[:1], options=options
    )


def validation_labels(steps: int, rows: int = 8) -> list[Tensor]:
    """The right answers to the first steps of `inference`."""
    return [_images(step, rows, 1, "validation")[1] for step in range(steps)]


def _placed(layers_per_ipu: Sequence[int], checkpoint: bool, **sizes: int) -> Vit:
    model = Vit(layers=sum(layers_per_ipu), **sizes).to(portable.REDUCED_PRECISION)
    portable.begin_block(model.patches, "Patches", ipu=0)
    portable.place(model.layers, layers_per_ipu, checkpoint=checkpoint)
    return model


def _images(step: int, rows: int, side: int, stream: str) -> tuple[Tensor, Tensor]:
    dtype = portable.REDUCED_PRECISION
    return synthetic.labelled(
        step, rows, (3, side, side), classes=CLASSES, dtype=dtype, stream=stream
    )
