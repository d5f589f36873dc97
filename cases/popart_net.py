"""A PopART builder with the layers, weights and data that the PopART cases share."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
import popart

from harness import PopartModel


class Net:
    """Weights follow the run's seed. Data depends on the step alone, so all variants share it."""

    def __init__(self) -> None:
        self.builder = popart.Builder()
        self.onnx, self.graphcore = self.builder.aiOnnx, self.builder.aiGraphcore
        #: Biases and norm parameters.
        self.vectors: list[str] = []
        self._inputs: dict[str, tuple[list[int], Callable[[Any, list[int]], Any]]] = {}

    def input(self, name: str, shape: list[int]) -> str:
        return self._input(name, "FLOAT", shape, lambda r, s: r.normal(size=s).astype(np.float32))

    def indices(self, name: str, shape: list[int], *, below: int) -> str:
        return self._input(name, "UINT32", shape, lambda r, s: r.randint(0, below, s, np.uint32))

    def flag(self, name: str) -> str:
        return self._input(name, "BOOL", [], lambda r, s: r.randint(0, 2, s, bool))

    def weight(self, name: str, *shape: int) -> str:
        values = np.random.normal(0, 0.02, shape).astype(np.float32)
        tensor = self.builder.addInitializedInputTensor(values, name)
        if len(shape) == 1:
            self.vectors.append(tensor)
        return tensor

    def dense(self, name: str, x: str, rows: int, columns: int) -> str:
        with self.builder.nameScope(name):
            product = self.onnx.matmul([x, self.weight("W", rows, columns)])
            return self.onnx.add([product, self.weight("B", columns)])

    def feed_forward(self, x: str, hidden: int) -> str:
        with self.builder.nameScope("FF"):
            y = self.graphcore.gelu([self.dense("1", x, hidden, 4 * hidden)])
            y = self.onnx.add([x, self.dense("2", y, 4 * hidden, hidden)])
            scale, shift = self.weight("Gamma", hidden), self.weight("Beta", hidden)
            return self.graphcore.groupnormalization([y, scale, shift], 1, 1e-3)[0]

    def attention(self, x: str, hidden: int, *, split_qkv: bool) -> str:
        with self.builder.nameScope("Attention"):
            if split_qkv:
                q, k, v = (self.onnx.matmul([x, self.weight(t, hidden, hidden)]) for t in "QKV")
            else:
                fused = self.onnx.matmul([x, self.weight("QKV", hidden, 3 * hidden)])
                q, k, v = self.onnx.split([fused], 3, 1, [hidden] * 3)
            scores = self.onnx.matmul([q, self.onnx.transpose([k], [1, 0])])
            return self.onnx.add([x, self.onnx.matmul([self.onnx.softmax([scores], 1), v])])

    def serialise(self, product: str, splits: int) -> None:
        if splits > 1:
            self.builder.setSerializeMatMul({product}, "output_channels", splits, True)

    def l1(self, x: str) -> str:
        return self.graphcore.l1loss([x], 0.1, reduction=popart.ReductionType.Sum)

    def model(
        self,
        output: str,
        optimizer: Any = None,
        *,
        options: Any = None,
        iterations: int = 1,
        **more: Any,
    ) -> PopartModel:
        """With an optimizer, train on `output` as the loss."""
        options = options or popart.SessionOptions()
        options.constantWeights = False
        # PopART leaves out leading dimensions of one.
        batches = [count for count in (iterations, options.accumulationFactor) if count > 1]

        def inputs(step: int) -> dict[str, Any]:
            random = np.random.RandomState(step)
            return {n: draw(random, batches + shape) for n, (shape, draw) in self._inputs.items()}

        return PopartModel(
            self.builder,
            outputs=[output],
            inputs=inputs,
            loss=None if optimizer is None else output,
            optimizer=optimizer,
            options=options,
            device_iterations=iterations,
            **more,
        )

    def _input(
        self, name: str, dtype: str, shape: list[int], draw: Callable[[Any, list[int]], Any]
    ) -> str:
        tensor = self.builder.addInputTensor(popart.TensorInfo(dtype, shape), name)
        self._inputs[tensor] = shape, draw
        return tensor


def accumulating(factor: int, *, outline: bool) -> Any:
    options = popart.SessionOptions()
    options.enableOutlining = outline
    options.enableGradientAccumulation = factor > 1
    options.accumulationFactor = factor
    return options


def lamb() -> Any:
    # The second of each pair says that the value is constant.
    settings = {
        "defaultLearningRate": (0.1, True),
        "defaultWeightDecay": (0.01, True),
        "defaultBeta1": (0.1, True),
        "defaultBeta2": (0.1, True),
        "lossScaling": (20.0, True),
    }
    return popart.Adam(settings, mode=popart.AdamMode.LambNoBias)
