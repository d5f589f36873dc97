"""An embedding and two attention layers: in a pipeline, or in phases with the embedding split."""

from __future__ import annotations

import numpy as np
import popart

from cases.popart_net import Net
from harness import PopartModel

VOCABULARY, LENGTH, HIDDEN, LAYERS, IPUS = 64, 20, 64, 2, 2


def pipelined() -> PopartModel:
    net = Net()
    builder = net.builder
    tokens = net.indices("tokens", [LENGTH], below=VOCABULARY)
    with builder.nameScope("Embedding"), builder.virtualGraph(0), builder.pipelineStage(0):
        x = net.onnx.gather([net.weight("Table", VOCABULARY, HIDDEN), tokens])
    for layer in range(LAYERS):
        scope, ipu = builder.nameScope(f"Layer{layer}"), layer * IPUS // LAYERS
        with scope, builder.virtualGraph(ipu), builder.pipelineStage(ipu):
            x = net.attention(x, HIDDEN, split_qkv=False)
    options = popart.SessionOptions()
    options.virtualGraphMode = popart.VirtualGraphMode.Manual
    options.enablePipelining = True
    return net.model(x, options=options, iterations=IPUS, ipus=IPUS, micro_batch=1)


def phased(splits: int) -> PopartModel:
    """Each part of the embedding has a phase, so that only one is on the chip at a time."""
    net = Net()
    builder, rows = net.builder, VOCABULARY // splits
    tokens = net.indices("tokens", [LENGTH], below=VOCABULARY)
    x = None
    for phase in range(splits + LAYERS):
        with builder.virtualGraph(phase % IPUS), builder.executionPhase(phase):
            if phase < splits:
                with builder.nameScope(f"Embedding/Split{phase}"):
                    part = _lookup(net, tokens, phase * rows, rows)
                    x = part if x is None else net.onnx.add([x, part])
            else:
                with builder.nameScope(f"Encoder/Layer{phase - splits}"):
                    x = net.attention(x, HIDDEN, split_qkv=False)
    options = popart.SessionOptions()
    options.virtualGraphMode = popart.VirtualGraphMode.ExecutionPhases
    options.executionPhaseSettings.phases = splits + LAYERS
    options.executionPhaseSettings.stages = IPUS
    options.weightTensorLocationSettings.location.storage = popart.TensorStorage.OffChip
    return net.model(x, options=options, iterations=IPUS, ipus=IPUS, micro_batch=1)


def _lookup(net: Net, tokens: str, first: int, rows: int) -> str:
    """The embeddings of the tokens that this part holds, and zeros for the others."""
    onnx = net.onnx

    def constant(value: int) -> str:
        return onnx.constant(np.array(value, np.int32))

    local = onnx.sub([onnx.cast([tokens], "INT32"), constant(first)])
    inside = onnx.logical_and(
        [onnx.greater([local, constant(-1)]), onnx.less([local, constant(rows)])]
    )
    safe = onnx.mul([local, onnx.cast([inside], "INT32")])
    found = onnx.gather([net.weight("Table", rows, HIDDEN), safe])
    return onnx.mul([found, onnx.unsqueeze([onnx.cast([inside], "FLOAT")], [1])])
