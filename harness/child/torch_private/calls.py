"""What a model's author called, read from Dynamo's graph before it is decomposed."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch.fx import GraphModule, Node

from harness.child.torch_private.nodes import call_site


def calls_in(traced: GraphModule) -> dict[tuple[str, ...], str]:
    """By `call_site`, as `gelu(approximate='tanh')`: with its options that are not the default."""
    graphs = (each.graph for each in traced.modules() if isinstance(each, GraphModule))
    nodes = (node for graph in graphs for node in graph.nodes if node.op.startswith("call_"))
    return {call_site(node): _spelt(node) for node in nodes if call_site(node)}


def _spelt(node: Node) -> str:
    _, function = node.meta["source_fn_stack"][-1]
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    given, defaults = _arguments(node, name)
    options = [
        f"{key}={given[key]!r}"
        for key, default in defaults.items()
        if type(given.get(key)) in (bool, int, float, str) and given[key] != default
    ]
    return f"{name}({', '.join(options)})" if options else name


def _arguments(node: Node, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those given by name, and the defaults of the optional ones."""
    if inspect.isfunction(node.target):
        parameters = inspect.signature(node.target).parameters
        defaults = {key: p.default for key, p in parameters.items() if p.default is not p.empty}
        return {**dict(zip(parameters, node.args)), **node.kwargs}, defaults
    # A builtin has no signature, but the operator of its name has a schema.
    schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}") if name.isidentifier() else []
    optional = (each for schema in schemas for each in schema.arguments if each.has_default_value())
    return dict(node.kwargs), {each.name: each.default_value for each in optional}
