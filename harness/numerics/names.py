"""Patterns for weight names: `{i}` stands for a number, and `*` for any text."""

from __future__ import annotations

import re
from itertools import count
from typing import Mapping, Sequence

_PLACEHOLDER = re.compile(r"(\{[A-Za-z_][A-Za-z_0-9]*\}|\*)")


class NamePattern:
    def __init__(self, text: str) -> None:
        self.text = text
        pieces = _PLACEHOLDER.split(text)
        stars = count()
        self._literals = pieces[::2]
        self._keys = [f"any{next(stars)}" if p == "*" else f"n_{p[1:-1]}" for p in pieces[1::2]]
        expression = re.escape(self._literals[0])
        for position, key in enumerate(self._keys):
            if key in self._keys[:position]:
                expression += f"(?P={key})"
            else:
                expression += f"(?P<{key}>{'[0-9]+' if key.startswith('n_') else '.*'})"
            expression += re.escape(self._literals[position + 1])
        self._expression = re.compile(expression, re.DOTALL)

    @property
    def placeholders(self) -> frozenset[str]:
        return frozenset(self._keys)

    def match(self, name: str) -> dict[str, str] | None:
        found = self._expression.fullmatch(name)
        return found.groupdict() if found else None

    def fill(self, values: Mapping[str, str]) -> str:
        filled = (values[key] + text for key, text in zip(self._keys, self._literals[1:]))
        return self._literals[0] + "".join(filled)


def patterns(names: str | Sequence[str]) -> list[NamePattern]:
    return [NamePattern(name) for name in ([names] if isinstance(names, str) else names)]
