"""Seeded data. It depends on the step number alone, so every target and seed sees the same rows."""

from __future__ import annotations

import numpy as np
import torch

_STREAMS = ("training", "validation", "classes")


def generator(step: int, stream: str = "training") -> np.random.RandomState:
    # Unlike torch's generators and numpy's newer ones, this one is the same in every release.
    return np.random.RandomState([_STREAMS.index(stream), step])


def labelled(
    step: int,
    rows: int,
    shape: tuple[int, ...],
    *,
    classes: int,
    dtype: torch.dtype = torch.float,
    stream: str = "training",
) -> tuple[torch.Tensor, torch.Tensor]:
    """Samples and labels that can be learnt: each sample is its class's pattern, under noise."""
    random = generator(step, stream)
    labels = random.randint(classes, size=rows)
    samples = np.empty((rows, *shape), np.float32)
    for row, label in enumerate(labels):
        pattern = generator(label, "classes").standard_normal(shape)
        samples[row] = 0.6 * pattern + 0.8 * random.standard_normal(shape)
    return torch.from_numpy(samples).to(dtype), torch.from_numpy(labels).long()
