"""Run a step through `torch.compile` without generating code, and note each graph that runs."""

from __future__ import annotations

import inspect
import re
import traceback
from dataclasses import dataclass
from functools import reduce
from typing import Any, Callable, Mapping, Sequence

import torch
from torch.fx import GraphModule

from harness.child import torch_settings
from harness.child.torch_events import EventRecorder, portable
from harness.child.torch_private import nodes
from harness.child.torch_private.dispatch import unwatched
from harness.child.torch_private.inductor import Received
from harness.child.torch_private.scheduler import KernelSchedule

_PATH_PART = re.compile(r"[^.\[\]'(), ]+")


@dataclass(eq=False)
class GraphRun:
    """One execution of one graph. Its tensors stay alive, so their addresses identify them."""

    received: Received
    arguments: Sequence[Any]
    results: Sequence[Any]
    #: The scope of each module path in the graph, and under "" that of the code which ran it.
    scopes: Mapping[str, str]
    #: Its kernels, or why they are not known.
    schedule: KernelSchedule | str

    @property
    def graph(self) -> GraphModule:
        return self.received.graph

    @property
    def forward(self) -> GraphModule | None:
        return self.received.forward


class GraphRecorder:
    """Receives Inductor's graphs, builds none, and adds to `runs` whenever one is called."""

    def __init__(self, modules: Mapping[str, torch.nn.Module], events: EventRecorder) -> None:
        self.runs: list[GraphRun] = []
        #: What the modes and options of each `torch.compile` came to.
        self.settings: dict[str, Any] = {}
        #: For the memory of each argument, how often it had been written when first seen.
        self.writes: dict[int, int] = {}
        #: Turned off once the step that is captured is over.
        self.lowering = True
        self._scopes = {id(module): scope for scope, module in modules.items()}
        self._events = events

    def compile(self, received: Received) -> Callable[..., Any]:
        graph, forward, schedule = received.graph, received.forward, self._schedule(received)

        def run(*arguments: Any) -> Any:
            for each in arguments:
                if isinstance(each, torch.Tensor):
                    self.writes.setdefault(memory(each), nodes.times_written(each))
            with unwatched():
                # Python may branch on a forward result, but nothing depends on a gradient's value.
                results = forward and _zero_results(graph)
                results = results or nodes.Interpreter(graph).run(*arguments)
            scopes = {} if forward or not self.lowering else self._scopes_in(graph)
            self.runs.append(GraphRun(received, arguments, list(results), scopes, schedule))
            return results

        return run

    def options(self, given: Mapping[str, Any]) -> None:
        self.settings.update(torch_settings.inductor_options(given))

    def cache_bypassed(self, reason: str) -> None:
        self._events.cache_bypass(reason)

    def _schedule(self, received: Received) -> KernelSchedule | str:
        try:
            return received.lower() if self.lowering else "it is not of the first step"
        except Exception as error:  # The graphs are worth having without their kernels.
            traceback.print_exc()
            return portable(str(error).strip().partition("\n")[0] or type(error).__name__)

    def _scopes_in(self, graph: GraphModule) -> dict[str, str]:
        """Follow Dynamo's paths to the modules themselves, and give their names in the model.

        A path starts at a variable of the traced function and can lead through any wrapper. After
        a graph break, one graph serves every layer, so only the callers can say which this is.
        """
        variables = []
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            variables.append({**frame.f_globals, **frame.f_locals})
        bodies = [each for each in graph.modules() if isinstance(each, GraphModule)]
        paths = {
            path for body in bodies for n in body.graph.nodes for path in nodes.module_paths(n)
        }
        scopes = {}
        for path in ("", *paths):
            parts = [p for p in _PATH_PART.findall(path) if p not in ("getattr", "L", "G")]
            found = (id(reduce(_member, parts or ["self"], each)) for each in variables)
            module = next((each for each in found if each in self._scopes), None)
            if module is not None:
                scopes[path] = self._scopes[module]
        return scopes


def memory(tensor: torch.Tensor) -> int:
    """The same for tensors that are views of each other."""
    dense = tensor.layout == torch.strided and type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return (dense and tensor.untyped_storage().data_ptr()) or id(tensor)


def _member(owner: Any, name: str) -> Any:
    if isinstance(owner, dict):
        return owner.get(name)
    if isinstance(owner, (list, tuple)) and name.isdigit():
        return owner[int(name)] if int(name) < len(owner) else None
    return getattr(owner, name, None)


def _zero_results(graph: GraphModule) -> list[Any] | None:
    """Results of the right layout, or None where only running the graph would tell."""
    *_, output = graph.graph.nodes
    results: list[Any] = []
    for node in output.args[0]:
        if node is None:
            results.append(None)
        elif _is_plain(value := nodes.example_value(node)):
            like = {"dtype": value.dtype, "device": value.device}
            results.append(torch.empty_strided(value.shape, value.stride(), **like))
            results[-1].untyped_storage().fill_(0)
        else:
            return None
    return results


def _is_plain(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return False
    return all(isinstance(size, int) for size in (*value.shape, *value.stride()))
