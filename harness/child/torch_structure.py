"""The IR text of a model under `torch.compile`: one step is captured, and more are watched."""

from __future__ import annotations

import sys
import traceback
from collections import defaultdict
from contextlib import ExitStack
from typing import Any, Callable, Iterator, Sequence

import torch

from harness.child import torch_settings, torch_text
from harness.child.description import TorchModel, arguments_of
from harness.child.torch_capture import GraphRecorder, GraphRun, memory
from harness.child.torch_events import EventRecorder, portable
from harness.child.torch_objects import like, tensors_in
from harness.child.torch_ops import Record
from harness.child.torch_private import dynamo, inductor, nodes
from harness.child.torch_private.dispatch import Watching
from harness.child.torch_step import ModelStep
from harness.child.torch_values import DRAWS, value_of
from harness.errors import HarnessError

NO_GRAPH = (
    "torch.compile gave no graph. The model may hold no op that Dynamo can trace, its backend may "
    "not be Inductor, or compiling may be switched off (TORCHDYNAMO_DISABLE, "
    "TORCH_COMPILE_DISABLE, torch.compiler.disable)."
)
#: Sizes that change cost one recompile, by design. Three more steps tell that from one a step.
_LATER_STEPS = 3
_RUNNING_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")


def capture(step: ModelStep) -> str:
    """The IR text of a step. The model and its inputs are left as they were."""
    model, modules = step.model, modules_of(step.model)
    settings, events = torch_settings.settings_of(model), EventRecorder(modules)
    recorder, inputs = GraphRecorder(modules, events), _distinct(step.inputs_at(0))
    tensors = _Tensors(model, _named_inputs(step, inputs))
    with ExitStack() as stack:
        stack.callback(dynamo.forget_compiled)
        stack.enter_context(dynamo.without_silent_fallback())
        stack.enter_context(inductor.handing_graphs_to(recorder))
        snapshot = stack.enter_context(step.leaving_no_trace(inputs))
        with dynamo.telling_graph_breaks(events.graph_break), dynamo.telling_recompiles(
            events.recompile
        ):
            results = _leaves(outputs := step.forward(inputs))
            step.backward(outputs)
            runs, recorder.runs, recorder.lowering = recorder.runs, [], False
            _require_whole_capture(runs, model)
            graph_breaks = _graph_breaks(runs, model)
            missing = {"recompiles": _failure(_take_later_steps, step, inputs, events, recorder)}
        tensors.note_updates(runs, recorder)
        snapshot.restore()
        with Watching(events.eager_op):
            missing["eager"] = _failure(step.forward, inputs)
        tensors.note_lasting(recorder.runs)
    graphs, kernels = torch_text.programs(
        runs, weights=tensors.weights, inputs=tensors.inputs, results=results, facts=tensors.facts
    )
    if model.compile is False or dynamo.is_compiled(model.module):
        settings.update(recorder.settings)
    missing["kernels"] = kernels if isinstance(kernels, str) else ""
    return torch_text.write(
        {
            "graph_breaks": graph_breaks,
            "settings": dict(sorted(settings.items())),
            "events": events.all({op.get("scope", "") for g in graphs for op in _all_ops(g)}),
            "missing": {part: reason for part, reason in missing.items() if reason},
            "modules": {scope: type(module).__name__ for scope, module in modules.items()},
            "graphs": graphs,
            "levels": {} if isinstance(kernels, str) else {"kernels": {"graphs": kernels}},
        }
    )


class _Tensors:
    """What is known of the tensors that the graphs are given."""

    def __init__(self, model: TorchModel, inputs: dict[str, torch.Tensor]) -> None:
        module = model.module
        self._model, self.inputs = model, inputs
        self._varying = set(map(memory, inputs.values()))
        self._lasting: set[int] = set()
        self._trained: set[int] = set()
        self._recomputable = set(map(memory, nodes.unsaved_buffers(module)))
        self._names: dict[int, list[str]] = defaultdict(list)
        for name, weight in module.named_parameters(remove_duplicate=False):
            self._names[id(weight)].append(_path(model, name))

    @property
    def weights(self) -> dict[str, torch.Tensor]:
        named = (*self._model.module.named_buffers(), *self._model.module.named_parameters())
        return {_path(self._model, name): each for name, each in named}

    def note_updates(self, runs: Sequence[GraphRun], recorder: GraphRecorder) -> None:
        """Call it while the gradients of the step are there."""
        module, groups = self._model.module, getattr(self._model.optimizer, "param_groups", None)
        updated = (
            module.parameters() if groups is None else (p for g in groups for p in g["params"])
        )
        self._trained = {id(weight) for weight in updated if weight.grad is not None}
        statistics = [x for name, x in module.named_buffers() if name.endswith(_RUNNING_STATISTICS)]
        written = [
            x for x in _arguments(runs) if nodes.times_written(x) != recorder.writes[memory(x)]
        ]
        self._varying.update(map(memory, (*module.parameters(), *statistics, *written)))

    def note_lasting(self, later: Sequence[GraphRun]) -> None:
        """Note the tensors that a later step reads too, and so are no results of eager ops."""
        self._lasting = set(map(memory, _arguments(later)))

    def facts(self, tensor: torch.Tensor) -> Record:
        found = {
            "trained": id(tensor) in self._trained,
            "also": self._names.get(id(tensor), [])[1:],
            "value": self._is_fixed(tensor) and value_of(tensor),
        }
        return {key: each for key, each in found.items() if each}

    def _is_fixed(self, tensor: torch.Tensor) -> bool:
        """Whether its contents are the same whatever the seed, and after any training."""
        plain = type(tensor) is torch.Tensor and not tensor.requires_grad
        if not plain or memory(tensor) not in self._lasting or memory(tensor) in self._varying:
            return False
        random = DRAWS.is_random(tensor)
        return memory(tensor) in self._recomputable if random is None else not random


