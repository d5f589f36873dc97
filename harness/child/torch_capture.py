"""Run a step through `torch.compile` without generating code, and note each graph that runs."""

from __future__ import annotations

import inspect
import re
from dataclasses import dataclass
from functools import reduce
from typing import Any, Callable, Mapping, Sequence

import torch
from torch.fx import GraphModule

from harness.child import torch_private

_PATH_PART = re.compile(r"[^.\[\]'(), ]+")


@dataclass(eq=False)
class GraphRun:
    """One execution of one graph. Its tensors stay alive, so their addresses identify them."""

    graph: GraphModule
    #: For a backward graph, the graph that it was partitioned from.
    forward: GraphModule | None
    arguments: Sequence[Any]
    results: Sequence[Any]
    #: The scope of each module path in the graph, and under "" that of the code which ran it.
    scopes: Mapping[str, str]


class Recorder:
    """`backend` compiles nothing, and adds to `runs` whenever one of its graphs is called."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.runs: list[GraphRun] = []
        self.backend = torch_private.backend_without_code_generation(self._recording)
        self._scopes = {id(each): name.replace(".", "/") for name, each in module.named_modules()}

    def _recording(self, graph: GraphModule, forward: GraphModule | None) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            # Python may branch on a forward result, but nothing depends on a gradient's value.
            results = forward and _zero_results(graph)
            results = results or torch_private.Interpreter(graph).run(*arguments)
            scopes = {} if forward else self._scopes_in(graph)
            self.runs.append(GraphRun(graph, forward, arguments, list(results), scopes))
            return results

        return run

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
        nodes = [node for body in bodies for node in body.graph.nodes]
        paths = {path for node in nodes for path in torch_private.module_paths(node)}
        scopes = {}
        for path in ("", *paths):
            parts = [p for p in _PATH_PART.findall(path) if p not in ("getattr", "L", "G")]
            found = (id(reduce(_member, parts or ["self"], each)) for each in variables)
            module = next((each for each in found if each in self._scopes), None)
            if module is not None:
                scopes[path] = self._scopes[module]
        return scopes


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
        elif _is_plain(value := torch_private.example_value(node)):
            results.append(torch.empty_strided(value.shape, value.stride(), dtype=value.dtype))
            results[-1].untyped_storage().fill_(0)
        else:
            return None
    return results


def _is_plain(value: Any) -> bool:
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return False
    return all(isinstance(size, int) for size in (*value.shape, *value.stride()))
