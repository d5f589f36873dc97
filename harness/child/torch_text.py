"""Graphs that ran, as IR text. `harness.dialects.fx.records` has the format.

Nothing in it may depend on the process or the machine: no path, address or process-wide counter.
"""

from __future__ import annotations

import json
from collections import Counter
from itertools import count
from typing import Any, Callable, Hashable, Mapping, Sequence

import torch
from torch.fx import Node

from harness.child.torch_capture import GraphRun, memory
from harness.child.torch_kernels import KernelLevel
from harness.child.torch_ops import NamedGraph, Record, ops_of
from harness.child.torch_private.nodes import example_value, gradient_position
from harness.child.torch_sizes import Sizes

FORMAT = 2


def write(parts: Mapping[str, Any]) -> str:
    """One line for each setting, event, op, kernel, and tensor that comes from outside."""
    return _spelt({"ir_harness_torch": FORMAT, **parts}) + "\n"


def _spelt(value: Any, key: str = "") -> str:
    if not isinstance(value, (dict, list)) or not value or key in ("missing", "results"):
        return json.dumps(value)
    spell = _spelt if key == "graphs" else lambda item: json.dumps(item, allow_nan=False)
    if isinstance(value, list):
        return "[\n" + ",\n".join(map(spell, value)) + "]"
    if key in ("settings", "modules", "gradients"):
        return "{\n" + ",\n".join(f"{spell(k)}: {spell(v)}" for k, v in value.items()) + "}"
    return "{" + ", ".join(f'"{name}": {_spelt(item, name)}' for name, item in value.items()) + "}"


def programs(
    runs: Sequence[GraphRun],
    *,
    weights: Mapping[str, torch.Tensor],
    inputs: Mapping[str, torch.Tensor],
    results: Sequence[Any],
    facts: Callable[[torch.Tensor], Record],
) -> tuple[list[Record], list[Record] | str]:
    """The records of the graphs, and those of their kernels or why there are none.

    `facts` gives what else is known of a tensor that comes from outside.
    """
    joiner = _GraphJoiner(weights, inputs, facts)
    graphs, records = zip(*map(joiner.record, runs))
    output = joiner.output(results)
    kernels: list[Record] | str
    if reasons := [run.schedule for run in runs if isinstance(run.schedule, str)]:
        kernels = reasons[0]
    else:
        level = KernelLevel()
        schedules = (run.schedule for run in runs if not isinstance(run.schedule, str))
        kernels = list(map(level.record, graphs, records, schedules))
        _last_forward(kernels)["ops"].append(level.output(output))
    _last_forward(records)["ops"].append(output)
    return list(records), kernels


def _last_forward(records: Sequence[Record]) -> Record:
    return next(record for record in reversed(records) if not record["backward"])


