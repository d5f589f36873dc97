"""Graphs that ran, as IR text. docs/torch.md has the format.

Nothing in it may depend on the process or the machine: no path, address or process-wide counter.
"""

from __future__ import annotations

import json
import math
import operator
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Hashable, Iterable, Mapping, Sequence

import torch
from torch.fx import GraphModule, Node

from harness.child import torch_private
from harness.child.torch_capture import GraphRun

FORMAT = 1


def write(
    runs: Sequence[GraphRun],
    *,
    weights: Mapping[str, torch.Tensor],
    inputs: Mapping[str, torch.Tensor],
    graph_breaks: int,
) -> str:
    """One line for each tensor that comes from outside, and for each op."""
    writer = _Writer(weights, inputs)
    graphs = ",\n".join(_lines(writer.graph(run)) for run in runs)
    header = f'"ir_harness_torch": {FORMAT}, "graph_breaks": {graph_breaks}'
    return f'{{{header}, "graphs": [\n{graphs}]}}\n'


def _lines(graph: Mapping[str, Any]) -> str:
    def spelt(value: Any) -> str:
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(json.dumps(item, allow_nan=False) for item in value) + "]"
        return json.dumps(value)

    return "{" + ", ".join(f'"{key}": {spelt(value)}' for key, value in graph.items()) + "}"


@dataclass
class _Naming:
    """What the nodes of one run of one graph are called in the text."""

    prefix: str
    scopes: Mapping[str, str]
    #: For a backward graph, the type of each op of its forward graph, by node name.
    forward_types: Mapping[str, str] = field(default_factory=dict)
    #: One name for each result of the node.
    tensors: dict[Node, list[str]] = field(default_factory=dict)
    #: The tensors that no op of any graph produces, and that this graph is the first to read.
    sources: list[dict[str, Any]] = field(default_factory=list)

    def scope(self, node: Node) -> str:
        paths = [*torch_private.module_paths(node), ""]
        return next((self.scopes[path] for path in paths if path in self.scopes), "")

    def name(self, node: Node) -> str:
        return "/".join(filter(None, (self.prefix, self.scope(node), node.name)))

    def add_source(self, node: Node, name: str, value: Any, role: str) -> None:
        self.tensors[node] = [name]
        self.sources.append(_tensor(name, value, role))


class _Writer:
    """Joins graphs by the tensors that they really passed each other."""

    def __init__(self, weights: Mapping[str, Any], inputs: Mapping[str, Any]) -> None:
        self._given = {
            _identity(tensor): (name, role)
            for role, tensors in (("input", inputs), ("weight", weights))
            for name, tensor in tensors.items()
        }
        self._given_memory = {_memory(each) for each in (*inputs.values(), *weights.values())}
        self._names: dict[Hashable, str] = {}
        self._forwards: list[tuple[GraphRun, _Naming]] = []
        self._differentiated: set[GraphRun] = set()
        self._graph_names: Counter[str] = Counter()

    def graph(self, run: GraphRun) -> dict[str, Any]:
        if run.forward is None:
            name = self._unique("forward")
            naming, handed = _Naming("" if name == "forward" else name, run.scopes), {}
            self._forwards.append((run, naming))
        else:
            name = self._unique("backward")
            forward, theirs = self._forward_of(run)
            types = {node.name: torch_private.op_type(node) for node in _calls(forward.graph)}
            naming = _Naming(name, forward.scopes, types)
            handed = {node.name: names for node, names in theirs.tensors.items()}
        saved = []
        for node, value in zip(_placeholders(run.graph), run.arguments):
            if node.name in handed:
                naming.tensors[node] = handed[node.name]
                # A weight's transpose, say, is also handed over, but costs no memory.
                if isinstance(value, torch.Tensor) and _memory(value) not in self._given_memory:
                    saved += handed[node.name]
            else:
                self._name_argument(node, value, naming)
        ops = _ops(run.graph, naming, mark_checkpoints=run.forward is None)
        for node, value in zip(_results(run.graph), run.results):
            if isinstance(node, Node) and isinstance(value, torch.Tensor):
                self._names.setdefault(_identity(value), naming.tensors[node][0])
        head = {"name": name, "backward": run.forward is not None}
        return {**head, "sources": naming.sources, "saved": saved, "ops": ops}

    def _unique(self, kind: str) -> str:
        self._graph_names[kind] += 1
        return kind if self._graph_names[kind] == 1 else f"{kind}_{self._graph_names[kind]}"

    def _forward_of(self, backward: GraphRun) -> tuple[GraphRun, _Naming]:
        """A graph may have run many times. Take the latest run whose results were handed here."""
        arguments = set(map(_identity, backward.arguments))

        def fit(candidate: tuple[GraphRun, _Naming]) -> tuple[int, bool]:
            run = candidate[0]
            shared = arguments.intersection(map(_identity, run.results))
            return len(shared), run not in self._differentiated

        candidates = [each for each in self._forwards if each[0].graph is backward.forward]
        best = max(reversed(candidates), key=fit)
        self._differentiated.add(best[0])
        return best

    def _name_argument(self, node: Node, value: Any, naming: _Naming) -> None:
        identity = _identity(value)
        if identity in self._names:
            naming.tensors[node] = [self._names[identity]]
            return
        name, role = self._given.get(identity, (f"{naming.name(node)}:0", ""))
        naming.add_source(node, name, value, role)
        if isinstance(value, torch.Tensor):
            self._names[identity] = name


