"""The model that benchmarks/timing.py times. More layers are more real work."""

import torch
from torch import nn

from harness import TorchModel

ROWS, WIDTH = 128, 192


class Stack(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers
        self.weight = nn.Parameter(nn.init.orthogonal_(torch.empty(WIDTH, WIDTH)))

    def forward(self, x):
        for _ in range(self.layers):
            x = (x @ self.weight).abs()
        return x


def stack(layers):
    return TorchModel(Stack(layers), [torch.randn(ROWS, WIDTH)])
