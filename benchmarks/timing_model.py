"""The models that benchmarks/timing.py times. More layers are more real work.

`SLOWER_LIBRARY` stands for a library outside the project that has come to do more work for the
same source. It slows the accepted code and today's alike, and their eager steps too.
"""

import os

import torch
from torch import nn

from harness import TorchModel


class Repeated(nn.Module):
    def __init__(self, layer, count, *, loss=False):
        super().__init__()
        self.layer, self.loss = layer, loss
        self.count = count + int(os.environ.get("SLOWER_LIBRARY", 0))

    def forward(self, x):
        for _ in range(self.count):
            x = self.layer(x)
        return x.square().mean() if self.loss else x


class Product(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(nn.init.orthogonal_(torch.empty(width, width)))

    def forward(self, x):
        return (x @ self.weight).abs()


def products(layers):
    """Its time goes to a library's arithmetic."""
    return TorchModel(Repeated(Product(144), layers), [torch.randn(96, 144)])


def kernels(layers):
    """Its time goes to kernels that Inductor wrote."""
    layer = nn.Sequential(nn.Softmax(-1), nn.LayerNorm(512))
    return TorchModel(Repeated(layer, layers), [torch.randn(96, 512)])


def training(layers):
    """Its time goes to the framework's own calls, which feel a busy machine most."""
    module = Repeated(Product(32), layers, loss=True)
    optimizer = torch.optim.SGD(module.parameters(), lr=1e-6)
    return TorchModel(module, [torch.randn(8, 32)], optimizer=optimizer)
