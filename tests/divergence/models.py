"""Tiny models whose `fault` names the one place that is wrong."""

import dataclasses

import torch
from torch import nn
from torch._inductor import config
from torch.utils.checkpoint import checkpoint

from harness import TorchModel

#: Inductor then calls torch's own kernels, and builds no C++. An older torch lacks these.
_OPTIONS = {"fallback_by_default": True, "use_joint_graph_passes": False}
NO_KERNELS = {key: value for key, value in _OPTIONS.items() if hasattr(config, key)}


class Faulty(nn.Module):
    #: Set by `described`.
    fault = ""
    only_compiled = False

    def has(self, fault):
        return self.fault == fault and (torch.compiler.is_compiling() or not self.only_compiled)


class Steeper(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 1.001


@dataclasses.dataclass
class Heads:
    first: torch.Tensor
    rest: dict


class Cell(Faulty):
    """Called twice. It gives a tuple."""

    def __init__(self):
        super().__init__()
        self.mix, self.drop = nn.Linear(8, 8), nn.Dropout(0.25)

    def forward(self, x, again):
        y = self.drop(self.mix(x))
        if again and self.has("second call"):
            y = y * 1.001
        if self.has("gradient"):
            y = Steeper.apply(y)
        return y.tanh(), None


class Residual(Faulty):
    """In place, with a buffer."""

    def __init__(self, breaks):
        super().__init__()
        self.breaks = breaks
        self.dense, self.norm, self.act = nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True)

    def forward(self, x):
        y = self.norm(self.dense(x))
        if self.breaks:
            torch._dynamo.graph_break()
        y += x * (1.001 if self.has("between") else 1.0)
        self.act(y)
        return y


class Split(Faulty):
    def forward(self, x):
        masked = x.masked_fill(torch.arange(8) > 5, -torch.inf)
        weights = masked.softmax(-1)
        if self.has("nan"):
            weights = (weights - 0.2).sqrt()
        other = x.sin() * (1.001 if self.has("dict") else 1.0)
        return Heads(weights, {"other": other})


class Net(Faulty):
    def __init__(self, breaks):
        super().__init__()
        self.cell, self.split = Cell(), Split()
        self.blocks = nn.ModuleList([Residual(breaks), Residual(breaks)])

    def forward(self, x):
        x, _ = checkpoint(self.cell, x, False, use_reentrant=False)
        x, _ = self.cell(x, again=True)
        for block in self.blocks:
            x = block(x)
        heads = self.split(x)
        return {"loss": (heads.first * x + heads.rest["other"]).square().mean()}


def described(module, where="", fault="", *, only_compiled=False, lr=0.1, dtype="float32"):
    planted = module.get_submodule(where)
    planted.fault, planted.only_compiled = fault, only_compiled
    dtype = getattr(torch, dtype)
    optimizer = torch.optim.Adam(module.to(dtype).parameters(), lr=lr)
    return TorchModel(
        module, lambda _: [torch.randn(16, 8).to(dtype)], optimizer, compile={"options": NO_KERNELS}
    )


def net(breaks=False, momentum=0.1, shift=0.0, **how):
    module = Net(breaks)
    module.blocks[1].norm.momentum = momentum
    module.blocks[1].dense.bias.data += shift
    return described(module, **how)


class Scale(Faulty):
    def forward(self, x):
        if self.has("rounding"):
            return x * 3 / 3
        return x * (1.2 if self.has("scale") else 1.0)


class Deep(nn.Module):
    def __init__(self, name, layers):
        super().__init__()
        self.name = name
        self.add_module(name, layers)

    def forward(self, x):
        return getattr(self, self.name)(x).float().square().mean()


def deep(nested=False, extra=False, **how):
    """Six layers, flat under one name or nested under another."""
    layers = [[nn.Linear(8, 8), nn.Tanh(), Scale()] for _ in range(6)]
    for dense, *_ in layers:
        nn.init.orthogonal_(dense.weight, 1.3)
    layers[3] += [nn.Softsign()] * extra
    if nested:
        return described(Deep("stack", nn.Sequential(*(nn.Sequential(*x) for x in layers))), **how)
    return described(Deep("body", nn.Sequential(*(x for layer in layers for x in layer))), **how)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.softmax = nn.Linear(8, 8), nn.Softmax(-1)

    def forward(self, x):
        query = self.query(x)
        scores = query @ x.t()
        weights = self.softmax(scores)
        return weights @ x


def _wrong_fusion(graph):
    for node in graph.nodes:
        if "softmax" in str(node.target) and "matmul" in str(node.args[0].target):
            node.update_arg(1, 0)


def fused_wrongly():
    """A pass of Inductor's spoils a softmax that directly follows a product."""
    config.pre_grad_custom_pass = _wrong_fusion
    return described(Deep("body", nn.Sequential(nn.Linear(8, 8), Attention(), nn.Linear(8, 8))))
