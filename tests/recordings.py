"""The committed recordings, by short name."""

import gzip
from functools import lru_cache
from pathlib import Path

from harness.ir import load

SDKS = ("2.6", "3.1", "3.4")


@lru_cache(maxsize=None)
def recording_text(sdk, name):
    (path,) = Path(__file__).parents[2].glob(f"shared/ir/recorded/{sdk}/*/{name}.json.gz")
    return gzip.decompress(path.read_bytes()).decode()


@lru_cache(maxsize=None)
def recording(sdk, name):
    return load(recording_text(sdk, name), scheduled=True)
