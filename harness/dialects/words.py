"""The lists of op types and attributes that the dialects keep beside their code."""

from __future__ import annotations

from pathlib import Path


def read_words(module: str, name: str) -> frozenset[str]:
    """From `name`.txt beside the file `module`: a heading, then words separated by commas."""
    _heading, _, words = Path(module).with_name(f"{name}.txt").read_text("utf-8").partition("\n")
    return frozenset(word.strip() for word in words.split(","))