def _ops(graph: GraphModule, naming: _Naming, *, mark_checkpoints: bool) -> list[dict[str, Any]]:
    ops, outputs = [], {}
    for node in graph.graph.nodes:
        if node.op == "get_attr":
            value = operator.attrgetter(node.target)(graph)
            if not isinstance(value, GraphModule):
                naming.add_source(node, f"{naming.name(node)}:0", value, "constant")
        elif _picks_a_result(node):
            whole, index = node.args
            values = torch_private.example_value(whole)
            start = len(torch_private.leaves(values[:index]))
            count = len(torch_private.leaves(values[index]))
            naming.tensors[node] = naming.tensors[whole][start : start + count]
        elif node.op.startswith("call_"):
            ops.append(_op(graph, node, naming))
            outputs.update({each["name"]: each for each in ops[-1]["outputs"].values()})
        if mark_checkpoints and node.op.startswith("call_") and _leaves_its_region(node):
            outputs.get(naming.tensors[node][0], {})["role"] = "checkpoint"
    return ops


def _op(graph: GraphModule, node: Node, naming: _Naming) -> dict[str, Any]:
    name, op_type = naming.name(node), torch_private.op_type(node)
    values = torch_private.leaves(torch_private.example_value(node))
    naming.tensors[node] = [f"{name}:{index}" for index in range(len(values))]
    outputs = {
        index: _tensor(f"{name}:{index}", value)
        for index, value in enumerate(values)
        if value is not None or len(values) == 1
    }
    inputs, attributes, bodies, position = {}, {}, [], 0
    for key, argument in torch_private.named_arguments(node).items():
        items = torch_private.leaves(argument)
        if not any(isinstance(item, Node) for item in items):
            position += 1
            if argument is not None and not _repeats_the_shape(key, argument, values):
                attributes[key] = _literal(argument)
            continue
        if any(item is not None and not isinstance(item, Node) for item in items):
            attributes[key] = _literal(argument)
        for item in items:
            if isinstance(item, Node) and item in naming.tensors:
                inputs[position] = naming.tensors[item][0]
            elif isinstance(item, Node):
                bodies.append(item.target)
            position += 1
    op = {"type": op_type, "name": name, "inputs": inputs, "outputs": outputs}
    optional = {
        "attributes": attributes,
        "scope": naming.scope(node),
        # The partitioner keeps the joint graph's names. Its own tag marks only the request.
        "recomputed": naming.forward_types.get(node.name) == op_type,
        "bodies": [_body(graph, body, node, list(inputs.values()), naming) for body in bodies],
    }
    return {**op, **{key: value for key, value in optional.items() if value}}


