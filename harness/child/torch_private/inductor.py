"""Stepping into Inductor: taking its graphs, lowering them without building code, its caches."""

from __future__ import annotations

import copy
import os
import sys
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Callable, Iterator, Mapping, Protocol
from unittest import mock

from torch._dynamo.utils import counters
from torch._functorch import config as aot_config
from torch._functorch._aot_autograd import autograd_cache
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import codecache, compile_fx, cpp_builder
from torch._inductor import config as inductor_config
from torch._inductor.graph import GraphLowering
from torch.fx import GraphModule, Node

from harness.child.torch_private import config
from harness.child.torch_private.calls import calls_in
from harness.child.torch_private.scheduler import KernelSchedule, generate

#: The widths in bits of real vector units. Any other `cpp.simdlen` turns vectorising off.
VECTOR_WIDTHS = (128, 256, 512)
#: With these Inductor builds several kernels and keeps the fastest.
_TIMED_CHOICES = ("max_autotune", "max_autotune_gemm", "benchmark_fusion")
_STANDARD_THREADS = 8


@dataclass
class Received:
    """A graph as Inductor receives it."""

    graph: GraphModule
    #: For a backward graph, the graph that it was partitioned from.
    forward: GraphModule | None
    #: What the author called, by `call_site`.
    calls: Mapping[tuple[str, ...], str]
    #: Lowers a copy, and stops before any compiler is started. Call it at once, or never.
    lower: Callable[[], KernelSchedule]


class Receiver(Protocol):
    def compile(self, received: Received) -> Callable[..., Any]:
        """The function that runs the graph."""

    def options(self, given: Mapping[str, Any]) -> None:
        """What `torch.compile`'s mode or options came to."""

    def cache_bypassed(self, reason: str) -> None:
        """A real compile of this graph would be made anew in each process."""


@contextmanager
def handing_graphs_to(receiver: Receiver) -> Iterator[None]:
    """Within it, any `torch.compile` runs Inductor only up to each partitioned graph.

    AOTAutograd on its own would decompose and partition differently.
    """
    original = compile_fx.compile_fx

    def replacement(traced: GraphModule, inputs: list[Any], **arguments: Any) -> Any:
        if "inner_compile" in arguments:  # It calls itself, with the options applied.
            return original(traced, inputs, **arguments)
        forwards: list[GraphModule] = []
        calls = calls_in(traced)

        def inner_compile(graph: GraphModule, examples: list[Any], **details: Any) -> Any:
            forward = forwards[-1] if details.get("is_backward") else None
            if forward is None:
                forwards.append(graph)
            _ask_cache(codecache.FxGraphCache._check_can_cache, graph, receiver)
            received = Received(graph, forward, calls, lambda: _lower(graph, examples, details))
            return make_boxed_func(receiver.compile(received))

        receiver.options(arguments.get("config_patches") or {})
        if cached:
            _ask_cache(autograd_cache.check_cacheable, traced, receiver)
        return original(traced, inputs, inner_compile=inner_compile, **arguments)

    cached = getattr(aot_config, "enable_autograd_cache", False)
    # A hit in AOTAutograd's cache would skip our hook, and say nothing.
    uncached = {"enable_autograd_cache": False, "enable_remote_autograd_cache": False}
    with config.patched("aot_autograd", uncached), mock.patch.object(
        compile_fx, "compile_fx", replacement
    ):
        yield


def came_from_cache() -> bool:
    counts = counters["inductor"]
    missed = counts["fxgraph_cache_miss"] + counts["fxgraph_cache_bypass"]
    return counts["fxgraph_cache_hit"] > 0 and not missed


def use_cache(folder: str) -> None:
    """Keep compiled graphs and kernels in the folder."""
    # Inductor first builds test programs, to learn which vector instructions the C++ compiler
    # has. That takes longer than a small model does, so let it happen once, in torch's own cache.
    codecache.pick_vec_isa()
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath(folder)
    if "inductor.fx_graph_cache" not in config.changed():
        inductor_config.fx_graph_cache = True  # It is off by default in torch 2.4.


def _ask_cache(check: Callable[[GraphModule], None], graph: GraphModule, to: Receiver) -> None:
    # Whether caching is on at all may follow the machine. If code turned it off, that is a setting.
    with config.patched("inductor", {"fx_graph_cache": True}):
        try:
            check(graph)
        except (codecache.BypassFxGraphCache, autograd_cache.BypassAOTAutogradCache) as bypass:
            to.cache_bypassed(str(bypass) or "the graph cannot be cached")


