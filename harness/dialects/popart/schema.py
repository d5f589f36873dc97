"""PopART's JSON as it is written: graphs of ops whose every leaf is a string."""

from __future__ import annotations

import json
import re
from typing import Any, Dict, List, Mapping, Tuple, Union

import msgspec

from harness.dialects.popart.unescaped import is_popart_layout, scan
from harness.errors import HarnessError, NotIr


class RawInput(msgspec.Struct, frozen=True, gc=False):
    name: str
    shape: str
    type: str
    index: Union[str, int]


class RawOutput(msgspec.Struct, frozen=True, gc=False):
    name: str
    index: Union[str, int]


class RawOp(msgspec.Struct, frozen=True, gc=False):
    type: str
    name: str
    inputs: Tuple[RawInput, ...]
    outputs: Tuple[RawOutput, ...]
    # Left undecoded: a large program has only a few hundred distinct sets of attributes.
    attributes_json: msgspec.Raw = msgspec.field(name="attributes")

    @property
    def attributes(self) -> dict[str, Any]:
        try:
            return _ATTRIBUTES.decode(self.attributes_json)
        except msgspec.ValidationError:
            raise HarnessError(f"the attributes of a {self.type} op are not an object") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise HarnessError(f"the attributes of a {self.type} op are damaged: {error}") from None
        except RecursionError:
            raise HarnessError(f"the attributes of a {self.type} op nest too deeply") from None

    def shadowed(self) -> dict[str, Any]:
        """PopART writes some keys twice. Where the two disagree, the first must not be lost."""
        pairs = _PAIRS.decode(bytes(self.attributes_json).decode())
        last = dict(pairs)
        if len(last) == len(pairs):
            return {}
        return {f"{key} (first)": value for key, value in pairs if str(value) != str(last[key])}


Graphs = Mapping[str, Tuple[RawOp, ...]]

_GRAPHS = msgspec.json.Decoder(Dict[str, Tuple[RawOp, ...]])
_ATTRIBUTES = msgspec.json.Decoder(Dict[str, Any])
_PAIRS = json.JSONDecoder(object_pairs_hook=list, parse_int=str)
_BYTE = re.compile(r"\(byte (\d+)\)")


def decode_graphs(data: bytes) -> Graphs:
    try:
        graphs = _decode(data)
    except msgspec.ValidationError as error:
        raise NotIr(f"this is JSON, but not PopART IR: {error}") from None
    except msgspec.DecodeError as error:
        raise NotIr(_syntax_problem(data, str(error))) from None
    except UnicodeDecodeError:
        raise NotIr("the text is neither UTF-8 nor UTF-16") from None
    except RecursionError:
        raise HarnessError("this is JSON, but nested too deeply to be PopART IR") from None
    if not any(graphs.values()):
        raise HarnessError("this is JSON, but it holds no graph with any op")
    return graphs


def _decode(data: bytes) -> Graphs:
    # PopART escapes nothing, so in its own layout a backslash is only ever part of a name.
    unescaped = is_popart_layout(data)
    try:
        if not (unescaped and b"\\" in data):
            return _GRAPHS.decode(data)
    except msgspec.DecodeError:
        if not unescaped:
            raise
    graphs: Dict[str, List[Any]] | None = scan(data.decode())
    if graphs is None and not data.rstrip().endswith(b"]}"):
        raise msgspec.DecodeError("truncated")
    return _GRAPHS.decode(data if graphs is None else msgspec.json.encode(graphs))


def _syntax_problem(data: bytes, message: str) -> str:
    if "truncated" in message:
        return f"the IR is truncated: it stops after {len(data):,} bytes, before its end"
    position = _BYTE.search(message)
    line = data.count(b"\n", 0, int(position[1])) + 1 if position else 1
    return f"{message}, on line {line}"
