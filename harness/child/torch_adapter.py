"""A torch module under `torch.compile`, on the CPU or a GPU. The optimiser runs eagerly."""

from __future__ import annotations

import atexit
import pickle
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping

import torch

from harness.child import torch_origin
from harness.child.adapter import Adapter, Device, FailureKind, ModelError, Unsupported
from harness.child.description import TorchModel
from harness.collector import collector_paused
from harness.errors import HarnessError

# Before anything private is touched: an old torch would fail there, and obscurely.
torch_origin.require_usable(torch.__version__)

try:
    from harness.child import torch_step, torch_structure
    from harness.child.torch_events import EventRecorder
    from harness.child.torch_objects import SavedState, objects_in, placed, plain, tensors_in
    from harness.child.torch_private import dynamo, inductor
    from harness.child.torch_values import DRAWS
except ImportError as error:
    notice = torch_origin.version_notice(torch.__version__)
    raise HarnessError(
        f"torch {torch.__version__} lacks what the adapter needs. {notice}"
    ) from error

if TYPE_CHECKING:
    from harness.child.torch_replay import TorchReplay

STATE_FORMAT = 1


class TorchAdapter(Adapter):
    model: TorchModel

    def __init__(self, model: TorchModel, device: Device) -> None:
        super().__init__(model, device)
        if not isinstance(model.module, torch.nn.Module):
            found = type(model.module).__name__
            raise HarnessError(f"TorchModel.module must be a torch.nn.Module, not a {found}")
        if model.options is not None:
            raise HarnessError(
                "TorchModel.options is for PopTorch, and torch.compile would ignore it. Give "
                "torch.compile's arguments as compile={...}, and ask harness.compiler() which it is"
            )
        if device.threads:
            torch.set_num_threads(device.threads)
        for library in model.libraries:
            torch.ops.load_library(library)
        self._device_type = "cuda" if device.kind == "cuda" else "cpu"
        if self._device_type == "cuda":
            with DRAWS.watching():
                model.module.to(self._device_type)  # The optimiser's weights stay the same objects.
        self._function: Callable[..., Any] | None = None
        self._replay: TorchReplay | None = None
        self._events = EventRecorder(torch_structure.modules_of(model))
        #: Entered for the rest of the process, so that it costs a timed step nothing.
        self._stepping = ExitStack()

    def compile_structure(self) -> str:
        with self._compiling():
            step = torch_step.ModelStep(
                self.model, torch_step.compiled(self.model), self._device_type
            )
            return torch_structure.capture(step)

    def compile_executable(self, cache: str | None) -> bool:
        torch_origin.require_toolchain()
        if cache is None:
            cache = tempfile.mkdtemp(prefix="inductor-")
            atexit.register(shutil.rmtree, cache, ignore_errors=True)
        if self._replay:  # Its first step compiles.
            inductor.use_cache(cache)
            return False
        with self._compiling():
            inductor.use_cache(cache)
            function = torch_step.compiled(self.model)
            with dynamo.without_silent_fallback():
                self._rehearse(function)
            if not dynamo.graphs_compiled():
                raise HarnessError(torch_structure.NO_GRAPH)
        self._function = function
        self._stepping.enter_context(dynamo.without_silent_fallback())
        self._stepping.enter_context(dynamo.telling_recompiles(self._events.recompile))
        return inductor.came_from_cache()

    def weights(self) -> dict[str, Any]:
        return {name: each.detach().clone() for name, each in self._live_weights().items()}

    def load_weights(self, weights: Mapping[str, Any]) -> None:
        own = self._live_weights()
        given = {name: torch.as_tensor(placed(each, "cpu")) for name, each in weights.items()}
        problems = [f"{name} is missing" for name in own if name not in given]
        problems += [f"the model has no {name}" for name in given if name not in own]
        problems += [
            f"{name} is {list(given[name].shape)}, where the model has {list(own[name].shape)}"
            for name in own
            if name in given and given[name].shape != own[name].shape
        ]
        if problems:
            more = f", and {len(problems) - 5} more" if len(problems) > 5 else ""
            raise HarnessError(f"the weights do not fit: {'; '.join(problems[:5])}{more}")
        with torch.no_grad():
            for name, weight in own.items():
                weight.copy_(given[name])

    def save_state(self, path: str) -> None:
        state = {"format": STATE_FORMAT, "compiler": "torch", "weights": self.weights()}
        state.update({name: part.state_dict() for name, part in self._trainers().items()})
        torch.save(state, path)
        _read_state(path)  # Better to hear now that it holds code than on resuming.

    def load_state(self, path: str) -> None:
        state, trainers = _read_state(path), self._trainers()
        for name in ("optimizer", "scheduler"):
            if (name in state) != (name in trainers):
                owner = "state" if name in state else "model"
                raise HarnessError(f"cannot resume: only the {owner} has its {name}")
        self.load_weights(state["weights"])
        for name, part in trainers.items():
            part.load_state_dict(state[name])

    def step(self, inputs: Any) -> Any:
        if self._replay:
            return self._replay.step(inputs)
        if self._function is None:
            raise HarnessError("the model must be compiled before it can take a step")
        step = torch_step.ModelStep(self.model, self._function, self._device_type)
        if self.model.optimizer is not None:
            self.model.optimizer.zero_grad()
        self._events.step += 1  # The rehearsal was step 0.
        outputs = step.forward(placed(inputs, self._device_type))
        step.backward(outputs)
        for part in self._trainers().values():
            part.step()
        if self._device_type == "cuda":
            torch.cuda.synchronize()
        return plain(outputs)

    def watcher(self) -> TorchReplay:
        from harness.child.torch_replay import TorchReplay  # It registers custom ops.

        self._replay = self._replay or TorchReplay(self.model, self._device_type)
        return self._replay

    def timed_inputs(self) -> Iterator[Any]:
        """A KV cache is rewound for each step, which would otherwise do more work than the last."""
        inputs, snapshot = self._timed
        if self._device_type == "cuda":
            torch.cuda.reset_peak_memory_stats()
        while True:
            snapshot.restore()
            if self._device_type == "cuda":
                torch.cuda.synchronize()
            yield inputs

    def samples_per_step(self) -> int:
        for each in tensors_in(placed(self.model.inputs_at(0), self._device_type)).values():
            if each.dim():
                return len(each)
        raise HarnessError("cannot count the samples in a step: no input has a batch dimension")

    def recompiles(self) -> list[dict[str, Any]]:
        return self._events.recompiles()

    def peak_bytes(self) -> int | None:
        return torch.cuda.max_memory_allocated() if self._device_type == "cuda" else None

    def failure_kind(self, error: BaseException) -> FailureKind | None:
        refused = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
        exhausted = isinstance(error, (MemoryError, torch.cuda.OutOfMemoryError))
        return FailureKind.OUT_OF_MEMORY if refused or exhausted else None

    @cached_property
    def _timed(self) -> tuple[Any, SavedState]:
        inputs = placed(self.model.inputs_at(0), self._device_type)
        return inputs, SavedState(objects_in(inputs))

    def _live_weights(self) -> dict[str, torch.Tensor]:
        state = self.model.module.state_dict()
        return {name: each for name, each in state.items() if isinstance(each, torch.Tensor)}

    def _trainers(self) -> dict[str, Any]:
        parts = {"optimizer": self.model.optimizer, "scheduler": self.model.scheduler}
        return {name: part for name, part in parts.items() if part is not None}

    def _rehearse(self, function: Callable[..., Any]) -> None:
        """torch compiles on the first call, and the backward graph later still."""
        step = torch_step.ModelStep(self.model, function, self._device_type)
        inputs = step.inputs_at(0)
        with step.leaving_no_trace(inputs):
            step.backward(step.forward(inputs))

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        """If it fails, say first whether the model would fail anyway."""
        with compiling():
            try:
                yield
            except Exception as error:
                if not isinstance(error, HarnessError) and not self.failure_kind(error):
                    self._require_eager_step()
                raise

    def _require_eager_step(self) -> None:
        dynamo.forget_compiled()
        try:
            with dynamo.switched_off():
                self._rehearse(self.model.module)
        except Exception as error:
            error.__suppress_context__ = True  # Dynamo's account of it adds nothing.
            cause = f"{type(error).__name__}: {error}"
            raise ModelError(f"the model fails without torch.compile too: {cause}") from error


@contextmanager
def compiling() -> Iterator[None]:
    """A fresh compile. If it fails on a torch that we do not know, say that first."""
    try:
        # Tracing makes millions of objects that live on, and each collection would scan them.
        with collector_paused():
            dynamo.forget_compiled()
            yield
    except Exception as error:
        notice = torch_origin.version_notice(torch.__version__)
        if notice and not isinstance(error, ModelError):
            raise HarnessError(f"{notice} This one failed: {error}") from error
        raise


def _read_state(path: str) -> dict[str, Any]:
    try:
        state = torch.load(path, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError) as error:
        raise HarnessError(
            "this is no torch state, or it holds objects other than tensors, numbers and text"
        ) from error
    if not isinstance(state, dict) or not isinstance(state.get("format"), int):
        raise HarnessError("this state was not saved by ir-harness")
    if state.get("compiler") != "torch":
        raise Unsupported("an optimiser's state on an IPU cannot be resumed under torch.compile")
    if state["format"] > STATE_FORMAT:
        raise HarnessError(
            f"the state is in format {state['format']}; this ir-harness reads up to {STATE_FORMAT}"
        )
    return state
