"""The feed-forward block in eager torch. It shares no code with the compiled forms."""

from __future__ import annotations

import math
from typing import Any, Mapping, Sequence

import torch
from torch import Tensor, nn


class FeedForward(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.expand = nn.Linear(hidden, 4 * hidden)
        self.contract = nn.Linear(4 * hidden, hidden)
        self.norm = nn.LayerNorm(hidden, eps=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        y = self.expand(x)
        # PopART's GELU is this approximation, which the torch of older SDKs lacks.
        y = 0.5 * y * (1 + torch.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y**3)))
        return self.norm(x + self.contract(y))


def run(
    weights: Mapping[str, Any],
    inputs: Sequence[Any],
    *,
    lr: float = 0.0,
    momentum: float = 0.0,
    weight_decay: float = 0.0,
) -> dict[str, Any]:
    """Each step's output, or with a learning rate its loss; and the weights at the end."""
    model = FeedForward(inputs[0].shape[1])
    model.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
    velocities = dict.fromkeys(model.parameters(), 0.0)
    outputs = []
    for x in inputs:
        y = model(torch.from_numpy(x))
        loss = 0.1 * y.abs().sum()
        outputs.append(loss if lr else y)
        gradients = torch.autograd.grad(loss, list(velocities))
        for weight, gradient in zip(velocities, gradients):
            decay = weight_decay * weight.data if weight.dim() > 1 else 0.0
            velocities[weight] = momentum * velocities[weight] + gradient + decay
            weight.data -= lr * velocities[weight]
    return {"outputs": outputs, "weights": model.state_dict()}
