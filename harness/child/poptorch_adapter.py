"""Drives a `TorchModel` through PopTorch."""

from __future__ import annotations

import os
from typing import Any, Mapping

import numpy as np
import poptorch
import torch

from harness.child.adapter import Device, Unsupported
from harness.child.description import Arguments, TorchModel, arguments_of, fields_of
from harness.child.onnx_model import read_graph
from harness.child.popart_anchors import Anchors, Batches
from harness.child.popart_capture import document, exported, watch
from harness.child.poplar_adapter import PoplarAdapter, renamed_state
from harness.child.poptorch_calls import MarkedCalls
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
        for name in ("compile", "autocast"):
            if getattr(model, name):
                raise Unsupported(f"TorchModel.{name} is for torch.compile, and PopTorch has none")
        if model.loss is not None:
            model.module.register_forward_hook(self._mark_loss)
        self._executor: Any = None
        self._random_state: list[int] | None = None
        self._optimizer_state: dict[str, Any] | None = None

    def compile_structure(self) -> str:
        options = self._options("offline", cache=None)
        # The IR is final long before Poplar builds its engine, which takes most of the time.
        options._Popart.set("compileEngine", False)
        watch("poptorch")
        executor = self._compile(options)
        try:
            text = executor._debugGetPopartIR()
            if text == _NO_IPUS:
                raise HarnessError("the model leaves no op on an IPU, so PopTorch made no IR")
            return document(executor, text)
        finally:
            executor.destroy()

    def compile_executable(self, cache: str | None) -> bool:
        cache = self.usable_cache(cache)
        self._executor = executor = self._compile(self._options(self.device.kind, cache))
        if self._optimizer_state:
            weights = dict(self.model.module.named_parameters())
            state = renamed_state(self._optimizer_state, executor.getTensorNames(), weights)
            self.model.optimizer.load_state_dict(state)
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
        if state["optimizer"] and state["optimizer"].get("ipu_state"):
            # What lives on the IPU must wait for the compile, which names its tensors.
            self._optimizer_state = _tensors(state["optimizer"])
            state["optimizer"] = {**state["optimizer"], "ipu_state": None, "ipu_param": None}
        for name in ("optimizer", "scheduler"):
            holder = getattr(self.model, name)
            if (holder is None) != (state[name] is None):
                raise HarnessError(f"only one of the model and the saved state has any {name}")
            if holder is not None:
                holder.load_state_dict(_tensors(state[name]))
        # It has a part for each tile, so it fits no other kind of device.
        self._random_state = state["random"].get(self._device_name)

    def step(self, inputs: Arguments) -> Any:
        self.require_device()
        positional, keywords = arguments_of(_tensors(inputs))
        outputs = self._executor(*positional, **keywords)
        if self.model.scheduler is not None:
            self.model.scheduler.step()
            self._executor.setOptimizer(self.model.optimizer)
        return outputs

    def samples_per_step(self) -> int:
        # PopTorch stacks micro batches, accumulation, replicas and iterations along dimension 0.
        return _rows(_tensors(self.model.inputs_at(0))) or 1

    def last_cycle_count(self) -> int:
        return self._executor.cycleCount()

    def survey(self) -> Anchors:
        """The ONNX model comes only from a compile."""
        calls = MarkedCalls(self.model.module)
        with exported() as path:
            self.compile_structure()
            if not path.is_file():
                raise Unsupported(
                    "no tensor can be watched while POPTORCH_EXPORT_PROTO_FILE is set"
                )
            graph = read_graph(path.read_bytes())
        options, optimizer = self._options("offline", cache=None), self.model.optimizer
        training, scale = options.Training, None
        per_update = training.gradient_accumulation * options.replication_factor
        automatic = options._Popart.options.get("automaticLossScalingSettings.enabled")
        if optimizer is not None and not automatic:
            reduction = training.accumulation_and_replication_reduction_type
            share = per_update if reduction == poptorch.ReductionType.Mean else 1
            scale = 1 / getattr(optimizer, "loss_scaling", 1) / share
        batches = Batches(options.device_iterations, per_update, scale)
        # SDK 2.6 puts `model.` before the names of a training model's tensors.
        prefix = "model." * self.model.module.state_dict().keys().isdisjoint(graph.weights)
        return Anchors(graph, calls.places, calls.owners(graph.nodes), batches, calls.slots, prefix)

    def anchored(self, tensor: str) -> Any:
        return self._executor.getAnchoredTensor(tensor).numpy()

    def detach(self) -> None:
        executor = self._executor
        if self.on_hardware and executor is not None and executor.isAttachedToDevice():
            executor.detachFromDevice()

    def _mark_loss(self, module: Any, inputs: Any, outputs: Any) -> Any:
        """PopTorch trains on the last loss function that it saw, unless one is marked."""
        loss = self.model.loss_in(outputs)
        marked = poptorch.identity_loss(loss, "none")
        members = fields_of(outputs)
        items = members.values() if isinstance(members, dict) else members
        return tuple(marked if item is loss else item for item in items if item is not None)

    @property
    def _device_name(self) -> str:
        return f"{self.device.kind} {self.device.architecture}"

    def _options(self, kind: str, cache: str | None) -> Any:
        """The model's options, with the target's word on device and cache in place of its own."""
        given, architecture = self.model.options, self.device.architecture
        options = poptorch.Options() if given is None else given.clone()
        options.enableExecutableCaching(cache)
        options.showCompilationProgressBar(False)
        options.logCycleCount(self.counts_cycles)
        options.useIpuModel(kind == "model")
        if not options.exists("random_seed"):  # PopART would seed its random ops from the clock.
            options.createOrSet(random_seed=torch.initial_seed())
        for tensor in self.watched_tensors:
            options.anchorTensor(tensor, tensor)
            options.outputMode(poptorch.OutputMode.All)  # It ignores an anchor's own mode.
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
        positional, keywords = arguments_of(_tensors(model.inputs_at(0)))
        for name, argument in (*enumerate(positional), *keywords.items()):
            if found := _foreign_type(argument):
                raise Unsupported(f"PopTorch cannot take argument {name}, which holds a {found}")
        try:
            executor.compile(*positional, **keywords)
        except Exception:
            # `destroy` leaves a module wrapped unless it has compiled, and it may be tried again.
            private = poptorch._impl
            getattr(private, "unwrapModelIfNecessary", private.unwrapIfWrapped)(model.module)
            raise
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


def _foreign_type(value: Any) -> str:
    """The name of a class in it that is no tensor, plain value or container, else ""."""
    if isinstance(value, (Mapping, list, tuple)):
        items = value.values() if isinstance(value, Mapping) else value
        return next(filter(None, map(_foreign_type, items)), "")
    plain = value is None or isinstance(value, (torch.Tensor, int, float, str))
    # From SDK 3.1, a user can teach PopTorch any class.
    taught = tuple(getattr(poptorch._utils, "custom_arg_parsers", ()))
    return "" if plain or isinstance(value, taught) else type(value).__name__


def _rows(value: Any) -> int:
    """The leading dimension of the first tensor that has one, else 0."""
    if isinstance(value, torch.Tensor):
        return len(value) if value.dim() else 0
    if isinstance(value, Mapping):
        value = list(value.values())
    return next(filter(None, map(_rows, value)), 0) if isinstance(value, (list, tuple)) else 0
