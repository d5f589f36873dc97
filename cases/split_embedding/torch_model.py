"""Both models for `torch.compile`. It has no stages or phases, so only their weights differ."""

from __future__ import annotations

from collections import OrderedDict

from torch import Tensor, nn

from cases import torch_net
from harness import TorchModel

VOCABULARY, LENGTH, HIDDEN, LAYERS = 64, 40, 64, 2


class SplitEmbedding(nn.ModuleList):
    def forward(self, tokens: Tensor) -> Tensor:
        rows = VOCABULARY // len(self)
        found = (
            part(tokens % rows) * (tokens // rows == i)[:, None] for i, part in enumerate(self)
        )
        return sum(found)


def pipelined() -> TorchModel:
    return _model(embedding=nn.Embedding(VOCABULARY, HIDDEN), layers=_layers())


def phased(splits: int) -> TorchModel:
    parts = SplitEmbedding(nn.Embedding(VOCABULARY // splits, HIDDEN) for _ in range(splits))
    return _model(embedding=parts, encoder=_layers())


def _layers() -> nn.Module:
    return nn.Sequential(*(torch_net.Attention(HIDDEN, split_qkv=False) for _ in range(LAYERS)))


def _model(**modules: nn.Module) -> TorchModel:
    tokens = torch_net.indices(LENGTH, below=VOCABULARY)
    return TorchModel(nn.Sequential(OrderedDict(modules)), tokens)
