"""What Inductor finds out about the C++ compiler anew in each process, in over a second."""

from __future__ import annotations

import hashlib
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Callable

from torch._inductor import codecache, config


def share_probes(folder: Path) -> None:
    """Among this process's forks, by notes in the folder. A failure may pass, and is not noted."""
    codecache.torch_key()  # A hash of torch's source, which it keeps.
    vector_isa = sys.modules[codecache.pick_vec_isa.__module__].VecISA
    if check_build := getattr(vector_isa, "check_build", None):

        def check_once(isa: Any, code: str) -> bool:
            key = [str(isa), isa.build_arch_flags(), config.cpp.cxx, code]
            return bool(_noted(folder, key, lambda: "builds" * check_build(isa, code)))

        vector_isa.check_build = check_once
    if precompile := getattr(codecache, "_precompile_header", None):

        def precompile_once(header: str, command: str, **options: Any) -> str:
            build = partial(precompile, header, command, **options)
            path = _noted(folder, [header, command, sorted(map(str, options.items()))], build)
            return path if os.path.exists(path) else build()

        codecache._precompile_header = precompile_once


def _noted(folder: Path, key: Any, find: Callable[[], str]) -> str:
    note = folder / hashlib.sha256(repr(key).encode()).hexdigest()
    with suppress(OSError):
        return os.readlink(note)  # A link is written whole, or not at all.
    if found := find():
        with suppress(OSError):
            note.symlink_to(found)
    return found
