"""LAMB on a serialised weight: its norms must still be taken over the whole weight."""

from __future__ import annotations

import popart

from cases.popart_net import Net, accumulating, lamb
from harness import PopartModel


def serialised(splits: int, whole_norms: bool = True) -> PopartModel:
    """Without `whole_norms`, each slice is scaled by its own norms, which is not LAMB."""
    net = Net()
    y = net.onnx.matmul([net.input("x", [4, 20]), net.weight("weight", 20, 8)])
    net.serialise(y, splits)
    patterns = popart.Patterns()
    patterns.enablePattern("LambSerialisedWeight", whole_norms)
    return net.model(net.l1(y), lamb(), options=accumulating(2, outline=False), patterns=patterns)
