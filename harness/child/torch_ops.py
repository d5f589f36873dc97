"""The nodes of one FX graph, as the op records of the IR text."""

from __future__ import annotations

import hashlib
import math
import operator
from dataclasses import dataclass, field, replace
from typing import Any, Dict, Mapping, Sequence

import torch
from torch.fx import GraphModule, Node

from harness.child import torch_private
from harness.child.torch_private import example_value, leaves

Record = Dict[str, Any]
_SHOWN_ELEMENTS = 8


@dataclass
class Graph:
    """One run of one graph, and what its nodes are called in the text."""

    module: GraphModule
    prefix: str
    #: By module path. "" has the scope of ops that name no module.
    scopes: Mapping[str, str]
    #: For a backward graph, the graph that it was partitioned from.
    forward: GraphModule | None = None
    calls: tuple[str, ...] = ()
    #: A name for each result of a node. The caller names the placeholders.
    tensors: dict[Node, list[str]] = field(default_factory=dict)
    #: The tensors that no op of any graph produces, and that this graph is the first to read.
    sources: list[Record] = field(default_factory=list)
    #: What each constant holds. The ops that read it carry that as an attribute.
    constants: dict[Node, Any] = field(default_factory=dict)

    @property
    def placeholders(self) -> list[Node]:
        return [node for node in self.module.graph.nodes if node.op == "placeholder"]

    @property
    def results(self) -> list[Any]:
        *_, output = self.module.graph.nodes
        return leaves(output.args[0])

    def scope(self, node: Node) -> str:
        paths = [*torch_private.module_paths(node), ""]
        return next((self.scopes[path] for path in paths if path in self.scopes), "")

    def name(self, node: Node) -> str:
        return "/".join(filter(None, (self.prefix, self.scope(node), node.name)))

    def add_source(self, node: Node, value: Any, *, name: str = "", role: str = "") -> None:
        self.tensors[node] = [name or f"{self.name(node)}:0"]
        self.sources.append(_tensor(self.tensors[node][0], value, role))


def ops_of(graph: Graph) -> list[Record]:
    forward_nodes = graph.forward.graph.nodes if graph.forward else ()
    # The partitioner keeps the joint graph's names. Its own tag marks only what was asked for.
    in_forward = {(node.name, node.target) for node in forward_nodes}
    ops, checkpoints = [], set()
    for node in graph.module.graph.nodes:
        if node.op in ("placeholder", "output"):
            continue
        if node.op == "get_attr":
            value = operator.attrgetter(node.target)(graph.module)
            if not isinstance(value, GraphModule):
                graph.add_source(node, value, role="constant")
                graph.constants[node] = _content(value)
        elif _picks_a_result(node):
            whole, index = node.args
            values = example_value(whole)
            start = len(leaves(values[:index]))
            graph.tensors[node] = graph.tensors[whole][start : start + len(leaves(values[index]))]
        elif torch_private.is_call(node):
            ops += _inlined(graph, node)
        else:
            ops.append(_op(graph, node, recomputed=(node.name, node.target) in in_forward))
        if graph.forward is None and _leaves_its_region(node):
            checkpoints.add(graph.tensors[node][0])
    for op in ops:
        for tensor in op["outputs"].values():
            if tensor["name"] in checkpoints:
                tensor["role"] = "checkpoint"
    return ops


def _op(graph: Graph, node: Node, *, recomputed: bool) -> Record:
    name, values = graph.name(node), leaves(example_value(node))
    graph.tensors[node] = [f"{name}:{index}" for index in range(len(values))]
    outputs = {
        index: _tensor(f"{name}:{index}", value)
        for index, value in enumerate(values)
        if value is not None or len(values) == 1
    }
    inputs, attributes, targets, position = {}, {}, [], 0
    for key, argument in torch_private.named_arguments(node).items():
        items = leaves(argument)
        literals = [item for item in items if item is not None and not isinstance(item, Node)]
        if (literals or not items) and not _repeats_the_shape(key, argument, values):
            attributes[key] = _literal(argument)
        # A list of tensors takes an operand number for each; any other argument takes one.
        for item in items if any(isinstance(item, Node) for item in items) else [None]:
            if isinstance(item, Node) and item in graph.tensors:
                inputs[position] = graph.tensors[item][0]
            elif isinstance(item, Node):
                targets.append(item.target)
            position += 1
    if constants := [graph.constants[n] for n in node.all_input_nodes if n in graph.constants]:
        attributes["constants"] = constants
    bodies = [_body(graph, node, target, list(inputs.values())) for target in targets]
    op = {"type": torch_private.op_type(node), "name": name, "inputs": inputs, "outputs": outputs}
    optional = {
        "attributes": attributes,
        "scope": graph.scope(node),
        "recomputed": recomputed,
        "calls": graph.calls,
        "bodies": [{"name": body.prefix, "ops": ops_of(body)} for body in bodies],
    }
    return {**op, **{key: value for key, value in optional.items() if value}}


