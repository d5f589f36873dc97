"""An embedding and a projection that share one weight, which PopART's TiedGather pattern fuses."""

from __future__ import annotations

import popart

from cases.popart_net import Net, accumulating, lamb
from harness import PopartModel

HIDDEN, VOCABULARY = 4, 20


def embedding(mode: str, splits: int, fuse: bool = True, outline: bool = False) -> PopartModel:
    """`mode` is "infer", "sgd" or "lamb". The projection is serialised into `splits` parts."""
    net = Net()
    weight = net.weight("weight", HIDDEN, VOCABULARY)
    table = net.onnx.transpose([weight])
    rows = net.onnx.gather([table, net.indices("indices", [4], below=VOCABULARY)])
    logits = net.onnx.matmul([rows, weight])
    net.serialise(logits, splits)
    patterns = popart.Patterns()
    patterns.enablePattern("TiedGather", fuse)
    patterns.enablePattern("TiedGatherAccumulate", fuse)
    if mode == "infer":
        return net.model(logits, options=accumulating(1, outline=outline), patterns=patterns)
    optimizer = {
        "sgd": popart.SGD({"defaultLearningRate": (0.1, True), "defaultMomentum": (0.9, True)}),
        "lamb": lamb(),
    }[mode]
    options = accumulating(2, outline=outline)
    return net.model(net.l1(logits), optimizer, options=options, patterns=patterns)
