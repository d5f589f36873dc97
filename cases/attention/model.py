"""Two attention layers, with one weight for query, key and value, or with three."""

from __future__ import annotations

from cases.popart_net import Net
from harness import PopartModel

LENGTH, HIDDEN = 20, 64


def layers(split_qkv: bool) -> PopartModel:
    net = Net()
    x = net.input("x", [LENGTH, HIDDEN])
    for layer in range(2):
        with net.builder.nameScope(f"Layer{layer}"):
            x = net.attention(x, HIDDEN, split_qkv=split_qkv)
    return net.model(x, micro_batch=1)
