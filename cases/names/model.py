"""Awkward names. PopART writes them into its JSON unescaped, and keys the root graph by its own."""

from __future__ import annotations

from cases.popart_net import Net
from harness import PopartModel

OP_NAMES = {
    "plain": "layer",
    "graph": "layer",
    "quote": 'the "first" layer',
    "backslash": "blocks\\new\\x0",
    "newline": "two\nlines",
    "markup": "</script><b>=1+1 层é",
}


def named(kind: str) -> PopartModel:
    net = Net()
    if kind == "graph":
        net.builder.setGraphName("my_model")
    x = net.input("x", [4, 4])
    product = net.onnx.matmul([x, net.weight("w", 4, 4)], OP_NAMES[kind])
    return net.model(net.onnx.relu([product]))
