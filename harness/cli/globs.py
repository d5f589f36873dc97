"""Choosing cases with `--case`."""

from __future__ import annotations

from typing import Sequence

from harness.errors import HarnessError
from harness.store.history import matches
from harness.text import suggestion


def matching(ids: set[str], globs: Sequence[str], noun: str) -> set[str]:
    """The ids that match any glob, or all if none is given. Raises for a glob that matches none."""
    for glob in globs:
        if not any(matches(case, glob) for case in ids):
            raise HarnessError(f"no {noun} fits {glob!r}.{suggestion(glob, ids)}")
    return {case for case in ids if not globs or any(matches(case, glob) for glob in globs)}
