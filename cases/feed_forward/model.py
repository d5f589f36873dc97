"""BERT's feed-forward block, in inference and under three forms of SGD."""

from __future__ import annotations

import popart

from cases.popart_net import Net
from harness import PopartModel

SEQUENCES, LENGTH = 4, 128


def block(mode: str, hidden: int = 768, weight_decay: float = 0.1) -> PopartModel:
    """`mode` is "infer", "sgd", "momentum" or "weight_decay"."""
    net = Net()
    y = net.feed_forward(net.input("x", [SEQUENCES * LENGTH, hidden]), hidden)
    if mode == "infer":
        return net.model(y, micro_batch=SEQUENCES)
    settings = {
        "sgd": {},
        "momentum": {"defaultMomentum": (0.984375, False)},
        "weight_decay": {"defaultWeightDecay": (weight_decay, True)},
    }[mode]
    optimizer = popart.SGD({"defaultLearningRate": (0.001, True), **settings})
    if mode == "weight_decay":
        for tensor in net.vectors:
            optimizer.insertSpecific(tensor, {"weightDecay": (0.0, True)})
    return net.model(net.l1(y), optimizer, micro_batch=SEQUENCES)