def modules_of(model: TorchModel) -> dict[str, torch.nn.Module]:
    """The model's modules by scope, such as `layers/0/qkv`."""
    named = model.module.named_modules()
    return {_path(model, name).replace(".", "/"): module for name, module in named}


def _path(model: TorchModel, name: str) -> str:
    return dynamo.without_wrappers(name) if model.compile is False else name


def _take_later_steps(
    step: ModelStep, inputs: Any, events: EventRecorder, recorder: GraphRecorder
) -> None:
    """To see recompiles. Only forward passes are run, as they check all the guards."""
    for events.step in range(1, _LATER_STEPS + 1):
        try:
            if callable(step.model.inputs):
                inputs = _distinct(step.inputs_at(events.step))
        except (IndexError, KeyError, StopIteration):  # It has no more batches.
            return
        step.forward(inputs)
        recorder.runs.clear()


def _failure(action: Callable[..., Any], *arguments: Any) -> str:
    """Why it failed, or nothing. A model need not be able to take a second step."""
    try:
        action(*arguments)
    except Exception as error:
        traceback.print_exc()
        return portable(f"a further step raised {type(error).__name__}: {error}".partition("\n")[0])
    return ""


def _graph_breaks(runs: Sequence[GraphRun], model: TorchModel) -> int:
    reasons = dynamo.graph_break_reasons()
    for reason in reasons:
        print(f"Graph break: {reason}", file=sys.stderr)
    if model.compile is False:  # Its parts are meant to be graphs of their own.
        return len(reasons)
    # A break before the first op, or after the last, makes no further graph.
    return max(sum(run.forward is None for run in runs) - 1, len(reasons))


def _arguments(runs: Sequence[GraphRun]) -> list[torch.Tensor]:
    return [each for run in runs for each in run.arguments if isinstance(each, torch.Tensor)]


def _require_whole_capture(runs: Sequence[GraphRun], model: TorchModel) -> None:
    calls = [node for run in runs for node in run.graph.graph.nodes if node.op == "call_function"]
    if not calls:
        raise HarnessError(NO_GRAPH)
    if model.optimizer is not None and all(run.forward is None for run in runs):
        raise HarnessError("torch.compile gave no backward graph, although the model trains")
    if all(nodes.example_value(node) is None for node in calls):
        raise HarnessError("torch.compile gave graphs without shapes")


def _distinct(inputs: Any) -> Any:
    """A tensor that is passed twice, as ids and as labels, is two inputs."""
    seen = set()

    def own(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        repeated = memory(value) in seen or not value.is_leaf
        seen.add(memory(value))
        return like(value, torch.clone) if repeated else value

    return nodes.map_leaves(own, inputs)


def _named_inputs(step: ModelStep, inputs: Any) -> dict[str, torch.Tensor]:
    positional, keywords = arguments_of(inputs)
    parameters = step.signature().parameters.values()
    names = [each.name for each in parameters if each.kind != each.VAR_POSITIONAL]
    arguments = {names[at] if at < len(names) else str(at): x for at, x in enumerate(positional)}
    named: dict[str, torch.Tensor] = {}
    for name, argument in {**arguments, **keywords}.items():
        parts = nodes.leaves(argument)
        for index, part in enumerate(parts):
            stem = f"input/{name}" if len(parts) == 1 else f"input/{name}/{index}"
            named.update((f"{stem}/{path}".rstrip("/"), x) for path, x in tensors_in(part).items())
    return named


def _leaves(outputs: Any) -> list[Any]:
    """An object among them stands for its tensors."""
    parts = nodes.leaves(outputs)
    return [each for part in parts for each in tensors_in(part).values() or [part]]


def _all_ops(graph: Record) -> Iterator[Record]:
    for op in graph["ops"]:
        yield op
        for body in op.get("bodies", ()):
            yield from _all_ops(body)
