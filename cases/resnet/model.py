"""A residual network with batch or group normalisation."""

from __future__ import annotations

from functools import partial
from typing import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cases import portable, synthetic
from cases.layers import Classifier
from harness import TorchModel

NORMS = {"batch": nn.BatchNorm2d, "group": partial(nn.GroupNorm, 4)}


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, norm: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.second = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.first_norm, self.second_norm = norm(channels), norm(channels)

    def forward(self, x: Tensor) -> Tensor:
        y = F.relu(self.first_norm(self.first(x)))
        return F.relu(x + self.second_norm(self.second(y)))


def training(
    norm: str,
    replicas: int = 1,
    *,
    blocks: Sequence[int] = (3,),
    channels: int = 16,
    stem_stride: int = 1,
    image: int = 32,
    classes: int = 10,
    half: bool = False,
    micro_batch: int = 2,
    accumulation: int = 2,
    iterations: int = 1,
) -> TorchModel:
    """`blocks` has a count for each stage; a new stage halves the image and doubles the channels.

    The stages of ResNet-18 are `blocks=(2, 2, 2, 2), channels=64, stem_stride=2, image=224`.
    """
    batching = portable.Batching(micro_batch, accumulation, replicas, iterations)
    options = portable.options(batching)
    make_norm = portable.choose("norm", norm, NORMS)
    layers = [nn.Conv2d(3, channels, 3, stem_stride, padding=1), nn.MaxPool2d(2)]
    for stage, count in enumerate(blocks):
        if stage:
            layers.append(nn.Conv2d(channels, 2 * channels, 1, stride=2))
            channels *= 2
        layers += [ResidualBlock(channels, make_norm) for _ in range(count)]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]
    dtype = portable.REDUCED_PRECISION if half else torch.float
    model = Classifier(*layers).to(dtype)
    rows = batching.rows(training=True)
    return TorchModel(
        model,
        lambda step: synthetic.labelled(
            step, rows, (3, image, image), classes=classes, dtype=dtype
        ),
        portable.optimizer("sgd", model, lr=0.1),
        options=options,
    )
