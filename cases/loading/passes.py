"""Whole passes over the loaders. Each gives, for every instance, its batches of sample ids."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Iterable, List, Mapping, Sequence

import numpy as np
import torch

from cases.loading.loaders import SAMPLES, Images, host_loader, stream_loader
from harness import Unsupported

SIDE, SHARDS = 4, 8

Pass = List[List[np.ndarray]]


def in_memory(layouts: Sequence[Mapping[str, Any]], same_seed: bool = True) -> list[Pass]:
    """A pass for each layout, which holds options of `host_loader`."""
    return [
        [
            _ids(host_loader(**layout, instance=rank, side=SIDE, seed=0 if same_seed else rank))
            for rank in range(layout["instances"])
        ]
        for layout in layouts
    ]


def from_shards(
    layouts: Sequence[Mapping[str, Any]], stale_cache: bool = False
) -> list[dict[str, Pass]]:
    """For each layout, a pass that fills an empty cache, and one with nothing but the cache."""
    try:
        import webdataset
    except ImportError:
        raise Unsupported("needs the webdataset package in the target's Python") from None

    def one_pass(instances: int, **options: Any) -> Pass:
        # Plain paths would bypass the cache, which is for shards that have to be fetched.
        urls = [f"pipe:cat {shlex.quote(str(store / name))}" for name in names]
        shares = (urls[rank::instances] for rank in range(instances))
        streams = (webdataset.WebDataset(x, cache_dir=cache, shardshuffle=False) for x in shares)
        return [_ids(stream_loader(stream.map(_decoded), **options)) for stream in streams]

    found = []
    with TemporaryDirectory() as folder:
        store, away = Path(folder, "store"), Path(folder, "away")
        names = _write_shards(webdataset, store)
        for layout in layouts:
            with TemporaryDirectory(dir=folder) as cache:
                cold = one_pass(**layout)
                if stale_cache:
                    shutil.copyfile(*sorted(Path(cache).iterdir())[:2])
                store.rename(away)
                found.append({"cold": cold, "warm": one_pass(**layout)})
                away.rename(store)
    return found


def _write_shards(webdataset: Any, folder: Path) -> list[str]:
    folder.mkdir()
    pixels = Images(SIDE).pixels
    names = [f"shard-{number}.tar" for number in range(SHARDS)]
    for name, ids in zip(names, np.array_split(range(SAMPLES), SHARDS)):
        with (folder / name).open("wb") as file, webdataset.TarWriter(file, mtime=0) as shard:
            for id_ in ids:
                shard.write({"__key__": str(id_), "rgb": pixels[id_].tobytes()})
    return names


def _decoded(sample: Mapping[str, Any]) -> tuple[torch.Tensor, int]:
    pixels = np.frombuffer(sample["rgb"], np.uint8).reshape(3, SIDE, SIDE)
    return torch.from_numpy(pixels.copy()), int(sample["__key__"])


def _ids(loader: Iterable[Any]) -> list[np.ndarray]:
    """A sample that came with other pixels than its own, as from a reused buffer, gets id -1."""
    pixels = Images(SIDE).pixels
    batches = []
    try:
        for images, ids in loader:
            intact = (np.asarray(images) == pixels[np.asarray(ids)]).all(axis=(1, 2, 3))
            batches.append(np.where(intact, ids, -1))
    finally:
        if hasattr(loader, "terminate"):
            loader.terminate()
    return batches
