"""A program as numbered nodes, which is what the matchers work on."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cached_property
from typing import Hashable, Iterable, Optional, Tuple

from harness.diff.signatures import Signature, SignatureTable
from harness.enums import StrEnum
from harness.ir import Op, Program, Tensor
from harness.ir.costs import copy_sources
from harness.ir.dialect import Resource
from harness.ir.model import Cadence, Hidden

#: An operand number, the node that produces the operand, and which of that node's outputs it is.
Edge = Tuple[int, int, int]
_Node = Tuple[Optional[Op], int, Signature, Tuple[Edge, ...], Tuple[Tensor, ...]]
#: A node, its part in a group, and the group.
Member = Tuple[int, Hashable, Hashable]

# Views and transports (copies, stashes, restores) are pass-through ops: they hand one value on.
SOURCE, COMPUTE, VIEW, TRANSPORT = range(4)
TRANSPORTS = ("copy", "stash", "restore")
_ROLES = {"view": VIEW, **dict.fromkeys(TRANSPORTS, TRANSPORT)}
UNPAIRED = -1
#: A mask or a learning rate has more readers than this, and does not make them neighbours.
HUB_READERS = 12
# Keeps the work for each operand bounded. Real routes are a dozen pass-through ops long at most.
_LONGEST_ROUTE = 32


class Relation(StrEnum):
    """What, besides dataflow and shared resources, ties ops into groups."""

    CALL = "call"
    REGION = "region"
    #: A loop or a conditional, and the ops of its regions.
    OWNER = "owner"
    #: The tensors of one copy, or of one merged collective.
    COPY = "copy"


class PlacementField(StrEnum):
    """What a move changes."""

    IPU = "IPU"
    ROUTE = "route"
    STAGE = "stage"
    PHASE = "phase"
    PASS = "pass"
    CADENCE = "cadence"


class Wiring:
    """Numbered nodes, and the edges between them."""

    signatures: list[Signature]
    inputs: list[tuple[Edge, ...]]

    @cached_property
    def readers(self) -> list[list[Edge]]:
        """For each node: the operand number at a reader, that reader, and the output it reads."""
        readers: list[list[Edge]] = [[] for _ in self.inputs]
        for node, edges in enumerate(self.inputs):
            for port, producer, output in edges:
                readers[producer].append((port, node, output))
        return readers

    def readers_of(self, node: int) -> list[int]:
        return [reader for _, reader, _ in self.readers[node]]


class Graph(Wiring):
    """One node for each op and for each tensor that no op produces, producers first.

    A copy of several tensors is one node for each, so that every pass-through op has one value.
    So is a merged collective, whose operands have no order.
    """

    def __init__(self, program: Program, table: SignatureTable) -> None:
        self.program = program
        #: The tensors that no op produces, by node.
        self.sources: dict[int, Tensor] = {}
        #: Relations other than dataflow.
        self.groups: dict[Relation | Resource, list[Member]] = defaultdict(list)
        #: For each tensor, its node and which output of that it is.
        self.made: dict[Tensor, tuple[int, int]] = {}
        nodes = self._nodes(table)
        self.ops: list[Op | None] = [node[0] for node in nodes]
        self.roles: list[int] = [node[1] for node in nodes]
        self.signatures = [node[2] for node in nodes]
        self.inputs = [node[3] for node in nodes]
        self.outputs: list[tuple[Tensor, ...]] = [node[4] for node in nodes]

    def __len__(self) -> int:
        return len(self.ops)

    @cached_property
    def base_types(self) -> Counter[str]:
        return Counter([op.traits.base_type for op in self.program.ops])

    @cached_property
    def names(self) -> list[str]:
        nodes = zip(self.outputs, self.ops)
        return [outputs[0].name if outputs else op.name if op else "" for outputs, op in nodes]

    @cached_property
    def kinds(self) -> list[int]:
        return [signature.kind for signature in self.signatures]

    @cached_property
    def passthroughs(self) -> list[int]:
        return [node for node, role in enumerate(self.roles) if role >= VIEW]

    @cached_property
    def origins(self) -> list[tuple[int, int] | None]:
        """For a pass-through op, the node and output that first gave its value."""
        origins: list[tuple[int, int] | None] = [None] * len(self)
        for node in self.passthroughs:
            _, producer, output = self.inputs[node][0]
            origins[node] = origins[producer] or (producer, output)
        return origins

    def has_own_name(self, node: int) -> bool:
        """In a called graph, an op has the name of one of the sites, which may be a sibling's."""
        op = self.ops[node]
        return not (op and op.calls) or self._namesakes[op.scope, op.name] <= 1

    @cached_property
    def _namesakes(self) -> Counter[tuple[str, str]]:
        ops, ramp = self.program.ops, Cadence.RAMP
        return Counter([(op.scope, op.name) for op in ops if op.calls and op.cadence != ramp])

    def origin(self, node: int, output: int) -> tuple[int, int]:
        return self.origins[node] or (node, output)

    def route(self, node: int) -> list[int]:
        """The nearest pass-through ops from `node` back towards its origin, `node` first."""
        route: list[int] = []
        while self.roles[node] >= VIEW and len(route) < _LONGEST_ROUTE:
            route.append(node)
            node = self.inputs[node][0][1]
        return route

    def hidden(self, node: int) -> Hidden | None:
        op = self.ops[node]
        return op.hidden if op else None

    def tensor(self, node: int, output: int) -> Tensor:
        return self.outputs[node][self.signatures[node].output_indices.index(output)]

    def _nodes(self, table: SignatureTable) -> list[_Node]:
        nodes: list[_Node] = []
        made, groups, dialect = self.made, self.groups, self.program.dialect
        called = groups[Relation.CALL]
        for op in self.program.ops:
            edges = []
            for port, tensor in zip(op.input_indices, op.inputs):
                if tensor in made:
                    producer, output = made[tensor]
                else:
                    producer, output = made[tensor] = len(nodes), 0
                    self.sources[producer] = tensor
                    nodes.append((None, SOURCE, table.of_source(tensor), (), (tensor,)))
                edges.append((port, producer, output))
            node, family = len(nodes), op.traits.family
            attributes, shared = table.attributes(
                dialect, op.attributes if op.written is None else op.written
            )
            is_merged = len(edges) > 1 and (op.traits.route or family == "collective")
            if is_merged and op.input_indices == op.output_indices:
                nodes += self._lanes(table, op, attributes, node)
            else:
                edges.sort()
                role = _ROLES.get(family, COMPUTE) if edges and len(op.outputs) == 1 else COMPUTE
                signature = table.of_op(op, attributes, op.output_indices, op.outputs)
                nodes.append((op, role, signature, tuple(edges), op.outputs))
                for index, tensor in zip(op.output_indices, op.outputs):
                    made[tensor] = node, index
            for resource, use, group in shared:
                groups[resource].append((node, use, group))
            if op.calls:
                called.append((node, len(op.calls), op.calls[-1]))
            if op.region:
                groups[Relation.REGION].append((node, op.region.kind, op.region))
                groups[Relation.OWNER].append((node, "member", op.region.owner))
            if family == "control":
                groups[Relation.OWNER].append((node, "owner", op))
        return nodes

    def _lanes(self, table: SignatureTable, op: Op, attributes: int, first: int) -> list[_Node]:
        """One node for each tensor of a copy or a collective."""
        nodes: list[_Node] = []
        lanes = zip(op.input_indices, copy_sources(op), op.inputs, op.outputs)
        for node, (port, sender, read, result) in enumerate(lanes, first):
            role, part = COMPUTE, None
            if op.traits.route:
                senders = op.traits.route[0]
                own = {**op.attributes, senders: (sender,)}
                attributes = table.attributes(self.program.dialect, own)[0]
                role, part = TRANSPORT, (port, str(op.attributes.get(senders)))
            signature = table.of_op(op, attributes, (0,), (result,))
            nodes.append((op, role, signature, ((0, *self.made[read]),), (result,)))
            self.made[result] = node, 0
            self.groups[Relation.COPY].append((node, part, op))
        return nodes


