"""Inductor's schedules as the kernel level of the IR text, joined to the graphs by name."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Iterable, Iterator, Mapping, Sequence

from torch.fx import Node

from harness.child.torch_ops import NamedGraph, Record, literal
from harness.child.torch_private import nodes
from harness.child.torch_private.scheduler import Buffer, Kernel, KernelSchedule

_FIRST_LEVEL_ONLY = ("value", "trained", "also")


class KernelLevel:
    """Takes the graphs in the order in which they ran."""

    def __init__(self) -> None:
        #: Every tensor of the graphs, by name.
        self._tensors: dict[str, Record] = {}
        #: For those that pass between graphs, the buffer that holds each.
        self._buffers: dict[str, str] = {}
        self._made: set[str] = set()

    def record(self, graph: NamedGraph, record: Record, schedule: KernelSchedule) -> Record:
        """`record` is what the first level says of the graph."""
        outputs = (tensor for op in record["ops"] for tensor in op["outputs"].values())
        self._tensors.update((each["name"], each) for each in (*record["sources"], *outputs))
        writer = _Writer(graph, {op["name"] for op in record["ops"]}, graph.prefix, {}, [])
        for node, buffer in zip(graph.placeholders, schedule.inputs):
            if buffer and node in graph.tensors:
                writer.names[buffer] = self._buffer(graph.tensors[node][0], writer.sources)
        ops = writer.ops(schedule)
        self._made.update(tensor["name"] for op in ops for tensor in op["outputs"].values())
        results = []
        for node, buffer in zip(graph.results, schedule.outputs):
            if buffer in writer.names and node in graph.tensors:
                results.append(writer.names[buffer])
                self._buffers.setdefault(graph.tensors[node][0], results[-1])
        saved = (self._buffers.get(name) for name in record["saved"])
        return {
            "name": record["name"],
            "backward": record["backward"],
            "sources": writer.sources,
            "saved": _unique(name for name in saved if name in self._made),
            "results": _unique(results),
            "ops": ops,
        }

    def output(self, op: Record) -> Record:
        """The first level's last op, reading buffers."""
        names = {
            at: self._buffers[name] for at, name in op["inputs"].items() if name in self._buffers
        }
        return {**op, "inputs": names}

    def _buffer(self, tensor: str, sources: list[Record]) -> str:
        if tensor not in self._buffers:
            self._buffers[tensor] = tensor
            known = self._tensors.get(tensor, {"name": tensor})
            sources.append(
                {key: value for key, value in known.items() if key not in _FIRST_LEVEL_ONLY}
            )
        return self._buffers[tensor]


@dataclass
class _Writer:
    """Writes the kernels of one graph, or of one branch or loop in it."""

    graph: NamedGraph
    #: The names of the graph's ops.
    known: set[str]
    prefix: str
    #: For each of Inductor's names, ours.
    names: dict[str, str]
    sources: list[Record]
    #: In a body, the scope of the kernel that runs it.
    scope: str | None = None

    def ops(self, schedule: KernelSchedule) -> list[Record]:
        for number, constant in enumerate(schedule.constants):
            if constant.name not in self.names:
                name = _joined(self.prefix, f"constant_{number}:0")
                self.sources.append({**self._tensor(name, constant), "role": "constant"})
        return list(self._ops(schedule.kernels))

    def _ops(self, kernels: Sequence[Kernel]) -> Iterator[Record]:
        taken: Counter[str] = Counter()
        order = {node: at for at, node in enumerate(self.graph.module.graph.nodes)}
        for kernel in kernels:
            calls = (node for node in kernel.origins if node.op == "call_function")
            origins = sorted(
                (node for node in calls if not nodes.op_type(node).startswith("python.")),
                key=lambda node: (order.get(node, 0), node.name),
            )
            scope = self._scope(origins) if self.scope is None else self.scope
            stem = _joined(self.prefix, scope, f"kernel_{kernel.operation.rpartition('.')[2]}")
            name = f"{stem}_{taken[stem]}" if taken[stem] else stem
            taken[stem] += 1
            yield self._op(kernel, name, scope, origins)

    def _op(self, kernel: Kernel, name: str, scope: str, origins: Sequence[Node]) -> Record:
        reads = [buffer for buffer in kernel.reads if buffer in self.names]
        attributes = {
            "ops": sorted(".".join(nodes.op_type(node).split(".")[:2]) for node in origins),
            "bytes": self.graph.sizes.value(kernel.bytes),
            "device": kernel.device,
            "in_place": [reads.index(each) for each in kernel.in_place if each in reads] or None,
        }
        if kernel.loops:
            attributes.update(vectorised=all(kernel.loops), scalar_loops=kernel.loops.count(False))
        op = {
            "type": f"{kernel.kind}.{kernel.operation}",
            "name": name,
            "inputs": dict(enumerate(self.names[buffer] for buffer in reads)),
            "outputs": {n: self._tensor(f"{name}:{n}", b) for n, b in enumerate(kernel.writes)},
            "attributes": {key: value for key, value in attributes.items() if value is not None},
        }
        names = map(self.graph.name, origins) if self.scope is None else ()
        optional = {
            "scope": scope,
            "origins": [each for each in names if each in self.known],
            "bodies": [
                self._body(body, operands, f"{name}/body_{number}", scope)
                for number, (body, operands) in enumerate(kernel.bodies)
            ],
        }
        return {**op, **{key: value for key, value in optional.items() if value}}

    def _body(
        self, body: KernelSchedule, operands: Mapping[str, str], name: str, scope: str
    ) -> Record:
        names = {
            inner: self.names[outer] for inner, outer in operands.items() if outer in self.names
        }
        writer = _Writer(self.graph, self.known, name, {**self.names, **names}, self.sources, scope)
        return {"name": name, "ops": writer.ops(body)}

    def _scope(self, origins: Sequence[Node]) -> str:
        """That of most of its ops, and the later of two. Views count only if it has no others."""
        working = [node for node in origins if not getattr(node.target, "is_view", False)]
        scopes = Counter(map(self.graph.scope, reversed(working or origins)))
        return max(filter(None, scopes), key=scopes.__getitem__, default="")

    def _tensor(self, name: str, buffer: Buffer) -> Record:
        tensor: Record = {"name": name}
        if buffer.dtype:
            tensor["dtype"] = literal(buffer.dtype)
            tensor.update(self.graph.sizes.layout(buffer.shape, buffer.strides))
        if shares := [self.names[each] for each in buffer.shares if each in self.names]:
            tensor["shares"] = shares
        self.names[buffer.name] = name
        return tensor


def _joined(*parts: str) -> str:
    return "/".join(filter(None, parts))


def _unique(names: Iterable[str | None]) -> list[str | None]:
    return list(dict.fromkeys(names))
