"""The feed-forward block for `torch.compile`, with the weights laid out as PopART has them."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cases import torch_net
from harness import TorchModel

ROWS = 4 * 128


class FeedForward(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        shapes = {"1/W": (hidden, 4 * hidden), "1/B": (4 * hidden,), "2/W": (4 * hidden, hidden)}
        shapes.update(dict.fromkeys(["2/B", "Gamma", "Beta"], (hidden,)))
        for name, shape in shapes.items():
            self.register_parameter(f"FF/{name}", torch_net.weight(*shape))

    def forward(self, x: Tensor) -> Tensor:
        w1, b1, w2, b2, scale, shift = self.parameters()
        y = x + F.gelu(x @ w1 + b1, approximate="tanh") @ w2 + b2
        y = F.group_norm(y, 1, scale, shift, 1e-3)
        return torch_net.l1(y) if self.training else y


def block(
    hidden: int, lr: float = 0.0, momentum: float = 0.0, weight_decay: float = 0.0
) -> TorchModel:
    """With a learning rate it trains. Only the matrices decay."""
    model = FeedForward(hidden).train(lr > 0)
    inputs = torch_net.normal(ROWS, hidden)
    if not model.training:
        return TorchModel(model, inputs)
    matrices, vectors = ([w for w in model.parameters() if w.dim() == rank] for rank in (2, 1))
    groups = [{"params": matrices, "weight_decay": weight_decay}, {"params": vectors}]
    return TorchModel(model, inputs, torch.optim.SGD(groups, lr=lr, momentum=momentum))
