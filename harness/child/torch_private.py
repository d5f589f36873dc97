"""Every use of torch's private API. When a new torch breaks the adapter, the fix belongs here."""

from __future__ import annotations

import os
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator

import torch
import torch._dynamo
import torch._functorch.config
from torch._dynamo.utils import counters
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves as leaves
from torch.utils._pytree import tree_map as map_leaves

__all__ = ["leaves", "map_leaves"]

#: Given a graph and, for a backward graph, its forward graph, gives the function that runs it.
GraphCompiler = Callable[[GraphModule, "GraphModule | None"], Callable[..., Any]]


def backend_without_code_generation(compile_graph: GraphCompiler) -> Callable[..., Any]:
    """Inductor, up to the point where it would lower each partitioned graph.

    AOTAutograd on its own would decompose and partition differently.
    """
    from torch._functorch.aot_autograd import make_boxed_func
    from torch._inductor.compile_fx import compile_fx

    def backend(traced: GraphModule, example_inputs: list[Any]) -> Any:
        forwards: list[GraphModule] = []

        def inner_compile(graph: GraphModule, _: Any, is_backward: bool = False, **__: Any) -> Any:
            if not is_backward:
                forwards.append(graph)
            return make_boxed_func(compile_graph(graph, forwards[-1] if is_backward else None))

        return compile_fx(traced, example_inputs, inner_compile=inner_compile)

    return backend


class Interpreter(torch.fx.Interpreter):
    """Runs a graph that was meant for Inductor."""

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if str(target) == "prims.inductor_lookup_seed.default":
            seeds, index = args
            return seeds[index]  # In torch 2.4 the op itself refuses to run.
        return super().call_function(target, args, kwargs)


def forbid_silent_fallback() -> None:
    """Left alone, Dynamo may give up and run a model eagerly, and we would measure that."""
    config = torch._dynamo.config
    config.suppress_errors = False
    # Layers that share code, with a graph break in it, can need a compile each.
    config.cache_size_limit = config.accumulated_cache_size_limit
    if hasattr(config, "fail_on_recompile_limit_hit"):
        config.fail_on_recompile_limit_hit = True


def forget_compiled() -> None:
    torch._dynamo.reset()
    counters.clear()


@contextmanager
def every_graph_compiled() -> Iterator[None]:
    """A hit in AOTAutograd's cache would skip our backend's hook, and say nothing."""
    config = torch._functorch.config
    with ExitStack() as stack:
        for name in ("enable_autograd_cache", "enable_remote_autograd_cache"):
            if hasattr(config, name):
                stack.enter_context(config.patch({name: False}))
        yield


def graphs_compiled() -> int:
    return counters["stats"]["unique_graphs"]


def graph_break_reasons() -> list[str]:
    return list(counters["graph_break"])


def came_from_cache() -> bool:
    counts = counters["inductor"]
    missed = counts["fxgraph_cache_miss"] + counts["fxgraph_cache_bypass"]
    return counts["fxgraph_cache_hit"] > 0 and not missed


def use_cache(folder: str) -> None:
    """Keep compiled graphs and kernels in the folder."""
    from torch._inductor import codecache, config

    # Inductor first builds test programs, to learn which vector instructions the C++ compiler
    # has. That takes longer than a small model does, so let it happen once, in torch's own cache.
    codecache.pick_vec_isa()
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath(folder)
    config.fx_graph_cache = True  # It is off by default in torch 2.4.


def example_value(node: Node) -> Any:
    """A fake tensor, a number, several of those, or None."""
    return node.meta.get("val")


def module_paths(node: Node) -> list[str]:
    """The modules that the op ran in, innermost first, as `L['self'].layers.0`.

    A gradient has those of the op that it is the gradient of.
    """
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    return [entry[0] for entry in reversed(list(stack.values()))]


def checkpointed_region(node: Node) -> int | None:
    """Ops of one `torch.utils.checkpoint` call share a number."""
    tag = node.meta.get("recompute")
    if type(tag) is not int:
        return node.meta.get("ac_graph_id")
    # torch 2.4 keeps the number in the tag, and clears it on an op that the next region reads.
    return tag or max((each.meta.get("recompute", 0) for each in node.all_input_nodes), default=0)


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