class _GraphJoiner:
    """Joins graphs by the tensors that they really passed each other."""

    def __init__(
        self,
        weights: Mapping[str, Any],
        inputs: Mapping[str, Any],
        facts: Callable[[torch.Tensor], Record],
    ) -> None:
        self._given = {
            _identity(tensor): (name, role)
            for role, tensors in (("input", inputs), ("weight", weights))
            for name, tensor in tensors.items()
        }
        self._given_memory = {memory(each) for each in (*inputs.values(), *weights.values())}
        self._weights, self._facts = weights, facts
        self._names: dict[Hashable, str] = {}
        self._symbols: dict[Hashable, list[str | None]] = {}
        self._spare_symbols = (f"size_{number}" for number in count(1))
        self._forwards: dict[GraphRun, NamedGraph] = {}
        self._differentiated: set[GraphRun] = set()
        self._kinds: Counter[str] = Counter()

    def record(self, run: GraphRun) -> tuple[NamedGraph, Record]:
        kind = "forward" if run.forward is None else "backward"
        self._kinds[kind] += 1
        name = kind if self._kinds[kind] == 1 else f"{kind}_{self._kinds[kind]}"
        if run.forward is None:
            prefix, handed = "" if name == kind else name, {}
            graph = NamedGraph(run.graph, prefix, run.scopes, run.received.calls, Sizes())
            self._name_symbols(graph, run.arguments)
            self._forwards[run] = graph
        else:
            forward = self._forward_of(run)
            graph = NamedGraph(
                run.graph, name, forward.scopes, forward.written, forward.sizes, forward.module
            )
            handed = {node.name: names for node, names in forward.tensors.items()}
        saved = []
        for node, value in zip(graph.placeholders, run.arguments):
            if graph.is_size(node):
                continue
            if node.name not in handed:
                self._name_argument(graph, node, value)
                continue
            graph.tensors[node] = handed[node.name]
            # A weight's transpose, say, is handed over too, but costs no memory.
            if isinstance(value, torch.Tensor) and memory(value) not in self._given_memory:
                saved += handed[node.name]
        ops = ops_of(graph)
        for node, value in zip(graph.results, run.results):
            if isinstance(node, Node) and isinstance(value, torch.Tensor):
                self._names.setdefault(_identity(value), graph.tensors[node][0])
                symbols = graph.tensor("", example_value(node)).get("symbols", [])
                self._symbols.setdefault(_identity(value), symbols)
        head: Record = {"name": name, "backward": run.forward is not None}
        if run.forward is not None:
            head["gradients"] = self._gradients(forward, graph)
        return graph, {**head, "sources": graph.sources, "saved": saved, "ops": ops}

    def output(self, results: Sequence[Any]) -> Record:
        """An op that reads what the model returns, so that a diff sees a change of that too.

        A result that no graph made or read, such as a Python number, leaves a gap in its operands.
        """
        names = enumerate(self._names.get(_identity(result)) for result in results)
        inputs = {position: name for position, name in names if name}
        return {"type": "output", "name": "output", "inputs": inputs, "outputs": {}}

    def _gradients(self, forward: NamedGraph, backward: NamedGraph) -> dict[str, str]:
        """For each weight, the tensor that holds this graph's share of its gradient."""
        found, results = {}, dict(enumerate(backward.results))
        for node in forward.tensor_placeholders:
            gradient = results.get(gradient_position(node))  # type: ignore[arg-type]
            if forward.tensors[node][0] in self._weights and gradient in backward.tensors:
                found[forward.tensors[node][0]] = backward.tensors[gradient][0]
        return found

    def _forward_of(self, backward: GraphRun) -> NamedGraph:
        """A graph may have run many times. Take the latest run whose results were handed here."""
        arguments = set(map(_identity, backward.arguments))

        def fit(run: GraphRun) -> tuple[int, bool]:
            shared = arguments.intersection(map(_identity, run.results))
            return len(shared), run not in self._differentiated

        best = max((r for r in reversed(self._forwards) if r.graph is backward.forward), key=fit)
        self._differentiated.add(best)
        return self._forwards[best]

    def _name_argument(self, graph: NamedGraph, node: Node, value: Any) -> None:
        identity = _identity(value)
        if identity in self._names:
            graph.tensors[node] = [self._names[identity]]
            return
        name, role = self._given.get(identity, ("", ""))
        traced = example_value(node)
        symbolic = isinstance(traced, torch.Tensor) and "symbols" in graph.tensor("", traced)
        source = graph.add_source(node, traced if symbolic else value, name=name, role=role)
        if isinstance(value, torch.Tensor):
            self._names[identity] = source["name"]
            source.update(self._facts(value))

    def _name_symbols(self, graph: NamedGraph, arguments: Sequence[Any]) -> None:
        """A symbol is called after an input's dimension, here or in the graph that passed it on."""
        candidates = []
        for node, value in zip(graph.placeholders, arguments):
            traced, identity = example_value(node), _identity(value)
            graph.sizes.bind(traced, value)
            if not isinstance(traced, torch.Tensor):
                continue
            names = self._symbols.get(identity, [])
            if identity in self._given:
                name = self._given[identity][0].replace("input/", "", 1)
                names = [f"{name}.size({dimension})" for dimension in range(traced.dim())]
            candidates += [(name, size) for name, size in zip(names, traced.shape) if name]
        for name, size in sorted(candidates, key=lambda pair: pair[0]):
            graph.sizes.name(size, name)
        graph.sizes.name_the_rest(self._spare_symbols)


def _identity(value: Any) -> Hashable:
    """Autograd hands on new tensor objects for the same elements."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return id(value)
    return memory(value), value.storage_offset(), tuple(value.shape), value.stride(), value.dtype
