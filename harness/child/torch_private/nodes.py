"""What torch notes on FX nodes and tensors."""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves as leaves
from torch.utils._pytree import tree_map as map_leaves

__all__ = ["leaves", "map_leaves"]

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Interpreter(torch.fx.Interpreter):
    """Runs a graph that was meant for Inductor."""

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if str(target) == "prims.inductor_lookup_seed.default":
            seeds, index = args
            return seeds[index]  # In torch 2.4 the op itself refuses to run.
        return super().call_function(target, args, kwargs)


def expressions(size: Any) -> tuple[Any, Any]:
    """A symbolic size in sympy's terms: as it is now, and before torch found symbols equal."""
    return size.node.expr, size.node._expr


def times_written(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def unsaved_buffers(module: torch.nn.Module) -> list[torch.Tensor]:
    """Those registered with `persistent=False`."""
    buffers = (
        each._buffers.get(name)
        for each in module.modules()
        for name in each._non_persistent_buffers_set
    )
    return [buffer for buffer in buffers if buffer is not None]


def attribute_tables(module: torch.nn.Module) -> list[dict[str, Any]]:
    """The dicts that `self.x = ...` writes to, in it and in its modules, but for parameters."""
    tables = (table for each in module.modules() for table in (vars(each), each._buffers))
    return [table for table in tables if isinstance(table, dict)]  # A scripted module's is not.


def example_value(node: Node) -> Any:
    """A fake tensor, a number, several of those, or None."""
    return node.meta.get("val")


def module_paths(node: Node) -> list[str]:
    """The modules that the op ran in, innermost first, as `L['self'].layers.0`.

    A gradient has those of the op that it is the gradient of.
    """
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    return [entry[0] for entry in reversed(list(stack.values()))]


def call_site(node: Node) -> tuple[str, ...]:
    """The same for a node of Dynamo's graph, for the ops that it became, and their gradients."""
    stack = node.meta.get("source_fn_stack") or node.meta.get("fwd_source_fn_stack") or ()
    return tuple(name for name, _ in stack)


def gradient_position(placeholder: Node) -> int | None:
    """Where among the backward graph's results the gradient of a forward argument is."""
    kind, _, number = placeholder.name.partition("_")
    return int(number) - 1 if kind == "primals" and number.isdigit() else None


def checkpointed_region(node: Node) -> int | None:
    """Ops of one `torch.utils.checkpoint` call share a number."""
    tag = node.meta.get("recompute")
    if type(tag) is not int:
        return node.meta.get("ac_graph_id")
    # torch 2.4 keeps the number in the tag, and clears it on an op that the next region reads.
    return tag or max((each.meta.get("recompute", 0) for each in node.all_input_nodes), default=0)


def is_frozen_weight(node: Node) -> bool:
    return str(node.target).startswith("_frozen_param")


def is_call(node: Node) -> bool:
    """Its arguments are the called graph, a label, then the operands."""
    return op_type(node) == "higher_order.invoke_subgraph"


def op_type(node: Node) -> str:
    target = node.target
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"higher_order.{target.name()}"
    # Arithmetic on sizes. The text of a function would hold its address.
    return f"python.{getattr(target, '__name__', target)}"


def named_arguments(node: Node) -> dict[str, Any]:
    """In the schema's order and with its defaults, however the call was spelt."""
    schema = getattr(node.target, "_schema", None)
    if schema is None:
        positional = {f"argument_{index}": value for index, value in enumerate(node.args)}
        return {**positional, **dict(sorted(node.kwargs.items()))}
    return {
        argument.name: (
            node.args[index]
            if index < len(node.args)
            else node.kwargs.get(argument.name, argument.default_value)
        )
        for index, argument in enumerate(schema.arguments)
    }
