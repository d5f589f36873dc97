"""The case that the fixtures' docstrings use. It trains a number, and stands for no compiler."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from harness import TorchModel
from harness.child import requests
from harness.child.adapter import Adapter


class Counting(Adapter):
    save_state = load_state = None
    weight = np.float32(0)

    def compile_structure(self):
        return Path(f"{self.model.inputs[0]}.json").read_text()

    def compile_executable(self, cache):
        return False

    def weights(self):
        return {"w": self.weight}

    def load_weights(self, weights):
        self.weight = np.float32(weights["w"])

    def step(self, inputs):
        self.weight += 1
        return self.weight

    def samples_per_step(self):
        return 1


def model(splits=1):
    requests._adapter_for = lambda *_: Counting
    return TorchModel(SimpleNamespace(named_buffers=list, state_dict=dict), [splits])


def loader(batch_size):
    return [np.zeros((batch_size, 1))] * 200


def reference(steps):
    return list(range(1, steps + 1))
