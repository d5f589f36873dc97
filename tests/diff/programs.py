"""Small PopART programs, written out as the compiler would."""

import gzip
import json
import random
import re
from functools import lru_cache
from pathlib import Path

from harness.dialects import load
from tests.recordings import recording

TORCH = Path(__file__).parents[1] / "ir"


@lru_cache(maxsize=None)
def real(name):
    """A recording of SDK 3.4, or a capture of PyTorch's."""
    return load(TORCH / f"{name}.json.gz") if name.startswith("torch-") else recording("3.4", name)


def captured(name):
    """By torch 2.13, of `cases.mlp`, or of `cases.bert` with a vocabulary of 256.

    "plain" is BERT with no checkpoints. All but "base" have a line changed: see test_causes.py.
    """
    path = Path(__file__).parent / "torch" / f"{name}.json.gz"
    return gzip.decompress(path.read_bytes()).decode()


class Builder:
    """`builder.Add(x, y)` adds an op, and gives its output, of the first operand's shape."""

    def __init__(self):
        self.ops, self.forms = [], {}
        self.scope, self.ipu = "", 0

    def tensor(self, name, shape=(8, 8), dtype="FLOAT"):
        self.forms[name] = (shape, dtype)
        return name

    def op(self, op_type, *inputs, shape=None, dtype=None, **attributes):
        first = self.forms[inputs[0]] if inputs else ((8, 8), "FLOAT")
        name = f"{self.scope}{op_type}:{len(self.ops)}"
        output = self.tensor(name, first[0] if shape is None else shape, dtype or first[1])
        attributes = {"__ipu_number": self.ipu, **attributes}
        self.ops.append(
            {
                "type": op_type,
                "name": "",
                "inputs": [self._operand(index, name) for index, name in enumerate(inputs)],
                "outputs": [{"name": output, "index": "0"}],
                "attributes": {key: str(value) for key, value in attributes.items()},
            }
        )
        return output

    def __getattr__(self, op_type):
        return lambda *inputs, **attributes: self.op(op_type, *inputs, **attributes)

    def copy(self, tensor, ipu):
        route = {"__ipu_number": "none", "__sourceIpus": f"[{self.ipu}]", "__destIpu": ipu}
        self.ipu = ipu
        return self.op("IpuCopy", tensor, **route)

    def stashed(self, tensor, depth=3):
        shape = self.forms[tensor][0]
        buffer = self.Stash(tensor, shape=(depth, *shape), stashSize=depth)
        return self.Restore(buffer, shape=shape, stashSize=depth)

    def done(self):
        return {"maingraph": self.ops}

    def _operand(self, index, name):
        shape, dtype = self.forms[name]
        shape = f"[{' '.join(map(str, shape))}]"
        return {"name": name, "shape": shape, "type": dtype, "index": str(index)}


def layers(middle=lambda b, x, n: b.Relu(x), count=24, shape=(8, 8)):
    """Identical residual layers. `middle` is given the builder, a tensor and the layer's number."""
    b = Builder()
    x = b.tensor("x", shape)
    for n in range(count):
        b.scope = f"layer{n}/"
        y = middle(b, b.MatMul(x, b.tensor(f"up{n}", shape)), n)
        x = b.Add(b.MatMul(y, b.tensor(f"down{n}", shape)), x)
    b.scope = ""
    b.Nll(x)
    return b.done()


def scrambled(document, seed=0):
    """A program of one graph, with random names and in a random order."""
    rng, names = random.Random(seed), {}
    (ops,) = json.loads(json.dumps(document)).values()
    for op in ops:
        op["name"] = ""
        for tensor in op["inputs"] + op["outputs"]:
            tensor["name"] = names.setdefault(tensor["name"], f"t{rng.getrandbits(64):x}")
    rng.shuffle(ops)
    return {"maingraph": ops}


def renumbered(text):
    return re.sub(r"subgraph\((\d+)\)", lambda match: f"subgraph({900 - int(match[1])})", text)


def said(findings):
    return [(finding.kind, finding.count, finding.summary) for finding in findings]
