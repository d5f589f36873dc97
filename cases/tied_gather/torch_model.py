"""The tied embedding for `torch.compile`, which has no such pattern: the rewrite is spelt out."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from cases import torch_net
from cases.optimizers import Lamb
from harness import TorchModel

HIDDEN, VOCABULARY = 4, 20


class TiedEmbedding(nn.Module):
    def __init__(self, splits: int, fuse: bool, outline: bool) -> None:
        super().__init__()
        self.weight = torch_net.weight(HIDDEN, VOCABULARY)
        self.splits, self.fuse = splits, fuse
        self.gather = torch.compiler.nested_compile_region(tied_gather) if outline else tied_gather

    def forward(self, indices: Tensor) -> Tensor:
        slices = [part.contiguous() for part in self.weight.chunk(self.splits, 1)]
        if self.fuse:
            width = VOCABULARY // self.splits
            rows = sum(self.gather(part, indices - i * width) for i, part in enumerate(slices))
        else:
            rows = nn.functional.embedding(indices, self.weight.t())
        logits = torch.cat([rows @ part for part in slices], 1)
        return torch_net.l1(logits) if self.training else logits


def tied_gather(columns: Tensor, indices: Tensor) -> Tensor:
    """Rows from one slice, as it lies for the projection. Those of other slices are zero."""
    inside = (indices >= 0) & (indices < columns.shape[1])
    return columns.index_select(1, indices * inside).t() * inside[:, None]


def embedding(mode: str, splits: int, fuse: bool = True, outline: bool = False) -> TorchModel:
    """`mode` is "infer", "sgd" or "lamb". The projection is serialised into `splits` parts."""
    model = TiedEmbedding(splits, fuse, outline).train(mode != "infer")
    optimizer = {
        "infer": lambda _: None,
        "sgd": lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.9),
        "lamb": lambda weights: Lamb(weights, 0.1, betas=(0.1, 0.1), bias_correction=False),
    }[mode](model.parameters())
    return TorchModel(model, torch_net.indices(8, below=VOCABULARY), optimizer)
