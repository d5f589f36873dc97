"""A Loop of five trips around a matrix product, then an If."""

from __future__ import annotations

from typing import Any

import numpy as np
import popart

from cases.popart_net import Net
from harness import PopartModel

SHAPE, TRIPS = [8, 8], 5


def loop_then_branch() -> PopartModel:
    net = Net()
    x, flag = net.input("x", SHAPE), net.flag("flag")
    body = _loop_body(net)
    trips = net.onnx.constant(np.array(TRIPS, np.int64))
    always = net.onnx.constant(np.array(True))
    looped = net.onnx.loop([trips, always, x], 1, body)[0]
    when_false = _branch(net, "when_false", looped)
    when_false.addOutputTensor(when_false.aiOnnx.sigmoid([looped]))
    when_true = _branch(net, "when_true", looped)
    when_true.addOutputTensor(when_true.aiOnnx.relu([looped]))
    return net.model(net.onnx.logical_if([flag], 1, when_false, when_true)[0])


def _loop_body(net: Net) -> Any:
    body = net.builder.createSubgraphBuilder()
    body.setGraphName("loop_body")
    body.addInputTensor(popart.TensorInfo("INT64", []))
    keep_going = body.addInputTensor(popart.TensorInfo("BOOL", []))
    state = body.addInputTensor(popart.TensorInfo("FLOAT", SHAPE))
    body.addOutputTensor(keep_going)
    body.addOutputTensor(body.aiOnnx.tanh([body.aiOnnx.matmul([state, state])]))
    return body


def _branch(net: Net, name: str, x: str) -> Any:
    branch = net.builder.createSubgraphBuilder()
    branch.setGraphName(name)
    branch.addInputTensorFromParentGraph(x)
    return branch
