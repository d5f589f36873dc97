"""The layers and data that the PyTorch forms of the PopART cases share."""

from __future__ import annotations

from typing import Callable

import torch
from torch import Tensor, nn

from cases import synthetic


class Attention(nn.Module):
    def __init__(self, hidden: int, *, split_qkv: bool) -> None:
        super().__init__()
        widths = dict.fromkeys("qkv", hidden) if split_qkv else {"qkv": 3 * hidden}
        self.split_qkv = split_qkv
        for name, width in widths.items():
            self.add_module(name, nn.Linear(hidden, width, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (self.q(x), self.k(x), self.v(x)) if self.split_qkv else self.qkv(x).chunk(3, 1)
        return x + (q @ k.t()).softmax(1) @ v


def weight(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(shape))


def l1(x: Tensor) -> Tensor:
    return 0.1 * x.abs().sum()


def normal(*shape: int) -> Callable[[int], list[Tensor]]:
    return lambda step: [torch.from_numpy(synthetic.generator(step).normal(size=shape)).float()]


def indices(count: int, *, below: int) -> Callable[[int], list[Tensor]]:
    return lambda step: [torch.from_numpy(synthetic.generator(step).randint(below, size=count))]
