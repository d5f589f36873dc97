"""The attention layers for `torch.compile`, with torch's own names and layout for the weights."""

from __future__ import annotations

from torch import nn

from cases import torch_net
from harness import TorchModel

LENGTH, HIDDEN = 20, 64


def layers(split_qkv: bool) -> TorchModel:
    model = nn.Sequential(*(torch_net.Attention(HIDDEN, split_qkv=split_qkv) for _ in range(2)))
    return TorchModel(model, torch_net.normal(LENGTH, HIDDEN))
