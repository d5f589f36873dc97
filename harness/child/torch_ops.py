"""The nodes of one FX graph, as the op records of the IR text."""

from __future__ import annotations

import hashlib
import math
import operator
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Dict, Mapping, Sequence

import torch
from torch.fx import GraphModule, Node

from harness.child.torch_private import nodes
from harness.child.torch_private.nodes import SYMBOLIC, example_value, leaves, map_leaves
from harness.child.torch_sizes import Sizes
from harness.child.torch_values import value_of

Record = Dict[str, Any]
_SHOWN_ELEMENTS = 8


@dataclass
class NamedGraph:
    """One run of one graph, and what its nodes are called in the text."""

    module: GraphModule
    prefix: str
    #: By module path. "" has the scope of ops that name no module.
    scopes: Mapping[str, str]
    #: What the author called, by `nodes.call_site`.
    written: Mapping[tuple[str, ...], str]
    sizes: Sizes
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
    def tensor_placeholders(self) -> list[Node]:
        return [node for node in self.placeholders if not self.is_size(node)]

    @property
    def results(self) -> list[Any]:
        *_, output = self.module.graph.nodes
        return leaves(output.args[0])

    def scope(self, node: Node) -> str:
        paths = [*nodes.module_paths(node), ""]
        return next((self.scopes[path] for path in paths if path in self.scopes), "")

    def name(self, node: Node) -> str:
        return "/".join(filter(None, (self.prefix, self.scope(node), node.name)))

    def add_source(self, node: Node, value: Any, *, name: str = "", role: str = "") -> Record:
        self.tensors[node] = [name or f"{self.name(node)}:0"]
        self.sources.append(self.tensor(self.tensors[node][0], value))
        if role:
            self.sources[-1]["role"] = role
        return self.sources[-1]

    def tensor(self, name: str, value: Any) -> Record:
        if not isinstance(value, torch.Tensor):
            return {"name": name}
        strides = value.stride() if value.layout == torch.strided else ()
        layout = self.sizes.layout(value.shape, strides)
        return {"name": name, "dtype": literal(value.dtype), **layout}

    def is_size(self, node: Any) -> bool:
        """Arithmetic on sizes is left out, so that a dynamic graph has the ops of a static one."""
        value = example_value(node) if isinstance(node, Node) else None
        return isinstance(value, SYMBOLIC) and self.sizes.value(value) is not None


def ops_of(graph: NamedGraph) -> list[Record]:
    forward_nodes = graph.forward.graph.nodes if graph.forward else ()
    # The partitioner keeps the joint graph's names. Its own tag marks only what was asked for.
    in_forward = {(node.name, node.target) for node in forward_nodes}
    ops, checkpoints = [], set()
    for node in graph.module.graph.nodes:
        if node.op in ("placeholder", "output") or graph.is_size(node):
            continue
        if node.op == "get_attr":
            value = operator.attrgetter(node.target)(graph.module)
            if not isinstance(value, GraphModule):
                source = graph.add_source(node, value, role="constant")
                # Freezing turns the weights into constants.
                if isinstance(value, torch.Tensor) and not nodes.is_frozen_weight(node):
                    source["value"] = value_of(value)
                graph.constants[node] = _content(value)
        elif _picks_a_result(node):
            whole, index = node.args
            values = example_value(whole)
            start = len(leaves(values[:index]))
            graph.tensors[node] = graph.tensors[whole][start : start + len(leaves(values[index]))]
        elif nodes.is_call(node):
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


def _op(graph: NamedGraph, node: Node, *, recomputed: bool) -> Record:
    name, values = graph.name(node), leaves(example_value(node))
    graph.tensors[node] = [f"{name}:{index}" for index in range(len(values))]
    outputs = {
        index: graph.tensor(f"{name}:{index}", value)
        for index, value in enumerate(values)
        if value is not None or len(values) == 1
    }
    inputs, attributes, targets, position = {}, {}, [], 0
    symbols = {}
    for key, traced in nodes.named_arguments(node).items():
        argument = _with_sizes(graph, traced, graph.sizes.value)
        items = leaves(argument)
        literals = [item for item in items if item is not None and not isinstance(item, Node)]
        if (literals or not items) and not _repeats_the_shape(key, argument, outputs):
            attributes[key] = literal(argument)
            if any(map(graph.is_size, leaves(traced))):
                symbols[key] = literal(_with_sizes(graph, traced, graph.sizes.symbol))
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
    op = {"type": nodes.op_type(node), "name": name, "inputs": inputs, "outputs": outputs}
    optional = {
        "attributes": attributes,
        "symbols": symbols,
        "scope": graph.scope(node),
        "source": graph.written.get(nodes.call_site(node)),
        "recomputed": recomputed,
        "calls": graph.calls,
        "bodies": [{"name": body.prefix, "ops": ops_of(body)} for body in bodies],
    }
    return {**op, **{key: value for key, value in optional.items() if value}}