class Pairing:
    """A one-to-one map between some of the nodes of two graphs."""

    def __init__(self, before: Graph, after: Graph) -> None:
        self.before, self.after = before, after
        self.forward = [UNPAIRED] * len(before)
        self.backward = [UNPAIRED] * len(after)

    @property
    def graphs(self) -> tuple[Graph, Graph]:
        return self.before, self.after

    def partners(self, graph: Graph) -> list[int]:
        return self.forward if graph is self.before else self.backward

    def image(self, edges: Iterable[Edge]) -> tuple[Edge, ...]:
        """Edges of `before`, as they would be in `after`."""
        return tuple([(port, self.forward[node], output) for port, node, output in edges])

    def rewired(self) -> list[tuple[int, int]]:
        """The pairs whose operands do not correspond."""
        forward, new_inputs, found = self.forward, self.after.inputs, []
        for old, (new, edges) in enumerate(zip(forward, self.before.inputs)):
            if new != UNPAIRED:
                image = []
                for port, node, output in edges:
                    image.append((port, forward[node], output))
                if tuple(image) != new_inputs[new]:
                    found.append((old, new))
        return found

    def clear(self) -> None:
        self.forward[:] = [UNPAIRED] * len(self.before)
        self.backward[:] = [UNPAIRED] * len(self.after)

    def add(self, old: int, new: int) -> None:
        self.forward[old], self.backward[new] = new, old

    def remove(self, old: int, new: int) -> None:
        self.forward[old] = self.backward[new] = UNPAIRED

    def reversed(self) -> Pairing:
        """The same pairing seen from the other side: a change to either changes both."""
        other = Pairing(self.after, self.before)
        other.forward, other.backward = self.backward, self.forward
        return other

    def is_free(self, old: int, new: int) -> bool:
        return self.forward[old] == UNPAIRED == self.backward[new]

    def is_loose_view(self, old: int) -> bool:
        """A view with other operands or readers than its partner is just as well another view."""
        if self.before.roles[old] != VIEW:
            return False
        is_rewired = self.image(self.before.inputs[old]) != self.after.inputs[self.forward[old]]
        return is_rewired or not self.has_same_readers(old)

    def has_same_readers(self, old: int) -> bool:
        readers = sorted([self.forward[reader] for _, reader, _ in self.before.readers[old]])
        return readers == self.after.readers_of(self.forward[old])

    def pairs(self) -> list[tuple[int, int]]:
        return [(old, new) for old, new in enumerate(self.forward) if new != UNPAIRED]
