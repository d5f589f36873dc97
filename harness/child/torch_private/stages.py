"""Stopping `torch.compile` after one of its stages, and editing Dynamo's graphs on their way."""

from __future__ import annotations

import re
from contextlib import contextmanager
from traceback import FrameSummary
from typing import Any, Callable, Iterator
from unittest import mock

import torch
from torch._dynamo import eval_frame
from torch._inductor import compile_fx
from torch.fx import GraphModule, Node

from harness.child.torch_private import config
from harness.child.watching import Stage

#: The backend that runs a graph as each stage before Inductor leaves it.
_BACKENDS = {
    Stage.TRACING: "eager",
    Stage.AOT_AUTOGRAD: "aot_eager",
    Stage.DECOMPOSITIONS: "aot_eager_decomp_partition",
}


@contextmanager
def compiling_up_to(
    stage: Stage, edit: Callable[[GraphModule], None], on_call: Callable[[], object]
) -> Iterator[None]:
    """Within it, any `torch.compile` ends with that stage. `on_call` precedes each graph's run."""
    original = compile_fx.compile_fx

    def replacement(traced: GraphModule, inputs: list[Any], **arguments: Any) -> Any:
        if "inner_compile" in arguments:  # It calls itself, with the options applied.
            return original(traced, inputs, **arguments)
        edit(traced)
        if stage == Stage.INDUCTOR:
            compiled = original(traced, inputs, **arguments)
        else:
            if stage == Stage.TRACING:
                _drop_checkpoints(traced)
            compiled = torch._dynamo.lookup_backend(_BACKENDS[stage])(traced, inputs)

        def run(*operands: Any) -> Any:
            on_call()
            return compiled(*operands)

        return run

    # Or code that was compiled for one layer would be used for the next, whatever their hooks.
    guarded = config.patched("dynamo", {"skip_nnmodule_hook_guards": False})
    with guarded, mock.patch.object(compile_fx, "compile_fx", replacement):
        yield


def _drop_checkpoints(traced: GraphModule) -> None:
    """Without AOTAutograd, a traced checkpoint would draw another dropout mask to recompute."""
    for graph in traced.modules():
        if isinstance(graph, GraphModule):
            for node in graph.graph.nodes:
                if node.op == "call_function" and "tag_activation_checkpoint" in str(node.target):
                    node.target, node.kwargs = _call, {}
            graph.recompile()


def _call(body: GraphModule, *operands: Any) -> Any:
    return body(*operands)


def drawing_as_eager_does() -> Any:
    """Within it, compiled code calls torch's own random ops in place of Inductor's."""
    return config.patched("inductor", {"fallback_random": True})


def only_inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo traces it as a part of its caller, and never compiles it alone."""
    eval_frame.skip_code(function.__code__)
    return function


def steps_of(traced: GraphModule) -> Iterator[Node]:
    """The calls in the order in which they run, with those of a checkpoint's or a branch's body."""
    entered: set[Node] = set()
    for node in list(traced.graph.nodes):
        if not node.op.startswith("call_"):
            continue
        held = (getattr(traced, x.target, None) for x in node.all_input_nodes if x.op == "get_attr")
        bodies = [each for each in held if isinstance(each, GraphModule)]
        if bodies and "autograd_function" not in str(node.target).lower():
            entered.add(node)
            for body in bodies:
                yield from steps_of(body)
        elif not (entered.intersection(node.all_input_nodes) and "getitem" in node.name):
            yield node


def stack_of(node: Node) -> list[FrameSummary]:
    """Where it was traced, with the innermost frame last."""
    frames = re.findall(r'File "(.+)", line (\d+), in (.+)', node.meta.get("stack_trace") or "")
    return [FrameSummary(file, int(line), name, lookup_line=False) for file, line, name in frames]


def class_of_module(node: Node) -> type | None:
    """That of the innermost module that it ran in. None in the frame that was compiled."""
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    return stack[-1][1] if stack else None


def traced_value(node: Node) -> Any:
    return node.meta.get("example_value")


def storage_of(tensor: torch.Tensor) -> int:
    """The same for a tensor and its views, be they real or fake."""
    return tensor.untyped_storage()._cdata