def _body(outer: Graph, owner: Node, target: str, operands: Sequence[str]) -> Graph:
    """A branch, a loop's body or a called graph. It takes the last of its owner's operands."""
    body = replace(
        outer,
        module=operator.attrgetter(target)(outer.module),
        prefix=f"{outer.name(owner)}/{target}",
        scopes={**outer.scopes, "": outer.scope(owner)},
        forward=None,
        tensors={},
    )
    for distance, node in enumerate(reversed(body.placeholders), 1):
        if distance <= len(operands) and operands[-distance]:
            body.tensors[node] = [operands[-distance]]
        else:
            body.add_source(node, example_value(node))
    return body


def _inlined(outer: Graph, call: Node) -> list[Record]:
    """A `nested_compile_region` is traced at one call site, and its ops have that site's scopes."""
    callee, _, *arguments = call.args
    operands = [outer.tensors[each][0] if isinstance(each, Node) else "" for each in arguments]
    body = _body(outer, call, callee.target, operands)
    body.prefix = "/".join(filter(None, (outer.prefix, call.name)))
    body.calls += (callee.target,)
    sites = {outer.scope(node) for node in outer.module.graph.nodes if torch_private.is_call(node)}
    here = outer.scope(call)

    def moved(scope: str) -> str:
        site = max((s for s in sites if f"{scope}/".startswith(f"{s}/")), key=len, default=here)
        return scope if site == here else f"{here}{scope[len(site) :]}".strip("/")

    body.scopes = {path: moved(scope) for path, scope in body.scopes.items()}
    ops = ops_of(body)
    outer.tensors[call] = [body.tensors[n][0] if isinstance(n, Node) else "" for n in body.results]
    return ops


def _leaves_its_region(node: Node) -> bool:
    """As in PopTorch, a checkpoint is what a recomputed stretch passes on."""
    region, value = torch_private.checkpointed_region(node), example_value(node)
    if region is None or not (isinstance(value, torch.Tensor) and value.is_floating_point()):
        return False
    readers = [user for user in node.users if user.op != "output"]
    if not readers:
        return bool(node.users)
    return any(torch_private.checkpointed_region(reader) != region for reader in readers)


def _picks_a_result(node: Node) -> bool:
    picks = node.target is operator.getitem
    return picks and isinstance(example_value(node.args[0]), (list, tuple))


def _repeats_the_shape(key: str, argument: Any, results: Sequence[Any]) -> bool:
    """Kept, such an attribute would turn one change of width into a change of every view."""
    if key not in ("size", "shape") or len(results) != 1 or not isinstance(argument, (list, tuple)):
        return False
    shape = _shape(results[0])
    if shape is None or len(shape) != len(argument):
        return False
    return all(given in (size, -1) for given, size in zip(argument, shape))


def _tensor(name: str, value: Any, role: str = "") -> Record:
    dtype = _literal(value.dtype) if isinstance(value, torch.Tensor) else None
    record = {"name": name, "dtype": dtype, "shape": _shape(value), "role": role or None}
    return {key: each for key, each in record.items() if each is not None}


def _shape(value: Any) -> list[int] | None:
    """None for what is no tensor, or has a size that is only known at run time."""
    if isinstance(value, torch.Tensor) and all(isinstance(size, int) for size in value.shape):
        return list(value.shape)
    return None


def _content(constant: Any) -> Any:
    """A few elements as they are, and more as a digest."""
    if not isinstance(constant, torch.Tensor):
        return _literal(constant)
    elements = _literal(constant.to_dense().flatten().tolist())
    if len(elements) > _SHOWN_ELEMENTS:
        return f"sha256:{hashlib.sha256(repr(elements).encode()).hexdigest()[:12]}"
    return [float(f"{each:.8g}") if isinstance(each, float) else each for each in elements]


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
    if isinstance(value, Node):
        return "<operand>"
    return getattr(value, "__name__", type(value).__name__)  # Its text might hold an address.
