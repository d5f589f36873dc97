"""Optimisers that PopTorch has and torch lacks."""

from __future__ import annotations

from typing import Any, Iterable

import torch


class Lamb(torch.optim.Optimizer):
    """LAMB (You et al., 2019): Adam's update, scaled for each weight by |weight| / |update|.

    The defaults are PopTorch's. Without `bias_correction` this is PopART's `LambNoBias`. In a
    parameter group with `joined`, the parameters are slices of one serialised weight, and share
    the ratio of the whole.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        bias_correction: bool = True,
        max_weight_norm: float = 65500.0,
        joined: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "bias_correction": bias_correction,
            "max_weight_norm": max_weight_norm,
            "joined": joined,
        }
        super().__init__(params, defaults)

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            trained = [weight for weight in group["params"] if weight.grad is not None]
            wholes = [trained] if group["joined"] and trained else [[each] for each in trained]
            for slices in wholes:
                updates = [self._adam_update(weight, group) for weight in slices]
                weight_norm = min(_norm(slices), group["max_weight_norm"])
                update_norm = _norm(updates)
                trust = weight_norm / update_norm if weight_norm and update_norm else 1.0
                for weight, update in zip(slices, updates):
                    weight.sub_(update, alpha=group["lr"] * trust)

    def _adam_update(self, weight: torch.Tensor, group: dict[str, Any]) -> torch.Tensor:
        state = self.state[weight]
        if not state:
            state.update(step=0, exp_avg=torch.zeros_like(weight))
            state.update(exp_avg_sq=torch.zeros_like(weight))
        state["step"] += 1
        beta1, beta2 = group["betas"]
        mean = state["exp_avg"].lerp_(weight.grad, 1 - beta1)
        square = state["exp_avg_sq"].lerp_(weight.grad.square(), 1 - beta2)
        if group["bias_correction"]:
            mean = mean / (1 - beta1 ** state["step"])
            square = square / (1 - beta2 ** state["step"])
        return mean / (square.sqrt() + group["eps"]) + group["weight_decay"] * weight


def _norm(slices: Iterable[torch.Tensor]) -> float:
    return sum(float(each.float().square().sum()) for each in slices) ** 0.5
