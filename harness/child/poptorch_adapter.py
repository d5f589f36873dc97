"""Drives a `TorchModel` through PopTorch."""

from __future__ import annotations

import os
from typing import Any, Mapping, Sequence

import numpy as np
import poptorch
import torch

from harness.child.adapter import Device, Unsupported
from harness.child.description import TorchModel
from harness.child.poplar_adapter import PoplarAdapter
from harness.errors import HarnessError

#: What PopTorch returns in place of IR.
_CACHED, _NO_IPUS = "unavailable (Cached executable)", "unavailable (No IPUs used)"


class PoptorchAdapter(PoplarAdapter):
    framework = "PopTorch"

    def __init__(self, model: TorchModel, device: Device) -> None:
        super().__init__(model, device)
        if not isinstance(model.options, (poptorch.Options, type(None))):
            found = type(model.options).__name__
            raise HarnessError(f"TorchModel.options must be a poptorch.Options, not a {found}")
        self._executor: Any = None
        self._random_state: list[int] | None = None

    def compile_structure(self) -> str:
        options = self._options("offline", cache=None)
        # The IR is final long before Poplar builds its engine, which takes most of the time.
        options._Popart.set("compileEngine", False)
        executor = self._compile(options)
        try:
            text = executor._debugGetPopartIR()
        finally:
            executor.destroy()
        if text == _NO_IPUS:
            raise HarnessError("the model leaves no op on an IPU, so PopTorch made no IR")
        return text

    def compile_executable(self, cache: str | None) -> bool:
        cache = self.usable_cache(cache)
        self._executor = executor = self._compile(self._options(self.device.kind, cache))
        if self._random_state:
            executor.rng_state = self._random_state
        return bool(cache) and executor._debugGetPopartIR() == _CACHED

    def weights(self) -> dict[str, Any]:
        if self._executor is not None:
            self._executor.copyWeightsToHostIfNeeded()
        state = self.model.module.state_dict()
        return {name: tensor.detach().clone() for name, tensor in state.items()}

    def load_weights(self, weights: Mapping[str, Any]) -> None:
        self.model.module.load_state_dict(_tensors(weights))

    def save_state(self, path: str) -> None:
        optimizer, scheduler, executor = self.model.optimizer, self.model.scheduler, self._executor
        if optimizer is not None and not isinstance(optimizer, poptorch.optim.Optimizer):
            raise Unsupported("only the optimisers of poptorch.optim read their state off an IPU")
        state = {
            "weights": self.weights(),
            "optimizer": optimizer and optimizer.state_dict(),
            "scheduler": scheduler and scheduler.state_dict(),
            "random": {self._device_name: None if executor is None else executor.rng_state},
        }
        self.write_state(path, state)

    def load_state(self, path: str) -> None:
        state = self.read_state(path)
        self.load_weights(state["weights"])
        for name in ("optimizer", "scheduler"):
            holder = getattr(self.model, name)
            if (holder is None) != (state[name] is None):
                raise HarnessError(f"only one of the model and the saved state has any {name}")
            if holder is not None:
                holder.load_state_dict(_tensors(state[name]))
        # It has a part for each tile, so it fits no other kind of device.
        self._random_state = state["random"].get(self._device_name)

    def step(self, inputs: Sequence[Any]) -> Any:
        self.require_device()
        outputs = self._executor(*_tensors(inputs))
        if self.model.scheduler is not None:
            self.model.scheduler.step()
            self._executor.setOptimizer(self.model.optimizer)
        return outputs

    def samples_per_step(self) -> int:
        # PopTorch stacks micro batches, accumulation, replicas and iterations along dimension 0.
        return _rows(_tensors(self.model.inputs_at(0))) or 1

    def cycles(self) -> int | None:
        return self._executor.cycleCount() if self.on_hardware else None

    def detach(self) -> None:
        executor = self._executor
        if self.on_hardware and executor is not None and executor.isAttachedToDevice():
            executor.detachFromDevice()

    @property
    def _device_name(self) -> str:
        return f"{self.device.kind} {self.device.architecture}"

    def _options(self, kind: str, cache: str | None) -> Any:
        """The model's options, with the target's word on device and cache in place of its own."""
        given, architecture = self.model.options, self.device.architecture
        options = poptorch.Options() if given is None else given.clone()
        options.enableExecutableCaching(cache)
        options.showCompilationProgressBar(False)
        options.logCycleCount(kind == "hardware")
        options.useIpuModel(kind == "model")
        if not options.exists("random_seed"):  # PopART would seed its random ops from the clock.
            options.createOrSet(random_seed=torch.initial_seed())
        if kind != "hardware":
            options.deleteIfExists("ipu_id")
        if kind == "offline":
            options.useOfflineIpuTarget(int(architecture[len("ipu") :]))
        else:
            # A busy device shows now, and not after a long compile.
            options.connectionType(poptorch.ConnectionType.Always)
        if kind == "model":
            os.environ["POPTORCH_IPU_MODEL_VERSION"] = architecture
        return options

    def _compile(self, options: Any) -> Any:
        model = self.model
        if model.optimizer is None:
            executor = poptorch.inferenceModel(model.module, options=options)
        else:
            executor = poptorch.trainingModel(
                model.module, options=options, optimizer=model.optimizer
            )
        executor.compile(*_tensors(model.inputs_at(0)))
        return executor


def _tensors(value: Any) -> Any:
    """What comes from the runner holds numpy's arrays."""
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    if type(value) is dict:
        return {key: _tensors(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_tensors, value))
    return value


def _rows(value: Any) -> int:
    """The leading dimension of the first tensor that has one, else 0."""
    if isinstance(value, torch.Tensor):
        return len(value) if value.dim() else 0
    if isinstance(value, Mapping):
        value = list(value.values())
    return next(filter(None, map(_rows, value)), 0) if isinstance(value, (list, tuple)) else 0
