"""The memory of each IPU, from the profile of Poplar's compile. It has never run: see ipu.md."""

from __future__ import annotations

import json
import os
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Sequence

from harness.child.adapter import Adapter, FailureKind, Unsupported

_OPTIONS = "POPLAR_ENGINE_OPTIONS"


def tile_memory(adapter: Adapter) -> dict[str, Any]:
    """Compile the engine. Gives a tile's `capacity` in bytes, and the figures of the `ipus`."""
    if find_spec("pva") is None:
        raise Unsupported("its Python cannot import pva, which reads Poplar's profiles")
    import pva

    with TemporaryDirectory() as folder:
        ours = {
            "autoReport.directory": folder,
            "autoReport.outputGraphProfile": "true",
            "debug.allowOutOfMemory": "true",
        }
        os.environ[_OPTIONS] = json.dumps({**json.loads(os.environ.get(_OPTIONS) or "{}"), **ours})
        try:
            adapter.compile_executable(cache=None)
        except Exception as error:  # A model that does not fit has still written its profile.
            profiled = any(Path(folder).rglob("profile.pop"))
            if not profiled or adapter.failure_kind(error) != FailureKind.OUT_OF_MEMORY:
                raise
        profile = next(Path(folder).rglob("profile.pop"), None)
        if profile is None:
            raise Unsupported("Poplar wrote no profile. Is `compileEngine` off?")
        compilation = pva.openReport(str(profile)).compilation
        memories = [tile.memory for tile in compilation.tiles]
        tiles = [(memory.total.includingGaps, memory.alwaysLiveBytes) for memory in memories]
        ipus = by_ipu(tiles, len(compilation.ipus))
        return {"capacity": compilation.target.bytesPerTile, "ipus": ipus}


def by_ipu(tiles: Sequence[tuple[int, int]], ipus: int) -> list[dict[str, int]]:
    """From each tile's total and always-live bytes. Tiles are numbered through all the IPUs."""
    size, found = len(tiles) // ipus, []
    for first in range(0, size * ipus, size):
        totals, always_live = zip(*tiles[first : first + size])
        found.append(
            {
                "fullest_tile": first + totals.index(max(totals)),
                "tile_bytes": max(totals),
                "total_bytes": sum(totals),
                "always_live_bytes": sum(always_live),
            }
        )
    return found
