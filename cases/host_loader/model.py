"""The host's share of image training: crop, flip, normalise and batch."""

from __future__ import annotations

from typing import Any, Iterable

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from cases import portable, synthetic

#: Distinct pictures held in memory. Decoding and disks are left out: they are not the SDK's.
PICTURES = 64


class Augmented(Dataset):
    def __init__(self, length: int, image: int, eight_bit: bool) -> None:
        self.length, self.image, self.eight_bit = length, image, eight_bit
        side = image + image // 7
        pixels = synthetic.generator(0).randint(256, size=(PICTURES, 3, side, side), dtype=np.uint8)
        self.pictures = torch.from_numpy(pixels)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        picture = self.pictures[index % PICTURES]
        spare = picture.shape[-1] - self.image + 1
        top, left = index % spare, index // spare % spare
        crop = picture[:, top : top + self.image, left : left + self.image]
        crop = crop.flip(-1) if index % 2 else crop.contiguous()
        if not self.eight_bit:
            crop = (crop / 127.5 - 1).to(portable.REDUCED_PRECISION)
        return crop, index % 1000


def images(
    *,
    image: int = 32,
    length: int = 4096,
    micro_batch: int = 8,
    accumulation: int = 4,
    workers: int = 0,
    eight_bit: bool = False,
) -> Iterable[Any]:
    """PopTorch's loader under an SDK, and PyTorch's otherwise. A batch is one host step's rows."""
    dataset = Augmented(length, image, eight_bit)
    batching = portable.Batching(micro_batch, accumulation)
    shared = {"num_workers": workers, "persistent_workers": workers > 0, "drop_last": True}
    if not portable.ON_IPU:
        return DataLoader(dataset, batching.rows(training=True), **shared)
    import poptorch

    return poptorch.DataLoader(portable.options(batching), dataset, micro_batch, **shared)
