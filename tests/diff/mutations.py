"""Real IR with one field changed: every field of every kind of op, one at a time."""

import json
import re

from harness.diff import compare
from harness.errors import HarnessError

# Names, generated ids, and what follows from a body.
MEANINGLESS = {"scope", "aliases", "modifies", "matmulSerialSlice"}
MEANINGLESS |= {"randomReferenceId", "bufferid", "hostStreamTensorId"}
OTHERS = {
    "NO": "YES",
    "YES": "NO",
    "none": "1",
    "Checkpoint": "Undefined",
    "Undefined": "Checkpoint",
    "Normal": "Subgraph",
    "Subgraph": "Normal",
    "FLOAT": "FLOAT16",
}


def another(value):
    if value in OTHERS:
        return OTHERS[value]
    changed = re.sub(r"\d+(?=\D*$)", lambda number: str(int(number[0]) + 1), value)
    return changed if changed != value else "[2]" if value == "[]" else f"{value}2"


def edits(op):
    """What is changed, the object that holds it, its key, and the new value. None drops the key."""
    yield "type", op, "type", "Other"
    yield "an extra attribute", op["attributes"], "extra", "1"
    for key, value in op["attributes"].items():
        if key not in MEANINGLESS:
            yield key, op["attributes"], key, another(value)
            if value != "none":
                yield f"{key} dropped", op["attributes"], key, None
    for side in ("inputs", "outputs"):
        for operand in op[side][:1] + op[side][1:][-1:]:
            where = f"{side}[{operand['index']}]"
            for key in sorted(operand.keys() - {"name"}):
                value = "999" if key == "index" else another(operand[key])
                yield f"{where}.{key}", operand, key, value
            yield f"{where} dropped", op, side, [each for each in op[side] if each is not operand]
    extra = {"name": "extra", "shape": "[3]", "type": "FLOAT", "index": "999"}
    yield "an extra input", op, "inputs", [*op["inputs"], extra]
    yield "an extra output", op, "outputs", [*op["outputs"], {"name": "extra", "index": "999"}]


def mutants(text, seen, types=None):
    """Each change and the text with it, but for the kinds of change that `seen` holds."""
    graphs = json.loads(text)
    for graph, ops in graphs.items():
        for op in ops:
            if types and op["type"] not in types:
                continue
            context = re.match("[a-zA-Z]*", graph)[0], op["attributes"].get("recompute")
            for what, holder, key, value in list(edits(op)):
                kind = (op["type"], what, context)
                if kind not in seen:
                    seen.add(kind)
                    original = dict(holder)
                    holder[key] = value
                    if value is None:
                        del holder[key]
                    yield kind, json.dumps(graphs)
                    holder.clear()
                    holder.update(original)


def outcome(program, mutant):
    try:
        diff = compare(program, mutant)
    except HarnessError:
        return "refused"
    if diff.equal or "has no name" in str(diff):
        return "equal" if diff.equal else "unnamed"
    return "major" if diff.major else "minor"
