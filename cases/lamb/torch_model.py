"""LAMB on a serialised weight, for `torch.compile`: each slice is a parameter of its own."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from cases import torch_net
from cases.optimizers import Lamb
from harness import TorchModel


class Serialised(nn.Module):
    def __init__(self, splits: int) -> None:
        super().__init__()
        whole = torch_net.weight(20, 8)
        self.slices = nn.ParameterList(part.detach().clone() for part in whole.chunk(splits, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch_net.l1(torch.cat([x @ part for part in self.slices], 1))


def serialised(splits: int, whole_norms: bool = True) -> TorchModel:
    """Without `whole_norms`, each slice wrongly gets a trust ratio of its own."""
    model = Serialised(splits)
    settings = {"betas": (0.1, 0.1), "bias_correction": False, "joined": whole_norms}
    return TorchModel(model, torch_net.normal(8, 20), Lamb(model.parameters(), 0.1, **settings))