def _with_sizes(graph: NamedGraph, argument: Any, spell: Callable[[Any], Any]) -> Any:
    def spelt(item: Any) -> Any:
        return spell(example_value(item)) if graph.is_size(item) else item

    return map_leaves(spelt, argument)


def _body(outer: NamedGraph, owner: Node, target: str, operands: Sequence[str]) -> NamedGraph:
    """A branch, a loop's body or a called graph. It takes the last of its owner's operands."""
    body = replace(
        outer,
        module=operator.attrgetter(target)(outer.module),
        prefix=f"{outer.name(owner)}/{target}",
        scopes={**outer.scopes, "": outer.scope(owner)},
        forward=None,
        tensors={},
    )
    for distance, node in enumerate(reversed(body.tensor_placeholders), 1):
        if distance <= len(operands) and operands[-distance]:
            body.tensors[node] = [operands[-distance]]
        else:
            body.add_source(node, example_value(node))
    return body


def _inlined(outer: NamedGraph, call: Node) -> list[Record]:
    """A `nested_compile_region` is traced at one call site, and its ops have that site's scopes."""
    callee, _, *arguments = call.args
    arguments = [each for each in arguments if not outer.is_size(each)]
    operands = [outer.tensors[each][0] if isinstance(each, Node) else "" for each in arguments]
    body = _body(outer, call, callee.target, operands)
    body.prefix = "/".join(filter(None, (outer.prefix, call.name)))
    body.calls += (callee.target,)
    sites = {outer.scope(node) for node in outer.module.graph.nodes if nodes.is_call(node)}
    here = outer.scope(call)

    def moved(scope: str) -> str:
        site = max((s for s in sites if f"{scope}/".startswith(f"{s}/")), key=len, default=here)
        return scope if site == here else f"{here}{scope[len(site) :]}".strip("/")

    body.scopes = {path: moved(scope) for path, scope in body.scopes.items()}
    ops = ops_of(body)
    outer.tensors[call] = [body.tensors.get(node, [""])[0] for node in body.results]
    return ops


def _leaves_its_region(node: Node) -> bool:
    """As in PopTorch, a checkpoint is what a recomputed stretch passes on."""
    region, value = nodes.checkpointed_region(node), example_value(node)
    if region is None or not (isinstance(value, torch.Tensor) and value.is_floating_point()):
        return False
    readers = [user for user in node.users if user.op != "output"]
    if not readers:
        return bool(node.users)
    return any(nodes.checkpointed_region(reader) != region for reader in readers)


def _picks_a_result(node: Node) -> bool:
    picks = node.target is operator.getitem
    return picks and isinstance(example_value(node.args[0]), (list, tuple))


def _repeats_the_shape(key: str, argument: Any, results: Mapping[int, Record]) -> bool:
    """Kept, such an attribute would turn one change of width into a change of every view."""
    if key not in ("size", "shape") or len(results) != 1 or not isinstance(argument, (list, tuple)):
        return False
    shape = next(iter(results.values())).get("shape")
    if shape is None or len(shape) != len(argument):
        return False
    return all(given in (size, -1) for given, size in zip(argument, shape))


def _content(constant: Any) -> Any:
    """A few elements as they are, and more as a digest."""
    if not isinstance(constant, torch.Tensor):
        return literal(constant)
    elements = literal(constant.to_dense().flatten().tolist())
    if len(elements) > _SHOWN_ELEMENTS:
        return f"sha256:{hashlib.sha256(repr(elements).encode()).hexdigest()[:12]}"
    return [float(f"{each:.8g}") if isinstance(each, float) else each for each in elements]


def literal(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [literal(item) for item in value]
    if isinstance(value, Mapping):
        return [[str(key), literal(item)] for key, item in value.items()]
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, (torch.dtype, torch.layout, torch.memory_format, torch.device, complex)):
        return str(value).replace("torch.", "")
    if isinstance(value, Node):
        return "<operand>"
    return getattr(value, "__name__", type(value).__name__)  # Its text might hold an address.
