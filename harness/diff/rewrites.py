"""Gather the edits to the dataflow into rewrites: edits that touch are one rewrite."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Tuple

from harness.diff.graph import COMPUTE, SOURCE, TRANSPORT, UNPAIRED, VIEW, Graph, Pairing
from harness.diff.signatures import Attributes
from harness.diff.union_find import UnionFind

OLD, NEW, READER = range(3)
_Item = Tuple[int, int]
_MANY = 8


class OperandChange(NamedTuple):
    """One operand of a paired op, and the node and output that it reads on each side."""

    reader: int
    new_reader: int
    port: int
    old: tuple[int, int] | None
    new: tuple[int, int] | None


@dataclass
class Rewrite:
    #: Unpaired nodes of any role.
    removed: list[int] = field(default_factory=list)
    added: list[int] = field(default_factory=list)
    #: The operands that now read another value, or the same one from another buffer.
    slots: list[OperandChange] = field(default_factory=list)
    #: Many small ops that make one composite, and the nodes in `after` that lie among them.
    is_composite: bool = False
    around: set[int] = field(default_factory=set)


@dataclass
class Dataflow:
    rewrites: list[Rewrite]
    #: Views that come or go by themselves, and operands that read one value through other views.
    views: Rewrite


def find_rewrites(pairing: Pairing) -> Dataflow:
    return _RewriteFinder(pairing).find()


def shared_source(pairing: Pairing, slot: OperandChange) -> int | None:
    """The weight or constant, in `after`, that this operand shares with others on one side only."""
    if not (slot.old and slot.new):
        return None
    old, new = pairing.before.origin(*slot.old)[0], pairing.after.origin(*slot.new)[0]
    if pairing.before.roles[old] != SOURCE or pairing.after.roles[new] != SOURCE:
        return None
    if (pairing.forward[old] == UNPAIRED) == (pairing.backward[new] == UNPAIRED):
        return None
    return new if pairing.forward[old] == UNPAIRED else pairing.forward[old]


class _Unpaired:
    """The unpaired nodes of one graph, and what lies above each."""

    def __init__(self, tag: int, graph: Graph, partners: list[int]) -> None:
        self.tag, self.graph, self.partners = tag, graph, partners
        self.unpaired = [node for node, partner in enumerate(partners) if partner == UNPAIRED]
        #: For each view, the nearest node above it that is no view.
        self.bases: dict[int, tuple[int, int]] = {}
        for node in graph.passthroughs:
            if graph.roles[node] == VIEW:
                _, producer, output = graph.inputs[node][0]
                self.bases[node] = self.bases.get(producer) or (producer, output)
        #: For each unpaired pass-through op, the nearest node above it that is not one.
        self.anchors: dict[int, tuple[int, int]] = {}
        #: The same, passing paired views too.
        self.buffers: dict[int, tuple[int, int]] = {}
        for node in self.unpaired:
            if graph.roles[node] >= VIEW:
                self.anchors[node] = self.anchor(graph.inputs[node][0][1:])
            if graph.roles[node] == TRANSPORT:
                self.buffers[node] = self.buffer(*graph.inputs[node][0][1:])

    def base(self, node: int, output: int) -> tuple[int, int]:
        return self.bases.get(node) or (node, output)

    def anchor(self, operand: tuple[int, int]) -> tuple[int, int]:
        return self.anchors.get(operand[0], operand)

    def buffer(self, node: int, output: int) -> tuple[int, int]:
        base = self.base(node, output)
        return self.buffers.get(base[0]) or base

    def is_new(self, node: int) -> bool:
        return self.partners[node] == UNPAIRED

    @cached_property
    def updated(self) -> set[int]:
        """What an optimiser's op overwrites."""
        ops = self.graph.program.of_family("optimizer")
        return {self.graph.made[tensor][0] for op in ops for tensor in op.inputs[:1]}

    def transposes(self, operand: int) -> dict[int, Attributes]:
        signatures = {node: self.graph.signatures[node] for node in self.graph.route(operand)}
        return {node: its.significant for node, its in signatures.items() if its.traits.permutes}


