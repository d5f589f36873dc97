"""The kernels that Inductor's scheduler decides on, as plain values.

Sizes are sympy's expressions, and buffers go by Inductor's own names.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Sequence
from unittest import mock

import sympy
import torch
from torch._inductor import dependencies, ir, metrics, scheduler
from torch._inductor.codegen.common import KernelArgs
from torch._inductor.codegen.cpp import CppKernelProxy
from torch._inductor.virtualized import V
from torch.fx import GraphModule, Node

from harness.child.torch_private.nodes import leaves


@dataclass
class Buffer:
    name: str
    #: None for what is no tensor.
    dtype: torch.dtype | None = None
    shape: Sequence[Any] = ()
    strides: Sequence[Any] = ()
    #: It is not allocated, and lives in the memory of these.
    shares: Sequence[str] = ()


@dataclass
class Kernel:
    #: "fused", "library", "fallback", or "memory" where nothing runs.
    kind: str
    operation: str
    device: str
    origins: set[Node]
    reads: list[str]
    writes: list[Buffer]
    bytes: Any
    #: The buffers that it overwrites.
    in_place: list[str]
    #: For each nest of C++ loops, whether it is vectorised.
    loops: list[bool]
    #: Its branches, or its loop's parts, each with the outer buffer behind each of its inputs.
    bodies: list[tuple[KernelSchedule, dict[str, str]]] = field(default_factory=list)


@dataclass
class KernelSchedule:
    kernels: list[Kernel]
    #: The buffer of each placeholder and of each result, or None.
    inputs: list[str | None]
    outputs: list[str | None]
    constants: list[Buffer]

    @classmethod
    def empty(cls, graph: GraphModule) -> KernelSchedule:
        """Of a graph that only passes its inputs on."""
        *nodes, output = graph.graph.nodes
        inputs = [node.name for node in nodes if node.op == "placeholder"]
        return cls([], inputs, [getattr(node, "name", None) for node in output.args[0]], [])


def generate(lowering: Any, ancestry: Callable[[Node], set[Node]]) -> KernelSchedule:
    """Vectorising and updating in place are decided only while the source text is written."""
    decisions = _Decisions()
    write_loops, make_in_place = CppKernelProxy.codegen_nodes, KernelArgs.make_inplace

    def note_loops(proxy: Any, nodes: list[Any]) -> None:
        before = metrics.generated_cpp_vec_kernel_count
        write_loops(proxy, nodes)
        if proxy.itervars:  # A single number takes no loop.
            decisions.vectorised[nodes[0]] = metrics.generated_cpp_vec_kernel_count > before

    def note_in_place(arguments: Any, read: str, written: str) -> None:
        make_in_place(arguments, read, written)
        decisions.overwritten[written] = read

    with mock.patch.object(CppKernelProxy, "codegen_nodes", note_loops), mock.patch.object(
        KernelArgs, "make_inplace", note_in_place
    ):
        lowering.codegen()
    return _Reader(lowering, decisions, ancestry).schedule()


@dataclass
class _Decisions:
    #: By the first scheduler node of each nest of loops.
    vectorised: dict[Any, bool] = field(default_factory=dict)
    #: The buffer whose memory each buffer took over.
    overwritten: dict[str, str] = field(default_factory=dict)


class _Reader:
    def __init__(
        self, lowering: Any, decisions: _Decisions, ancestry: Callable[[Node], set[Node]]
    ) -> None:
        self._lowering, self._decisions, self._ancestry = lowering, decisions, ancestry
        self._buffers: dict[str, Buffer] = {}
        #: The nodes whose results the kernels so far have written.
        self._stored: set[Node] = set()
        #: For a buffer that was updated, its name after that.
        self._updated: dict[str | None, str] = {}
        self._bodies: dict[str, KernelSchedule] = {}

    def schedule(self) -> KernelSchedule:
        lowering = self._lowering
        for name, value in lowering.graph_inputs.items():
            self._buffers[name] = _described(name, value)
        constants = [
            Buffer(name, value.dtype, value.shape, () if value.is_mkldnn else value.stride())
            for name, value in lowering.constants.items()
        ]
        self._buffers.update((constant.name, constant) for constant in constants)
        kernels: list[Kernel] = []
        # A call with several results is followed by a node for each, which only picks it out.
        picks = defaultdict(list)
        for node in lowering.scheduler.nodes:
            if isinstance(node.node, ir.MultiOutput):
                picks[node.node.inputs[0].get_name()].append(node.node)
        with V.set_graph_handler(lowering):
            for node in lowering.scheduler.nodes:
                if type(node.node).__name__ not in ("MultiOutput", "AssertScalar"):
                    kernels.append(self._kernel(node, picks))
            outputs = [_name_of(output) for output in lowering.graph_outputs]
        for at, name in enumerate(outputs):
            while name in self._updated:
                outputs[at] = name = self._updated[name]
        placeholders = [n for n in lowering.module.graph.nodes if n.op == "placeholder"]
        names = (lowering.qualify_name(node.target) for node in placeholders)
        inputs = [name if self._buffers.get(name, Buffer(name)).dtype else None for name in names]
        return KernelSchedule(kernels, inputs, outputs, constants)

    def _kernel(self, node: Any, picks: dict[str, list[Any]]) -> Kernel:
        parts, (kind, operation) = node.get_nodes(), _kind(node)
        reads = {dep.name for part in parts for dep in _reads(part)} & self._buffers.keys()
        writes: list[Buffer] = []
        in_place: list[str] = []
        for part in parts:
            for written in _outputs(part):
                writes += self._written(written, picks, reads, in_place)
        if operation == "concat":  # Its pieces were written straight into it.
            writes[0].shares = _ordered(reads)
        self._buffers.update((buffer.name, buffer) for buffer in writes)
        moved = 0 if kind == "memory" else self._bytes(parts, writes)
        origins = {each for node in self._computed(parts) for each in self._ancestry(node)}
        vectorised = self._decisions.vectorised
        loops = [vectorised[part] for part in parts if part in vectorised]
        device = getattr(node.get_device(), "type", "cpu")
        kernel = Kernel(
            kind, operation, device, origins, _ordered(reads), writes, moved, in_place, loops
        )
        for body in leaves(vars(node.node)) if node.is_extern() else ():
            if isinstance(body, ir.Subgraph):
                schedule = self._body(body)
                operands = map(_name_of, reversed(node.node.inputs))
                passed = zip(reversed([x for x in schedule.inputs if x]), operands)
                kernel.bodies.append((schedule, {x: outer for x, outer in passed if outer}))
                kernel.kind, kernel.bytes = "control", 0
        return kernel

    def _computed(self, parts: Sequence[Any]) -> set[Node]:
        """Inductor's own `origins` also hold ops that an earlier kernel has computed."""
        found, stored = set(), set()
        for part in parts:
            claimed = {
                each for each in part.node.origins if each.graph is self._lowering.module.graph
            }
            pending = sorted(claimed)[-1:]
            stored.update(pending)
            while pending:
                found.add(node := pending.pop())
                claimed.remove(node)
                if isinstance(part, scheduler.SchedulerNode) and node not in self._stored:
                    pending += (
                        claimed.intersection(node.all_input_nodes) - self._stored - {*pending}
                    )
        self._stored |= stored
        return found

    def _written(
        self, written: Any, picks: dict[str, list[Any]], reads: set[str], in_place: list[str]
    ) -> list[Buffer]:
        name, removed = written.get_name(), self._lowering.removed_buffers
        if name in removed:
            return []  # It stays in registers.
        if name in picks:
            return [b for each in picks[name] for b in self._written(each, picks, reads, in_place)]
        taken = self._decisions.overwritten.get(name)
        while taken and taken not in self._buffers:  # Through others of the same kernel.
            taken = self._decisions.overwritten.get(taken)
        changed = [each for each in (taken, *written.get_mutation_names()) if each in self._buffers]
        in_place += [each for each in changed if each not in in_place]
        reads.update(changed)
        self._updated.update(dict.fromkeys(changed, name))
        buffer = _described(name, written)
        if changed and buffer.dtype is None:
            buffer = Buffer(**{**vars(self._buffers[changed[0]]), "name": name})
        viewed = written.get_inputs_that_alias_output()
        if isinstance(written, ir.MultiOutput) and viewed:
            viewed = written.inputs[0].get_inputs_that_alias_output()
        buffer.shares = changed or [each for each in viewed if each in self._buffers]
        return [buffer]

    def _bytes(self, parts: Sequence[Any], writes: Sequence[Buffer]) -> Any:
        """Each buffer counts once, and only as far as the kernel's loops reach into it."""
        reached: dict[str, Any] = defaultdict(int)
        own = {each.get_name() for part in parts for each in _outputs(part)}
        for part in parts:
            if isinstance(part, scheduler.SchedulerNode) and not part.is_template():
                elements = sympy.prod([size for sizes in part.get_ranges() for size in sizes])
                loads = {dep for dep in _reads(part) if dep.name not in own}
                for dep in (*loads, *part.read_writes.writes):
                    if isinstance(dep, dependencies.MemoryDep):
                        reached[dep.name] += elements
            else:
                for operand in filter(_name_of, getattr(part.node, "inputs", ())):
                    shape = _described("", operand).shape
                    reached[operand.get_name()] += sympy.prod(shape)
                reached.update((each.name, sympy.oo) for each in writes if not each.shares)
        buffers = [(self._buffers[name], n) for name, n in reached.items() if name in self._buffers]
        return sum(
            buffer.dtype.itemsize * _smaller(elements, sympy.prod(buffer.shape))
            for buffer, elements in buffers
            if buffer.dtype
        )

    def _body(self, body: Any) -> KernelSchedule:
        """A graph that is called from several places is scheduled once."""
        if body.name not in self._bodies:
            reader = _Reader(body.graph, self._decisions, lambda node: {node})
            self._bodies[body.name] = reader.schedule()
        return self._bodies[body.name]


