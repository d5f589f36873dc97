"""The estimate of peak memory, against what the allocator saw in real compiled steps."""

import sys
from itertools import accumulate
from pathlib import Path

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import harness
from harness.child.torch_compiled import capture_in_process
from harness.ir.liveness import live_bytes, peak
from harness.text import size


class Stack(nn.Module):
    def __init__(self, layers, *, checkpointed=False):
        super().__init__()
        self.layers, self.checkpointed = nn.ModuleList(layers), checkpointed

    def forward(self, x):
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.checkpointed else layer(x)
        return x.square().mean() if self.training else x


def mlp():
    return [nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64)) for _ in range(4)]


def transformer():
    return [nn.TransformerEncoderLayer(64, 4, 256, dropout=0, batch_first=True) for _ in range(2)]


def convolutions():
    return [nn.Sequential(nn.Conv2d(16, 16, 3, padding=1), nn.ReLU()) for _ in range(3)]


MODELS = {
    "MLP, inference": lambda: (Stack(mlp()).eval(), (2048, 64)),
    "MLP, training": lambda: (Stack(mlp()), (2048, 64)),
    "MLP, checkpointed": lambda: (Stack(mlp(), checkpointed=True), (2048, 64)),
    "transformer, training": lambda: (Stack(transformer()), (16, 128, 64)),
    "convolutions, training": lambda: (Stack(convolutions()), (8, 16, 64, 64)),
}


def measured(module, x):
    """The weights and the input, and the most that one step had allocated besides."""
    compiled = torch.compile(module)

    def step():
        with torch.set_grad_enabled(module.training):
            result = compiled(x)
        if module.training:
            result.backward()

    step()
    module.zero_grad()
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return max(accumulate(changes)) + sum(each.nbytes for each in (x, *module.parameters()))


def main():
    print(f"{'':24}{'measured':>10}{'from kernels':>20}{'from the graph':>20}")
    for name, build in MODELS.items():
        torch.manual_seed(0)
        module, shape = build()
        x = torch.randn(shape)
        optimizer = torch.optim.SGD(module.parameters(), lr=0.1) if module.training else None
        text, _ = capture_in_process(harness.TorchModel(module, (x,), optimizer), None)
        program, truth = harness.load(text), measured(module, x)
        estimates = peak(program).bytes, max(live_bytes(program))
        cells = (f"{size(each)} ({each / truth - 1:+.0%})" for each in estimates)
        print(f"{name:24}{size(truth):>10}" + "".join(f"{cell:>20}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
