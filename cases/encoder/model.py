"""The same encoder layers over two IPUs, in each of PopART's ways of sharing them out."""

from __future__ import annotations

from typing import Any

import popart

from cases.popart_net import Net, accumulating
from harness import PopartModel

LENGTH, HIDDEN, IPUS = 20, 64, 2


def training(execution: str, layers: int = 4) -> PopartModel:
    """`execution` is "pipelined", "explicit" (a pipeline spelt out in the IR) or "phased"."""
    phased = {"pipelined": False, "explicit": False, "phased": True}[execution]
    net = Net()
    builder = net.builder
    x = net.input("x", [LENGTH, HIDDEN])
    for layer in range(layers):
        ipu = layer % IPUS if phased else layer * IPUS // layers
        when = builder.executionPhase(layer) if phased else builder.pipelineStage(ipu)
        with builder.nameScope(f"Layer{layer}"), builder.virtualGraph(ipu), when:
            x = net.feed_forward(net.attention(x, HIDDEN, split_qkv=False), HIDDEN)
            if layer == layers - 1:
                x = net.l1(x)
    options = _in_phases(layers) if phased else _pipelined(explicit=execution == "explicit")
    optimizer = popart.ConstSGD(0.01)
    return net.model(x, optimizer, options=options, iterations=2, ipus=IPUS, micro_batch=1)


def _in_phases(phases: int) -> Any:
    options = accumulating(4, outline=True)
    options.virtualGraphMode = popart.VirtualGraphMode.ExecutionPhases
    options.executionPhaseSettings.phases = phases
    options.executionPhaseSettings.stages = IPUS
    options.explicitRecomputation = False
    options.weightTensorLocationSettings.location.storage = popart.TensorStorage.OffChip
    return options


def _pipelined(*, explicit: bool) -> Any:
    options = accumulating(4, outline=True)
    options.virtualGraphMode = popart.VirtualGraphMode.Manual
    options.enablePipelining = True
    options.autoRecomputation = popart.RecomputationType.Pipeline
    if explicit:
        options.enableExplicitIR(True)
    return options
