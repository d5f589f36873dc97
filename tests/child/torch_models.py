"""Small models for the tests of the PyTorch adapter, and their captures as plain JSON."""

import json

import torch
from torch import nn

import harness
from harness.child.adapter import Device
from harness.child.torch_adapter import TorchAdapter


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def driving(model):
    return TorchAdapter(model, Device("cpu", "cpu"))


def adapter(module, *inputs, train=False, **fields):
    module = module if isinstance(module, nn.Module) else Calling(module)
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1) if train else None
    return driving(harness.TorchModel(module, inputs, optimizer, **fields))


def written(module, *inputs, **fields):
    return checked(adapter(module, *inputs, **fields).compile_structure())


def checked(text):
    """Both levels must be programs that the reader takes."""
    capture = json.loads(text)
    harness.load(text)
    for level in capture["levels"].values():
        harness.load(json.dumps({"ir_harness_torch": 1, "graph_breaks": 0, **level}))
    return capture


def ops(level):
    return [op for graph in level["graphs"] for op in graph["ops"] if op["type"] != "output"]


def kernels(capture):
    return ops(capture["levels"]["kernels"])


def sources(capture):
    return {each["name"]: each for graph in capture["graphs"] for each in graph["sources"]}


def events(capture, kind):
    return [event for event in capture["events"] if event["kind"] == kind]
