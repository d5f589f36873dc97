"""A torch module under `torch.compile`, on the CPU. The optimiser runs eagerly."""

from __future__ import annotations

import atexit
import inspect
import pickle
import shutil
import sys
import tempfile
from contextlib import contextmanager
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy
import torch

from harness.child import torch_origin
from harness.child.adapter import Adapter, Device, Unsupported
from harness.child.collector import collector_paused
from harness.child.description import TorchModel
from harness.errors import HarnessError

# Before anything private is touched: an old torch would fail there, and obscurely.
torch_origin.require_usable(torch.__version__)

try:
    from harness.child import torch_private, torch_text
    from harness.child.torch_capture import GraphRun, Recorder
except ImportError as error:
    notice = torch_origin.version_notice(torch.__version__)
    raise HarnessError(
        f"torch {torch.__version__} lacks what the adapter needs. {notice}"
    ) from error

STATE_FORMAT = 1


class TorchAdapter(Adapter):
    model: TorchModel

    def __init__(self, model: TorchModel, device: Device) -> None:
        super().__init__(model, device)
        if not isinstance(model.module, torch.nn.Module):
            found = type(model.module).__name__
            raise HarnessError(f"TorchModel.module must be a torch.nn.Module, not a {found}")
        if device.threads:
            torch.set_num_threads(device.threads)
        for library in model.libraries:
            torch.ops.load_library(library)
        self._compiled: Callable[..., Any] | None = None

    def compile_structure(self) -> str:
        module, inputs = self.model.module, _as_tensors(self.model.inputs_at(0), copy=True)
        with _compiling(), torch_private.every_graph_compiled():
            recorder = Recorder(module)
            compiled = torch.compile(module, backend=recorder.backend, dynamic=False)
            results = self._rehearse(compiled, inputs)
            self._require_whole_capture(recorder.runs)
            reasons = torch_private.graph_break_reasons()
            for reason in reasons:
                print(f"Graph break: {reason}", file=sys.stderr)
            forwards = sum(run.forward is None for run in recorder.runs)
            return torch_text.write(
                recorder.runs,
                weights={**dict(module.named_buffers()), **dict(module.named_parameters())},
                inputs=_named_inputs(module, inputs),
                results=torch_private.leaves(results),
                # A break before the first op, or after the last, makes no further graph.
                graph_breaks=max(forwards - 1, len(reasons)),
            )

    def compile_executable(self, cache: str | None) -> bool:
        torch_origin.require_toolchain()
        if cache is None:
            cache = tempfile.mkdtemp(prefix="inductor-")
            atexit.register(shutil.rmtree, cache, ignore_errors=True)
        with _compiling():
            torch_private.use_cache(cache)
            compiled = torch.compile(self.model.module, dynamic=False)
            self._rehearse(compiled, _as_tensors(self.model.inputs_at(0), copy=True))
            if not torch_private.graphs_compiled():
                raise HarnessError(_NO_GRAPH)
        self._compiled = compiled
        return torch_private.came_from_cache()

    def weights(self) -> dict[str, Any]:
        return {name: each.detach().clone() for name, each in self._live_weights().items()}

    def load_weights(self, weights: Mapping[str, Any]) -> None:
        own = self._live_weights()
        given = {name: torch.as_tensor(_as_tensors(each)) for name, each in weights.items()}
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
        if self._compiled is None:
            raise HarnessError("the model must be compiled before it can take a step")
        outputs = self._forward_and_backward(self._compiled, _as_tensors(inputs))
        for part in self._trainers().values():
            part.step()
        return torch_private.map_leaves(_detached, outputs)

    def samples_per_step(self) -> int:
        for each in torch_private.leaves(_as_tensors(self.model.inputs_at(0))):
            if isinstance(each, torch.Tensor) and each.dim():
                return len(each)
        raise HarnessError("cannot count the samples in a step: no input has a batch dimension")

    def failure_kind(self, error: BaseException) -> str | None:
        refused = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
        return "out_of_memory" if refused or isinstance(error, MemoryError) else None

    def _live_weights(self) -> dict[str, torch.Tensor]:
        state = self.model.module.state_dict()
        return {name: each for name, each in state.items() if isinstance(each, torch.Tensor)}

    def _trainers(self) -> dict[str, Any]:
        parts = {"optimizer": self.model.optimizer, "scheduler": self.model.scheduler}
        return {name: part for name, part in parts.items() if part is not None}

    def _forward_and_backward(self, compiled: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        if not isinstance(inputs, (list, tuple)):
            found = type(inputs).__name__
            raise HarnessError(f"a step's inputs must be a list of arguments, not a {found}")
        if self.model.optimizer is None:
            with torch.no_grad():
                return compiled(*inputs)
        self.model.optimizer.zero_grad()
        outputs = compiled(*inputs)
        _loss_in(outputs).backward()
        return outputs

    def _rehearse(self, compiled: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        """torch compiles on the first call, and the backward graph later still. Leave no trace."""
        module = self.model.module
        buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
        with torch.random.fork_rng(devices=[]):
            results = self._forward_and_backward(compiled, inputs)
        module.zero_grad()
        with torch.no_grad():
            for buffer, before in buffers:
                buffer.copy_(before)
        return results

    def _require_whole_capture(self, runs: Sequence[GraphRun]) -> None:
        nodes = [node for run in runs for node in run.graph.graph.nodes]
        calls = [node for node in nodes if node.op == "call_function"]
        if not calls:
            raise HarnessError(_NO_GRAPH)
        if self.model.optimizer is not None and all(run.forward is None for run in runs):
            raise HarnessError("torch.compile gave no backward graph, although the model trains")
        if all(torch_private.example_value(node) is None for node in calls):
            raise HarnessError("torch.compile gave graphs without shapes")


_NO_GRAPH = (
    "torch.compile gave no graph. The model may hold no op that Dynamo can trace, or compiling "
    "may be switched off (TORCHDYNAMO_DISABLE, TORCH_COMPILE_DISABLE, torch.compiler.disable)."
)


@contextmanager
def _compiling() -> Iterator[None]:
    """A fresh compile. If it fails on a torch that we do not know, say that first."""
    try:
        # Tracing makes millions of objects that live on, and each collection would scan them.
        with collector_paused():
            torch_private.forget_compiled()
            torch_private.forbid_silent_fallback()
            yield
    except Exception as error:
        if notice := torch_origin.version_notice(torch.__version__):
            raise HarnessError(f"{notice} This one failed: {error}") from error
        raise


def _loss_in(outputs: Any) -> torch.Tensor:
    results = [each for each in torch_private.leaves(outputs) if each is not None]
    loss = results[-1] if results else None
    if isinstance(loss, torch.Tensor) and loss.numel() == 1 and loss.requires_grad:
        return loss
    found = type(loss).__name__
    if isinstance(loss, torch.Tensor):
        found = f"of shape {list(loss.shape)}" if loss.numel() != 1 else "not a function of weights"
    raise HarnessError(
        f"a model that trains must give its loss, one number, as its last output; this is {found}"
    )


def _named_inputs(module: torch.nn.Module, inputs: Sequence[Any]) -> dict[str, torch.Tensor]:
    parameters = list(inspect.signature(module.forward).parameters.values())
    names = [each.name for each in parameters if each.kind != each.VAR_POSITIONAL]
    named = {}
    for position, argument in enumerate(inputs):
        name = f"input/{names[position] if position < len(names) else position}"
        parts = torch_private.leaves(argument)
        for index, part in enumerate(parts):
            if isinstance(part, torch.Tensor):
                named[name if len(parts) == 1 else f"{name}/{index}"] = part
    return named


def _as_tensors(values: Any, *, copy: bool = False) -> Any:
    def converted(value: Any) -> Any:
        if isinstance(value, numpy.ndarray):
            return torch.from_numpy(value.copy())
        return value.clone() if copy and isinstance(value, torch.Tensor) else value

    return torch_private.map_leaves(converted, values)


def _detached(value: Any) -> Any:
    return value.detach() if isinstance(value, torch.Tensor) else value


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