def _body(
    graph: GraphModule, target: str, owner: Node, operands: Sequence[str], outer: _Naming
) -> dict[str, Any]:
    """A branch or a loop's body. It takes the last of its owner's operands."""
    body = operator.attrgetter(target)(graph)
    name = f"{outer.name(owner)}/{target}"
    naming = _Naming(name, {**outer.scopes, "": outer.scope(owner)}, sources=outer.sources)
    placeholders = _placeholders(body)
    for distance, node in enumerate(reversed(placeholders), 1):
        if distance <= len(operands):
            naming.tensors[node] = [operands[-distance]]
        else:
            naming.add_source(node, f"{name}/{node.name}:0", torch_private.example_value(node), "")
    return {"name": name, "ops": _ops(body, naming, mark_checkpoints=False)}


def _leaves_its_region(node: Node) -> bool:
    """As in PopTorch, the checkpoint is what a recomputed stretch passes on."""
    region = torch_private.checkpointed_region(node)
    value = torch_private.example_value(node)
    if region is None or not (isinstance(value, torch.Tensor) and value.is_floating_point()):
        return False
    readers = [user for user in node.users if user.op != "output"]
    if not readers:
        return bool(node.users)
    return any(torch_private.checkpointed_region(reader) != region for reader in readers)


def _picks_a_result(node: Node) -> bool:
    if node.target is not operator.getitem:
        return False
    return isinstance(torch_private.example_value(node.args[0]), (list, tuple))


def _repeats_the_shape(key: str, argument: Any, results: Sequence[Any]) -> bool:
    """Kept, such an attribute would turn one change of width into a change of every view."""
    if key not in ("size", "shape") or len(results) != 1 or not isinstance(argument, (list, tuple)):
        return False
    shape = _shape(results[0])
    if shape is None or len(shape) != len(argument):
        return False
    return all(given in (size, -1) for given, size in zip(argument, shape))


def _tensor(name: str, value: Any, role: str = "") -> dict[str, Any]:
    dtype = _literal(value.dtype) if isinstance(value, torch.Tensor) else None
    record = {"name": name, "dtype": dtype, "shape": _shape(value), "role": role or None}
    return {key: each for key, each in record.items() if each is not None}


def _shape(value: Any) -> list[int] | None:
    """None for what is no tensor, or has a size that is only known at run time."""
    if isinstance(value, torch.Tensor) and all(isinstance(size, int) for size in value.shape):
        return list(value.shape)
    return None


def _literal(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_literal(item) for item in value]
    if isinstance(value, Mapping):
        return [[str(key), _literal(item)] for key, item in value.items()]
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, (torch.dtype, torch.layout, torch.memory_format, torch.device, complex)):
        return str(value).replace("torch.", "")
    # Any other object's text might hold an address.
    return (
        "<operand>" if isinstance(value, Node) else getattr(value, "__name__", type(value).__name__)
    )


def _memory(tensor: torch.Tensor) -> int:
    dense = tensor.layout == torch.strided and type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return (dense and tensor.untyped_storage().data_ptr()) or id(tensor)


def _identity(value: Any) -> Hashable:
    """Autograd hands on new tensor objects for the same elements."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        return id(value)
    return _memory(value), value.storage_offset(), tuple(value.shape), value.stride(), value.dtype


def _placeholders(graph: GraphModule) -> list[Node]:
    return [node for node in graph.graph.nodes if node.op == "placeholder"]


def _calls(graph: GraphModule) -> Iterable[Node]:
    return (node for node in graph.graph.nodes if node.op.startswith("call_"))


def _results(graph: GraphModule) -> Sequence[Any]:
    *_, output = graph.graph.nodes
    return output.args[0]
