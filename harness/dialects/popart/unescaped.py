"""Reads PopART's JSON when a name holds a quote, backslash or newline, which it never escapes.

The layout around the strings is fixed, so each string ends where the next fixed text begins.
"""

from __future__ import annotations

import re
from typing import Any

# The space before the colon is PopART's own: no JSON library writes it.
_LAYOUT = re.compile(rb'\{"[^{]{0,4096}?" :\[(\{"type":"|\])', re.S)

_OLD_KEYS = r'(?:"(?:version|domain)":"[^"]*",)*'
_GRAPH = re.compile(r'[{,]"(.*?)" :\[', re.S)
_OP = re.compile(rf',?\{{"type":"([^"]*)",{_OLD_KEYS}"name":"(.*?)",{_OLD_KEYS}"inputs":\[', re.S)
_INPUT = re.compile(r',?\{"name":"(.*?)","shape":"([^"]*)","type":"(\w*)","index":"(\d+)"\}', re.S)
_OUTPUTS = re.compile(r'\],"outputs":\[')
_OUTPUT = re.compile(r',?\{"name":"(.*?)","index":"(\d+)"\}', re.S)
_ATTRIBUTES = re.compile(r'\],"attributes":\{')
_ATTRIBUTE = re.compile(r',?"([^"]*)":"(.*?)"(?=,"[^"]*":"|\}\}(?:,\{"type":"|\]))', re.S)
_OP_END = re.compile(r"\}\}")
_GRAPH_END = re.compile(r"\]")
_END = re.compile(r"\}\s*\Z")


def is_popart_layout(data: bytes) -> bool:
    return _LAYOUT.match(data) is not None


def scan(text: str) -> dict[str, list[Any]] | None:
    """What `json.loads` would give had the names been escaped. None if the layout breaks."""
    if text.count("\r\n") == text.count("\n"):
        text = text.replace("\r\n", "\n")
    position = 0

    def take(pattern: re.Pattern[str]) -> tuple[str, ...] | None:
        nonlocal position
        match = pattern.match(text, position)
        if match is None:
            return None
        position = match.end()
        return match.groups() or (match[0],)

    def repeated(pattern: re.Pattern[str]) -> list[Any]:
        return list(iter(lambda: take(pattern), None))

    graphs: dict[str, list[Any]] = {}
    while graph := take(_GRAPH):
        ops = graphs[graph[0]] = []
        while head := take(_OP):
            inputs, after_inputs = repeated(_INPUT), take(_OUTPUTS)
            outputs, after_outputs = repeated(_OUTPUT), take(_ATTRIBUTES)
            attributes = dict(repeated(_ATTRIBUTE))
            if not (after_inputs and after_outputs and take(_OP_END)):
                return None
            ops.append(
                {
                    "type": head[0],
                    "name": head[1],
                    "inputs": [dict(zip(("name", "shape", "type", "index"), i)) for i in inputs],
                    "outputs": [dict(zip(("name", "index"), o)) for o in outputs],
                    "attributes": attributes,
                }
            )
        if not take(_GRAPH_END):
            return None
    return graphs if take(_END) else None