class _RewriteFinder:
    def __init__(self, pairing: Pairing) -> None:
        self.pairing = pairing
        self.old = _Unpaired(OLD, pairing.before, pairing.forward)
        self.new = _Unpaired(NEW, pairing.after, pairing.backward)
        self.clusters: UnionFind[_Item] = UnionFind()
        self.slots: dict[int, list[OperandChange]] = {}
        self.sharers: dict[int, _Item] = {}
        self.constants: dict[_Item, list[_Item]] = {}
        self.views = Rewrite()

    def find(self) -> Dataflow:
        for side in (self.old, self.new):
            for node in side.unpaired:
                if side.graph.roles[node] in (COMPUTE, TRANSPORT):
                    self.clusters.find((side.tag, node))
                    for _, producer, output in side.graph.inputs[node]:
                        self._touch((side.tag, node), side, producer, output)
        self._compare_operands()
        self._join_transports_of_a_value()
        self._join_new_readers()
        self._join_constants()
        self._join_replaced_views()
        self._absorb_views()
        return Dataflow([self._rewrite(items) for items in self.clusters.groups()], self.views)

    def _touch(self, item: _Item, side: _Unpaired, producer: int, output: int) -> None:
        """Join an edit with the unpaired node that it reads from."""
        base = side.base(producer, output)[0]
        if not side.is_new(base):
            return
        if side.graph.inputs[base] or base in side.updated:
            self.clusters.join(item, (side.tag, base))
        else:
            self.constants.setdefault((side.tag, base), []).append(item)

    def _compare_operands(self) -> None:
        before, after = self.pairing.graphs
        for reader, new_reader in self.pairing.rewired():
            olds = {port: (node, output) for port, node, output in before.inputs[reader]}
            news = {port: (node, output) for port, node, output in after.inputs[new_reader]}
            for port in sorted({*olds, *news}):
                old, new = olds.get(port), news.get(port)
                if not (old and new and self._same(self.old.anchor(old), self.new.anchor(new))):
                    self._compare(OperandChange(reader, new_reader, port, old, new))

    def _compare(self, slot: OperandChange) -> None:
        if slot.old and slot.new:
            same_buffer = self._same(self.old.buffer(*slot.old), self.new.buffer(*slot.new))
            if same_buffer and not self._is_transposed(slot.reader, slot.old[0], slot.new[0]):
                self.views.slots.append(slot)
                return
        item = (READER, self._group(slot))
        self.clusters.find(item)
        self.slots.setdefault(item[1], []).append(slot)
        for side, operand in ((self.old, slot.old), (self.new, slot.new)):
            if operand:
                self._touch(item, side, *operand)
        shared = shared_source(self.pairing, slot)
        if shared is not None:
            self.clusters.join(self.sharers.setdefault(shared, item), item)

    def _group(self, slot: OperandChange) -> int:
        """An op's operands go together, unless it only collects many, as a concatenation does."""
        arity = len(self.old.graph.inputs[slot.reader])
        if slot.old and slot.new and _MANY <= arity == len(self.new.graph.inputs[slot.new_reader]):
            old, new = self.old.base(*slot.old)[0], self.new.base(*slot.new)[0]
            if self.old.is_new(old) or self.new.is_new(new):
                return len(self.old.graph) + len(self.slots)
        return slot.reader

    def _is_transposed(self, reader: int, old: int, new: int) -> bool:
        """No transpose came or went, yet the operand passes other ones. That is not harmless."""
        # A view that is paired on weak evidence is just as well another view.
        if self.old.graph.roles[reader] == VIEW and not self.pairing.has_same_readers(reader):
            return False
        olds, news = self.old.transposes(old), self.new.transposes(new)
        if any(map(self.old.is_new, olds)) or any(map(self.new.is_new, news)):
            return False
        return list(olds.values()) != list(news.values())

    def _same(self, old: tuple[int, int], new: tuple[int, int]) -> bool:
        return (self.pairing.forward[old[0]], old[1]) == new

    def _join_transports_of_a_value(self) -> None:
        first: dict[tuple[int, int], _Item] = {}
        for side in (self.old, self.new):
            for node in side.buffers:
                origin, output = side.graph.origin(node, 0)
                if not side.is_new(origin):
                    value = (origin if side is self.new else side.partners[origin], output)
                    self.clusters.join(first.setdefault(value, (side.tag, node)), (side.tag, node))

    def _join_new_readers(self) -> None:
        """Ops that now read a value stand in for those that did, though nothing else ties them."""
        readers: tuple[dict[tuple[int, int], dict[_Item, None]], ...] = ({}, {})
        for side in (self.old, self.new):
            for node in side.unpaired:
                for edge in side.graph.inputs[node] if side.graph.roles[node] == COMPUTE else ():
                    origin, output = side.graph.origin(*edge[1:])
                    if not side.is_new(origin):
                        value = (origin if side is self.new else side.partners[origin], output)
                        rewrite = self.clusters.find((side.tag, node))
                        readers[side.tag].setdefault(value, {})[rewrite] = None
        joined: set[_Item] = set()
        for value in sorted(readers[OLD], key=self._is_only_read_by_new_ops):
            olds, news = readers[OLD][value], readers[NEW].get(value, {})
            items = [*olds, *news]
            # Several on both sides are repeats, which share only a mask or a learning rate.
            if min(len(olds), len(news)) == 1 and (
                joined.isdisjoint(items) or not self._is_only_read_by_new_ops(value)
            ):
                joined.update(items)
                for other in items[1:]:
                    self.clusters.join(items[0], other)

    def _is_only_read_by_new_ops(self, value: tuple[int, int]) -> bool:
        """A constant that only new ops read may have been paired with any of its like."""
        graph = self.new.graph
        return not graph.inputs[value[0]] and all(map(self.new.is_new, graph.readers_of(value[0])))

    def _join_constants(self) -> None:
        """One new constant may serve many rewrites, and does not make them one."""
        for (tag, node), readers in self.constants.items():
            rewrites = {self.clusters.find(reader) for reader in readers}
            if len(rewrites) == 1 or (self.old, self.new)[tag].graph.roles[node] == SOURCE:
                self.clusters.join(readers[0], (tag, node))

    def _join_replaced_views(self) -> None:
        """A view that nothing reads, and the op that nothing reads in its place."""
        for side, other in ((self.old, self.new), (self.new, self.old)):
            ends = {
                other.graph.inputs[node][0][1]: node
                for node in other.unpaired
                if other.graph.roles[node] == COMPUTE
                and len(other.graph.inputs[node]) == 1
                and not other.graph.readers[node]
            }
            for node in side.anchors if ends else ():
                stand_in = ends.get(side.partners[side.graph.inputs[node][0][1]])
                if stand_in is not None and not side.graph.readers[node]:
                    self.clusters.join((other.tag, stand_in), (side.tag, node))

    def _absorb_views(self) -> None:
        """An unpaired view belongs to the rewrite that it feeds, or else the one that feeds it."""
        for side in (self.old, self.new):
            graph = side.graph
            owners: dict[int, _Item] = {}
            for group, slots in self.slots.items():
                for operand in (slot.new if side is self.new else slot.old for slot in slots):
                    if operand:
                        owners[operand[0]] = (READER, group)
            for node in reversed(side.unpaired):
                item = (side.tag, node)
                if graph.roles[node] == VIEW and node in owners:
                    self.clusters.join(owners[node], item)
                if item in self.clusters:
                    owners.update((producer, item) for _, producer, _ in graph.inputs[node])
            for node in side.unpaired:
                if graph.roles[node] == SOURCE:
                    self.clusters.find((side.tag, node))
                elif (side.tag, node) not in self.clusters:
                    above = (side.tag, graph.inputs[node][0][1])
                    if above in self.clusters:
                        self.clusters.join(above, (side.tag, node))
                    else:
                        (self.views.added if side is self.new else self.views.removed).append(node)

    def _rewrite(self, items: list[_Item]) -> Rewrite:
        items.sort()
        return Rewrite(
            [node for tag, node in items if tag == OLD],
            [node for tag, node in items if tag == NEW],
            [slot for tag, node in items if tag == READER for slot in self.slots[node]],
        )
