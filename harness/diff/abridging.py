"""Lists that are cut short, as in "a, b and 2 more", and the items that each leaves out."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Sequence

from harness.text import listed, printable

#: For the comparison in progress: by its phrase, the rest of each list that was cut to it.
LEFT_OUT: ContextVar[dict[str, set[tuple[str, ...]]]] = ContextVar("left_out")


def abridged(words: Sequence[str], limit: int) -> str:
    phrase = listed(words, limit)
    if len(words) > limit:
        rest = tuple(map(printable, words[limit:]))
        LEFT_OUT.get({}).setdefault(printable(phrase), set()).add(rest)
    return phrase


def omitted(lines: Sequence[str]) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """Each cut list in these lines, with its rest. Not one that could be either of two lists."""
    text, found = "\n".join(lines), []
    for phrase, (rest, *others) in sorted(LEFT_OUT.get().items(), key=lambda item: -len(item[0])):
        if phrase in text and not others:
            found.append((phrase, rest))
        text = text.replace(phrase, "\n")
    return tuple(found)
