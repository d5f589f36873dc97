"""Drives a `PopartModel` through PopART sessions."""

from __future__ import annotations

import errno
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Mapping

import numpy as np
import popart

from harness.child.adapter import Device
from harness.child.description import PopartModel
from harness.child.onnx_model import read_graph, read_weights, replace_weights
from harness.child.popart_anchors import Anchors, Batches, name_scopes
from harness.child.popart_capture import document
from harness.child.poplar_adapter import PoplarAdapter
from harness.errors import HarnessError

#: The IPU Model would otherwise have four tiles, too few for most models.
_TILES = {"ipu1": 1216, "ipu2": 1472, "ipu21": 1472}


class PopartAdapter(PoplarAdapter):
    framework = "PopART"

    def __init__(self, model: PopartModel, device: Device) -> None:
        super().__init__(model, device)
        self._options = model.options or popart.SessionOptions()
        self._proto = _proto_of(model.builder)
        # PopART would seed its random ops from the clock.
        self._seed = int(np.random.randint(2**31))
        self._state: bytes | None = None
        self._session: Any = None
        self._device_info: Any = None
        self._arrays: dict[str, Any] = {}
        self._attached = False

    def compile_structure(self) -> str:
        # The constructor runs every IR pass. Poplar is only reached by `prepareDevice`.
        session = self._new_session(self._offline_device(), cache=None)
        return document(session, session._serializeIr(popart.IrSerializationFormat.JSON))

    def compile_executable(self, cache: str | None) -> bool:
        cache = self.usable_cache(cache)
        self._device_info = self._acquire_device()
        self._options.instrumentWithHardwareCycleCounter = self.counts_cycles
        self._session = session = self._new_session(self._device_info, cache)
        session.prepareDevice(loadEngine=False)
        self._arrays = session.initAnchorArrays()
        if self._state:
            session.resetHostWeights(self._state)
        if self.device.kind != "offline":
            self._attach()
        return bool(cache) and not session._serializeIr(popart.IrSerializationFormat.JSON)

    def weights(self) -> dict[str, Any]:
        initial = read_weights(self._proto)
        current = read_weights(self._current_proto())
        return {name: current[name] for name in initial}  # Without the optimiser's tensors.

    def load_weights(self, weights: Mapping[str, Any]) -> None:
        # Into the model, not the session: inference folds weights into constants by default.
        self._proto = replace_weights(self._proto, _like(read_weights(self._proto), weights))

    def save_state(self, path: str) -> None:
        read_weights(self._proto)  # Refuses weights that are kept in a file of the user's.
        self.write_state(path, self._current_proto())

    def load_state(self, path: str) -> None:
        state = self.read_state(path)
        tensors = read_weights(state)
        self.load_weights({n: tensors[n] for n in read_weights(self._proto) if n in tensors})
        if self.model.optimizer is not None:
            self._state = state

    def step(self, inputs: Mapping[str, Any]) -> list[Any]:
        self.require_device()
        if not self._attached:
            self._attach()
        arrays = {name: np.asarray(value, order="C") for name, value in inputs.items()}
        self._session.run(popart.PyStepIO(arrays, self._arrays))
        return [self._arrays[name] for name in self.model.outputs]

    def samples_per_step(self) -> int:
        session, rows = self._session, self.model.micro_batch
        if rows is None:
            shapes = (session.getInfo(name).shape() for name in self.model.inputs_at(0))
            rows = next((shape[0] for shape in shapes if shape), 1)
        batches = session.accumulationFactor * session.replicationFactor
        return rows * batches * self.model.device_iterations

    def last_cycle_count(self) -> int:
        return self._session.getCycleCount()

    def survey(self) -> Anchors:
        model, options, graph = self.model, self._options, read_graph(self._proto)
        accumulation = options.accumulationFactor if options.enableGradientAccumulation else 1
        per_update, scale = accumulation * self._replicas, None
        if model.optimizer is not None and not options.automaticLossScalingSettings.enabled:
            mean = options.accumulationAndReplicationReductionType == popart.ReductionType.Mean
            scale = 1 / model.optimizer.getLossScalingVal() / (per_update if mean else 1)
        batches = Batches(model.device_iterations, per_update, scale)
        return Anchors(graph, *name_scopes(graph.nodes), batches)

    def anchored(self, tensor: str) -> Any:
        return self._arrays[tensor]

    def detach(self) -> None:
        if not (self._attached and self.on_hardware):
            return
        if self.model.optimizer is not None:
            # This also renews the session's host copy, from which `_attach` uploads.
            self._state = self._current_proto()
        self._device_info.detach()
        self._attached = False

    def _new_session(self, device_info: Any, cache: str | None) -> Any:
        model, options = self.model, self._options
        options.enableEngineCaching = cache is not None
        if cache is not None:
            options.cachePath = cache
        tensors = (*model.outputs, *self.watched_tensors)
        anchors = {name: popart.AnchorReturnType("All") for name in tensors}
        flow = popart.DataFlow(model.device_iterations, anchors)
        if model.optimizer is None:
            return popart.InferenceSession(
                fnModel=self._proto,
                dataFlow=flow,
                deviceInfo=device_info,
                patterns=model.patterns,
                userOptions=options,
            )
        return popart.TrainingSession(
            fnModel=self._proto,
            dataFlow=flow,
            loss=model.loss,
            optimizer=model.optimizer,
            deviceInfo=device_info,
            patterns=model.patterns,
            userOptions=options,
        )

    @property
    def _replicas(self) -> int:
        return self._options.replicatedGraphCount if self._options.enableReplicatedGraphs else 1

    @property
    def _ipus(self) -> int:
        # Devices come in powers of two.
        return 1 << (self.model.ipus * self._replicas - 1).bit_length()

    def _offline_device(self) -> Any:
        wanted = {"numIPUs": self._ipus, "ipuVersion": self.device.architecture}
        return popart.DeviceManager().createOfflineIPUDevice(wanted)

    def _acquire_device(self) -> Any:
        architecture = self.device.architecture
        if self.device.kind == "offline":
            return self._offline_device()
        if self.device.kind == "model":
            return popart.DeviceManager().createIpuModelDevice(
                {
                    "numIPUs": self._ipus,
                    "ipuVersion": architecture,
                    "tilesPerIPU": _TILES[architecture],
                }
            )
        if self._options.enableDistributedReplicatedGraphs:
            from popdist.popart import getDevice  # poprun has chosen each instance's device.

            return getDevice()
        if not popart.DeviceManager().enumerateDevices(numIpus=self._ipus):
            raise OSError(errno.ENODEV, f"this machine has no device of {self._ipus} IPUs")
        # Attached at once. On demand, every worker would wait for the same first device.
        return popart.DeviceManager().acquireAvailableDevice(self._ipus)

    def _attach(self) -> None:
        device_info, session = self._device_info, self._session
        if not (device_info.isAttached or device_info.attach()):
            raise OSError(errno.EBUSY, f"another process holds IPU device {device_info.id}")
        session.loadEngineAndConnectStreams()
        session.setRandomSeed(self._seed)
        session.weightsFromHost()
        self._attached = True

    def _current_proto(self) -> bytes:
        """The model as trained so far, with the optimiser's tensors among its initializers."""
        if self.model.optimizer is None or not self._attached:
            return self._state or self._proto
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            self._session.modelToHost(str(path))
            return path.read_bytes()


def _proto_of(builder: Any) -> bytes:
    if isinstance(builder, (str, os.PathLike)):
        return Path(builder).read_bytes()
    return builder if isinstance(builder, bytes) else builder.getModelProto()


def _like(current: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The given weights in the model's dtypes, after checking their names and shapes."""
    if current.keys() != given.keys():
        raise HarnessError(
            f"the weights do not fit the model: missing {sorted(current.keys() - given.keys())}, "
            f"unexpected {sorted(given.keys() - current.keys())}"
        )
    arrays = {name: np.asarray(given[name], old.dtype) for name, old in current.items()}
    for name, old in current.items():
        if arrays[name].shape != old.shape:
            raise HarnessError(f"weight {name} needs shape {old.shape}, not {arrays[name].shape}")
    return arrays