def _lower(graph: GraphModule, examples: list[Any], details: dict[str, Any]) -> KernelSchedule:
    for name in _TIMED_CHOICES:
        if getattr(inductor_config, name, False):
            raise NotImplementedError(f"with {name}, Inductor chooses kernels by timing them")
    lowered, schedules = _copy(graph), []
    received = dict(zip(lowered.graph.nodes, graph.graph.nodes))
    replaced: dict[Node, list[Node]] = defaultdict(list)
    replace_uses = Node.replace_all_uses_with

    def replace_and_note(old: Node, new: Node, *args: Any, **kwargs: Any) -> Any:
        replaced[new].append(old)
        return replace_uses(old, new, *args, **kwargs)

    def generate_only(lowering: GraphLowering) -> Any:
        schedules.append(generate(lowering, _Ancestry(lowered, received, replaced)))
        return SimpleNamespace(call=lambda _: None)

    with ExitStack() as stack:
        uncached = {"fx_graph_cache": False, "fx_graph_remote_cache": False}
        stack.enter_context(config.patched("inductor", uncached))
        stack.enter_context(_standard_processor())
        stack.enter_context(mock.patch.object(Node, "replace_all_uses_with", replace_and_note))
        stack.enter_context(mock.patch.object(GraphLowering, "compile_to_module", generate_only))
        # Running it to its end tells the backward graph which strides the forward one chose.
        compile_fx.compile_fx_inner(lowered, examples, **details)
    return schedules[0] if schedules else KernelSchedule.empty(graph)


class _Ancestry:
    """Gives the received nodes that a node stands for, after Inductor's own passes."""

    def __init__(
        self, lowered: GraphModule, received: dict[Node, Node], replaced: dict[Node, list[Node]]
    ) -> None:
        self._received, self._replaced = received, replaced
        self._copies = {original: copied for copied, original in received.items()}
        taken_over = {old for olds in replaced.values() for old in olds}
        self._absorbed = received.keys() - set(lowered.graph.nodes) - taken_over

    def __call__(self, node: Node) -> set[Node]:
        if node in self._received:
            return {self._received[node]}
        found, seen, pending = set(), {node}, [node]
        while pending:
            each = pending.pop()
            if each in self._received:  # The last op of a pattern, or one that went with it.
                found.add(self._received[each])
                inputs = map(self._copies.__getitem__, self._received[each].all_input_nodes)
                others = [other for other in inputs if other in self._absorbed]
            else:  # What it replaced or, within a replacement, what its readers did.
                others = self._replaced.get(each) or [
                    user for user in each.users if user not in self._received
                ]
            pending += set(others) - seen
            seen.update(others)
        return found


def _copy(graph: GraphModule) -> GraphModule:
    """Inductor rewrites a graph in place. Its constants are shared, not copied."""
    copied = GraphModule(graph, copy.deepcopy(graph.graph))
    copied.meta.update(graph.meta)
    for name, child in list(copied.named_children()):
        if isinstance(child, GraphModule):
            setattr(copied, name, _copy(child))
    if hasattr(graph, "shape_env"):
        copied.shape_env = graph.shape_env
    return copied


@contextmanager
def _standard_processor() -> Iterator[None]:
    """Eight cores with AVX2 and GCC, whatever this machine has, so that baselines can travel."""
    home = sys.modules[codecache.pick_vec_isa.__module__]

    class Avx2(home.VecAVX2):  # type: ignore[name-defined]
        def __bool__(self) -> bool:
            return True  # Inductor would find out by building a program.

    values: dict[str, Any] = {"cpp.threads": _STANDARD_THREADS}
    if inductor_config.cpp.simdlen in VECTOR_WIDTHS:
        values["cpp.simdlen"] = None
    with ExitStack() as stack:
        stack.enter_context(config.patched("inductor", values))
        stack.enter_context(mock.patch.object(home, "valid_vec_isa_list", lambda: [Avx2()]))
        stack.enter_context(mock.patch.dict(os.environ, ATEN_CPU_CAPABILITY="avx2"))
        for owner in (cpp_builder, codecache):
            for name, answer in (("is_gcc", True), ("is_msvc_cl", False)):
                with suppress(AttributeError):
                    stack.enter_context(mock.patch.object(owner, name, return_value=answer))
        yield
