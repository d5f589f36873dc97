"""Names and quantities, spelt for people."""

from __future__ import annotations

from difflib import get_close_matches
from typing import Iterable, Sequence


def printable(text: str) -> str:
    """One line with no control characters, so that a name cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def clipped(text: str, length: int) -> str:
    """At most `length` characters. The middle goes, as both ends of a name tell more."""
    return text if len(text) <= length else f"{text[: length // 2]}...{text[3 - length // 2 :]}"


def common_prefix_length(one: str, other: str) -> int:
    return next(
        (i for i, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other))
    )


def listed(words: Sequence[str], limit: int | None = None) -> str:
    """Such as "a, b and c", or with a limit of 1, "a and 2 more"."""
    if limit is not None and len(words) > limit:
        words = [*words[:limit], f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def size(count: float) -> str:
    return _scaled(count, 1024, (" B", " KiB", " MiB", " GiB", " TiB"))


def quantity(count: float) -> str:
    return _scaled(count, 1000, ("", "k", "M", "G", "T", "P"))


def number(value: float) -> str:
    """Four significant digits, or from 1,000 up the whole number."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no known word is close."""
    # Of two names that differ only in case, the one whose first letter is like the word's.
    ranked = sorted(known, key=lambda name: (name[:1].isupper() == word[:1].isupper(), name))
    spelling = {name.lower(): name for name in ranked}
    close = get_close_matches(word.lower(), spelling, n=3)
    return f" Did you mean {' or '.join(repr(spelling[c]) for c in close)}?" if close else ""


def _scaled(count: float, step: int, units: tuple[str, ...]) -> str:
    power = 0
    while abs(count) >= step and power < len(units) - 1:
        count, power = count / step, power + 1
    return f"{count:.{1 if power else 0}f}{units[power]}"
