"""A program as numbered nodes, which is what the matchers work on."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Hashable, Tuple

from harness.diff.signatures import Signature, SignatureTable
from harness.enums import StrEnum
from harness.ir import Op, Program, Tensor
from harness.ir.costs import copy_sources
from harness.ir.dialect import Resource
from harness.ir.model import Cadence, Hidden

#: An operand number, the node that produces the operand, and which of that node's outputs it is.
Edge = Tuple[int, int, int]

# Views and transports (copies, stashes, restores) are pass-through ops: they hand one value on.
SOURCE, COMPUTE, VIEW, TRANSPORT = range(4)
_ROLES = {"view": VIEW, "copy": TRANSPORT, "stash": TRANSPORT, "restore": TRANSPORT}
UNPAIRED = -1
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


class Aspect(StrEnum):
    """What a move changes."""

    IPU = "IPU"
    ROUTE = "route"
    STAGE = "stage"
    PHASE = "phase"
    PASS = "pass"
    CADENCE = "cadence"


class Graph:
    """One node for each op and for each tensor that no op produces, producers first.

    A copy of several tensors is one node for each, so that every pass-through op has one value.
    So is a merged collective, whose operands have no order.
    """

    def __init__(self, program: Program, table: SignatureTable) -> None:
        self.program = program
        self.ops: list[Op | None] = []
        self.outputs: list[tuple[Tensor, ...]] = []
        self.roles: list[int] = []
        self.signatures: list[Signature] = []
        self.inputs: list[tuple[Edge, ...]] = []
        #: Relations other than dataflow. For each, a node, its part in a group, and the group.
        self.groups: dict[Relation | Resource, list[tuple[int, Hashable, Hashable]]] = {}
        self._table = table
        self._made: dict[Tensor, tuple[int, int]] = {}
        for op in program.ops:
            self._add_op(op)

    def __len__(self) -> int:
        return len(self.ops)

    @cached_property
    def base_types(self) -> Counter[str]:
        return Counter([op.base_type for op in self.program.ops])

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
    def readers(self) -> list[list[int]]:
        readers: list[list[int]] = [[] for _ in self.ops]
        for node, edges in enumerate(self.inputs):
            for _, producer, _ in edges:
                readers[producer].append(node)
        return readers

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
        called = (op for op in self.program.ops if op.calls and op.cadence != Cadence.RAMP)
        return Counter([(op.scope, op.name) for op in called])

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

    def node_of(self, tensor: Tensor) -> int:
        return self._made[tensor][0]

    def tensor(self, node: int, output: int) -> Tensor:
        return self.outputs[node][self.signatures[node].output_indices.index(output)]

    def _add_op(self, op: Op) -> None:
        made, table, dialect = self._made, self._table, self.program.dialect
        operands = []
        for port, tensor in zip(op.input_indices, op.inputs):
            if tensor not in made:
                self._add(None, SOURCE, table.of_source(tensor), (), (tensor,))
            node, output = made[tensor]
            operands.append((port, node, output))
        operands.sort()
        first, its_family = len(self.ops), op.traits.family
        attributes, shared = table.attributes(
            dialect, op.attributes if op.written is None else op.written
        )
        has_lanes = len(operands) > 1 and op.input_indices == op.output_indices
        if has_lanes and op.traits.route:
            self._add_lanes(op, op.traits.route[0])
        elif has_lanes and its_family == "collective":
            for read, result in zip(op.inputs, op.outputs):
                self._join(Relation.COPY, len(self.ops), None, op)
                signature = table.of_op(op, attributes, (0,), (result,))
                self._add(op, COMPUTE, signature, ((0, *made[read]),), (result,))
        else:
            role = _ROLES.get(its_family, COMPUTE) if operands and len(op.outputs) == 1 else COMPUTE
            signature = table.of_op(op, attributes, op.output_indices, op.outputs)
            self._add(op, role, signature, tuple(operands), op.outputs)
        for relation, part, group in shared:
            self._join(relation, first, part, group)
        if op.calls:
            self._join(Relation.CALL, first, len(op.calls), op.calls[-1])
        if op.region:
            self._join(Relation.REGION, first, op.region.kind, op.region)
            self._join(Relation.OWNER, first, "member", op.region.owner)
        if its_family == "control":
            self._join(Relation.OWNER, first, "owner", op)

    def _add_lanes(self, op: Op, sources: str) -> None:
        """One node for each tensor of a copy. `sources` is the attribute that lists its IPUs."""
        senders = copy_sources(op)
        for port, sender, read, output in zip(op.input_indices, senders, op.inputs, op.outputs):
            attributes, _ = self._table.attributes(
                self.program.dialect, {**op.attributes, sources: (sender,)}
            )
            signature = self._table.of_op(op, attributes, (0,), (output,))
            self._join(Relation.COPY, len(self.ops), (port, str(op.attributes.get(sources))), op)
            self._add(op, TRANSPORT, signature, ((0, *self._made[read]),), (output,))

    def _add(
        self,
        op: Op | None,
        role: int,
        signature: Signature,
        edges: tuple[Edge, ...],
        outputs: tuple[Tensor, ...],
    ) -> None:
        node = len(self.ops)
        for index, tensor in zip(signature.output_indices, outputs):
            self._made[tensor] = (node, index)
        self.ops.append(op)
        self.roles.append(role)
        self.signatures.append(signature)
        self.inputs.append(edges)
        self.outputs.append(outputs)

    def _join(
        self, relation: Relation | Resource, node: int, part: Hashable, group: Hashable
    ) -> None:
        self.groups.setdefault(relation, []).append((node, part, group))


class Pairing:
    """A one-to-one map between some of the nodes of two graphs."""

    def __init__(self, before: Graph, after: Graph) -> None:
        self.before, self.after = before, after
        self.forward = [UNPAIRED] * len(before)
        self.backward = [UNPAIRED] * len(after)

    @property
    def graphs(self) -> tuple[Graph, Graph]:
        return self.before, self.after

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
        forward, new = self.forward, self.forward[old]
        edges = tuple([(port, forward[node], out) for port, node, out in self.before.inputs[old]])
        return edges != self.after.inputs[new] or not self.has_same_readers(old)

    def has_same_readers(self, old: int) -> bool:
        readers = sorted([self.forward[reader] for reader in self.before.readers[old]])
        return readers == self.after.readers[self.forward[old]]

    def pairs(self) -> list[tuple[int, int]]:
        return [(old, new) for old, new in enumerate(self.forward) if new != UNPAIRED]