def _smaller(*sizes: Any) -> Any:
    """sympy is slow to simplify a minimum, and slower still to evaluate one left as it is."""
    fixed = all(sympy.sympify(size).is_Number for size in sizes)
    return min(sizes) if fixed else sympy.Min(*sizes, evaluate=False)


def _kind(node: Any) -> tuple[str, str]:
    if isinstance(node, scheduler.NopKernelSchedulerNode):
        return "memory", "concat" if isinstance(node.node, ir.ConcatKernel) else "empty"
    if not node.is_extern():
        tests = ("template", "foreach", "reduction")
        return "fused", next((test for test in tests if getattr(node, f"is_{test}")()), "pointwise")
    call = node.node
    name = call.op_overload or call.python_kernel_name or type(call).__name__
    name = name.name() if isinstance(name, torch._ops.HigherOrderOperator) else str(name)
    name = name.replace("torch.ops.", "").replace("extern_kernels.", "aten.")
    falls_back = "Fallback" in type(call).__name__
    return "fallback" if falls_back else "library", ".".join(name.split(".")[:2])


def _outputs(part: Any) -> list[Any]:
    if hasattr(part, "get_outputs"):
        return [each.node for each in part.get_outputs()]
    return [part.node]  # In torch 2.4 a node is its one buffer.


def _reads(part: Any) -> list[Any]:
    """A weak dependency only orders two kernels."""
    return [dep for dep in part.read_writes.reads if not isinstance(dep, dependencies.WeakDep)]


def _described(name: str, value: Any) -> Buffer:
    try:
        layout = value.layout
        if isinstance(layout, ir.MutationLayoutSHOULDREMOVE):
            layout = layout.real_layout()
    except (AttributeError, NotImplementedError):
        return Buffer(name)
    if not isinstance(layout, ir.Layout):
        return Buffer(name)
    return Buffer(name, layout.dtype, list(layout.size), list(layout.stride))


def _name_of(value: Any) -> str | None:
    """None for a number, or a gradient that is absent."""
    try:
        return value.get_name()
    except (AttributeError, NotImplementedError):
        return None


def _ordered(names: Iterable[str]) -> list[str]:
    """As they were made: `buf2` comes before `buf10`."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name))
