"""Graphs that ran, as IR text. docs/formats.md has the format.

Nothing in it may depend on the process or the machine: no path, address or process-wide counter.
"""

from __future__ import annotations

import json
from collections import Counter
from typing import Any, Hashable, Mapping, Sequence

import torch
from torch.fx import Node

from harness.child.torch_capture import GraphRun
from harness.child.torch_ops import Graph, Record, ops_of

FORMAT = 1


def write(
    runs: Sequence[GraphRun],
    *,
    weights: Mapping[str, torch.Tensor],
    inputs: Mapping[str, torch.Tensor],
    results: Sequence[Any],
    graph_breaks: int,
) -> str:
    """One line for each tensor that comes from outside, and for each op."""
    joiner = _Joiner(weights, inputs)
    records = [joiner.record(run) for run in runs]
    last_forward = next(record for record in reversed(records) if not record["backward"])
    last_forward["ops"].append(joiner.output(results))
    graphs = ",\n".join(map(_lines, records))
    header = f'"ir_harness_torch": {FORMAT}, "graph_breaks": {graph_breaks}'
    return f'{{{header}, "graphs": [\n{graphs}]}}\n'


def _lines(graph: Record) -> str:
    def spelt(value: Any) -> str:
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(json.dumps(item, allow_nan=False) for item in value) + "]"
        return json.dumps(value)

    return "{" + ", ".join(f'"{key}": {spelt(value)}' for key, value in graph.items()) + "}"


class _Joiner:
    """Joins graphs by the tensors that they really passed each other."""

    def __init__(self, weights: Mapping[str, Any], inputs: Mapping[str, Any]) -> None:
        self._given = {
            _identity(tensor): (name, role)
            for role, tensors in (("input", inputs), ("weight", weights))
            for name, tensor in tensors.items()
        }
        self._given_memory = {_memory(each) for each in (*inputs.values(), *weights.values())}
        self._names: dict[Hashable, str] = {}
        self._forwards: dict[GraphRun, Graph] = {}
        self._differentiated: set[GraphRun] = set()
        self._kinds: Counter[str] = Counter()

    def record(self, run: GraphRun) -> Record:
        kind = "forward" if run.forward is None else "backward"
        self._kinds[kind] += 1
        name = kind if self._kinds[kind] == 1 else f"{kind}_{self._kinds[kind]}"
        if run.forward is None:
            graph, handed = Graph(run.graph, "" if name == kind else name, run.scopes), {}
            self._forwards[run] = graph
        else:
            forward = self._forward_of(run)
            graph = Graph(run.graph, name, forward.scopes, forward.module)
            handed = {node.name: names for node, names in forward.tensors.items()}
        saved = []
        for node, value in zip(graph.placeholders, run.arguments):
            if node.name not in handed:
                self._name_argument(graph, node, value)
                continue
            graph.tensors[node] = handed[node.name]
            # A weight's transpose, say, is handed over too, but costs no memory.
            if isinstance(value, torch.Tensor) and _memory(value) not in self._given_memory:
                saved += handed[node.name]
        ops = ops_of(graph)
        for node, value in zip(graph.results, run.results):
            if isinstance(node, Node) and isinstance(value, torch.Tensor):
                self._names.setdefault(_identity(value), graph.tensors[node][0])
        head = {"name": name, "backward": run.forward is not None}
        return {**head, "sources": graph.sources, "saved": saved, "ops": ops}

    def output(self, results: Sequence[Any]) -> Record:
        """An op that reads what the model returns, so that a diff sees a change of that too.

        A result that no graph made or read, such as a Python number, leaves a gap in its operands.
        """
        names = enumerate(self._names.get(_identity(result)) for result in results)
        inputs = {position: name for position, name in names if name}
        return {"type": "output", "name": "output", "inputs": inputs, "outputs": {}}

    def _forward_of(self, backward: GraphRun) -> Graph:
        """A graph may have run many times. Take the latest run whose results were handed here."""
        arguments = set(map(_identity, backward.arguments))

        def fit(run: GraphRun) -> tuple[int, bool]:
            shared = arguments.intersection(map(_identity, run.results))
            return len(shared), run not in self._differentiated

        best = max((r for r in reversed(self._forwards) if r.graph is backward.forward), key=fit)
        self._differentiated.add(best)
        return self._forwards[best]

    def _name_argument(self, graph: Graph, node: Node, value: Any) -> None:
        identity = _identity(value)
        if identity in self._names:
            graph.tensors[node] = [self._names[identity]]
            return
        name, role = self._given.get(identity, ("", ""))
        graph.add_source(node, value, name=name, role=role)
        if isinstance(value, torch.Tensor):
            self._names[identity] = graph.tensors[node][0]


def _memory(tensor: torch.Tensor) -> int:
    dense = tensor.layout == torch.strided and type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return (dense and tensor.untyped_storage().data_ptr()) or id(tensor)


def _identity(value: Any) -> Hashable:
    """Autograd hands on new tensor objects for the same elements."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return id(value)
    return _memory(value), value.storage_offset(), tuple(value.shape), value.stride(), value.dtype
