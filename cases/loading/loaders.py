"""Host data loaders: PopTorch's on an SDK, and torch's otherwise. They need no device."""

from __future__ import annotations

from typing import Any, Iterable

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from cases import portable, synthetic

SAMPLES, WORKERS = 10_000, 2


class Images(Dataset):
    """Each item is an 8-bit image and its id."""

    def __init__(self, side: int) -> None:
        self.pixels = synthetic.generator(0).randint(0, 256, (SAMPLES, 3, side, side), np.uint8)

    def __len__(self) -> int:
        return SAMPLES

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return torch.from_numpy(self.pixels[index]), int(index)


def host_loader(
    asynchronous: bool = False,
    instances: int = 1,
    instance: int = 0,
    drop_last: bool = True,
    batch_size: int = 31,
    side: int = 32,
    seed: int = 0,
) -> Iterable[Any]:
    """One instance's share of the images, shuffled. All instances must have the same `seed`."""
    images = Images(side)
    if portable.ON_IPU:
        options = portable.poptorch.Options().randomSeed(seed)
        options.Distributed.configureProcessId(instance, instances)
        return _poptorch_loader(options, images, batch_size, asynchronous, drop_last, shuffle=True)
    sampler = DistributedSampler(images, instances, instance, seed=seed, drop_last=drop_last)
    workers = WORKERS if asynchronous else 0
    return DataLoader(images, batch_size, sampler=sampler, drop_last=drop_last, num_workers=workers)


def stream_loader(
    stream: Any, *, asynchronous: bool, drop_last: bool, batch_size: int
) -> Iterable[Any]:
    """Batches from a WebDataset that already holds just this instance's shards."""
    if portable.ON_IPU:
        options = portable.poptorch.Options()
        options.Distributed.disable()
        return _poptorch_loader(options, stream, batch_size, asynchronous, drop_last)
    if not asynchronous:
        return DataLoader(stream, batch_size, drop_last=drop_last)
    import webdataset

    # Each worker ends on a short batch of its own, so the batches are formed again afterwards.
    loader = webdataset.WebLoader(stream, batch_size=batch_size, num_workers=WORKERS)
    return loader.unbatched().batched(batch_size, partial=not drop_last)


def _poptorch_loader(
    options: Any, data: Any, batch_size: int, asynchronous: bool, drop_last: bool, **more: Any
) -> Iterable[Any]:
    modes = portable.poptorch.DataLoaderMode
    if asynchronous:
        # Plain `Async` has buffers of one shape, and so cannot give a short batch.
        whole = drop_last and isinstance(data, Images)
        more.update(mode=modes.Async if whole else modes.AsyncRebatched, num_workers=WORKERS)
    return portable.poptorch.DataLoader(options, data, batch_size, drop_last=drop_last, **more)
