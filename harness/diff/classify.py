"""Gives each rewrite of the dataflow its kind and summary, and folds those that are the same."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Iterable

from harness.diff.drafts import Draft, Occurrence
from harness.diff.equivalence import Equivalence
from harness.diff.findings import COPYING, NO_LONGER, RECOMPUTING, STASHING, Kind
from harness.diff.graph import SOURCE, TRANSPORT, UNPAIRED, Graph
from harness.diff.phrases import (
    constant_name,
    node_type,
    op_name,
    place_name,
    some_ops,
    tally,
    type_counts,
    value_name,
)
from harness.diff.rewrites import OperandChange, Rewrite, shared_source
from harness.diff.subgraphs import (
    Subgraph,
    compute_readers,
    passthrough_counts,
    placed,
    transport_summary,
)
from harness.ir.dialect import Risk
from harness.ir.operations import Operation
from harness.text import listed, plural

_DETAILS = 2
# A larger rewrite does not come after any one op.
_SMALL = 8
_NO_OPS: dict[Operation | None, str] = {
    Operation.ADD: "x + 0",
    Operation.SUBTRACT: "x - 0",
    Operation.MULTIPLY: "x * 1",
    Operation.DIVIDE: "x / 1",
    Operation.POWER: "x ** 1",
}


def classify_rewrites(equivalence: Equivalence, rewrites: Iterable[Rewrite]) -> list[Draft]:
    """Like rewrites are one finding, if they also have one risk and one meaning."""
    folded: dict[tuple[Kind, object], list[_Classified]] = {}
    for rewrite in rewrites:
        each = _Classified(equivalence, rewrite)
        folded.setdefault(each.key(), []).append(each)
    drafts = []
    for key, alike in folded.items():
        whole = _draft(*key, alike)
        meanings: dict[object, list[_Classified]] = {}
        for each in alike:
            meanings.setdefault(each.meaning(), []).append(each)
        for members in meanings.values():
            draft = whole if len(meanings) == 1 else _draft(*key, members)
            draft.released = whole.as_released()
            draft.summary += members[0].no_op()
            _correct_recomputation(draft, members)
            drafts.append(draft.rate(*members[0].risk))
    return drafts


class _Classified:
    """One rewrite, with its kind, the key that folds it with its like, and its words."""

    def __init__(self, equivalence: Equivalence, rewrite: Rewrite) -> None:
        pairing, self.equivalence = equivalence.pairing, equivalence
        self.is_neutral = equivalence.is_neutral(rewrite)
        self.pairing, self.slots = pairing, rewrite.slots
        self.before, self.after = pairing.before, pairing.after
        self.old, self.new = (
            Subgraph(self.before, rewrite.removed),
            Subgraph(self.after, rewrite.added),
        )
        self.computes = bool(self.old.compute or self.new.compute)
        self.around = rewrite.around
        #: For a formula, the ops that it loses and gains in all. Which of its small ops found a
        #: partner is chance, and which are recomputed is the compiler's choice for each place.
        self.net: list[Counter[str]] = []
        if rewrite.is_formula and (old := self.old.first_runs()) != (new := self.new.first_runs()):
            self.net = [old - new, new - old]
        self.shared = None
        if self.slots and not self.computes:
            self.shared = shared_source(pairing, self.slots[0])

    @cached_property
    def kind(self) -> Kind:
        old, new = self.old, self.new
        if self.computes:
            if len(old.ops) == 1 == len(new.ops):
                return Kind.REPLACED
            if not self.net and new.recomputes() != old.recomputes() and self._is_recomputation():
                return Kind.NOW_RECOMPUTED if new.recomputes() else Kind.NO_LONGER_RECOMPUTED
            if self.net:
                return (
                    Kind.REPLACED
                    if all(self.net)
                    else Kind.INSERTED
                    if self.net[1]
                    else Kind.REMOVED
                )
            if not (old.compute and new.compute):
                return Kind.INSERTED if new.compute else Kind.REMOVED
            counts = len(old.compute), len(new.compute)
            if set(old.work()) == set(new.work()) != set():
                counts = sum(old.work().values()), sum(new.work().values())
            elif 1 not in counts:
                return Kind.REPLACED
            if counts[0] == counts[1]:
                return Kind.REPLACED
            return Kind.FUSED if counts[0] > counts[1] else Kind.SPLIT
        for name, more, fewer in (
            ("stash", Kind.NOW_STASHED, Kind.NO_LONGER_STASHED),
            ("copy", Kind.NOW_COPIED, Kind.NO_LONGER_COPIED),
        ):
            change = len(new.of_family(name)) - len(old.of_family(name))
            if change:
                return more if change > 0 else fewer
        if old.transports and new.transports:
            return Kind.REPLACED
        if self.slots and not (old.transports or new.transports):
            return Kind.REWIRED
        return Kind.INSERTED if new.transports or not old.nodes else Kind.REMOVED

    @cached_property
    def risk(self) -> tuple[Risk, str]:
        parts = self.old, self.new
        if not self.is_neutral:
            if self.shared is not None:
                return Risk.RESULTS, "the tensors are not known to be equal"
            if self.computes:
                return Risk.RESULTS, "other ops are computed"
            return Risk.RESULTS, "an op reads another value, or the same in another order"
        if self.shared is not None:
            return Risk.NONE, "the constants are equal"
        if self.kind == Kind.REWIRED and not all(map(self._is_from_same_buffer, self.slots)):
            return Risk.RESULTS, "in a pipeline, another buffer can hold another micro batch"
        if not any(part.transports for part in parts) and all(
            self.equivalence.hands_on(part.graph, part.compute) for part in parts
        ):
            return Risk.NONE, "every op reads the values that it did"
        return Risk.COST, "the same values are computed, kept or sent in another way"

    def no_op(self) -> str:
        """Such as ", a no-op (x + 0)", where all its ops only give back an operand."""
        parts = self.old, self.new
        if not (self.computes and self.risk[0] == Risk.NONE):
            return ""
        ops = (op for part in parts for n in part.compute if (op := part.graph.ops[n]))
        forms = map(_NO_OPS.get, map(self.after.program.dialect.operation, ops))
        words = listed(sorted(set(filter(None, forms))))
        return ", a no-op" + f" ({words})" * bool(words)

    def _is_from_same_buffer(self, slot: OperandChange) -> bool:
        restored = [
            any(graph.signatures[node].traits.family == "restore" for node in graph.route(end[0]))
            for graph, end in ((self.before, slot.old), (self.after, slot.new))
            if end
        ]
        return len(set(restored)) == 1

    def meaning(self) -> object:
        """What sets it apart from others with the same op types."""
        ops = [
            op for part in (self.old, self.new) for n in part.compute if (op := part.graph.ops[n])
        ]
        if self.kind in RECOMPUTING:
            return self.risk
        return self.risk, all(op.backward for op in ops), frozenset(op.source for op in ops)

    def _is_recomputation(self) -> bool:
        """Whether the ops that come or go repeat others, or are new work in a recomputed part."""
        part = self.new if self.new.recomputes() else self.old
        ops = filter(None, (part.graph.ops[node] for node in part.compute))
        return all(map(part.graph.program.dialect.is_second_run, ops))

    def key(self) -> tuple[Kind, object]:
        if self.kind in RECOMPUTING:
            return self.kind, ()
        if self.computes:
            return self.kind, tuple(tuple(sorted(types.items())) for types in self._types())
        if self.shared is not None:
            return self.kind, ("shared", bool(self.old.sources))
        if self.kind != Kind.REWIRED:
            moved = (sorted(types) for types in self._types())
            values = sorted({*self.old.carried(), *self.new.carried()})
            return self.kind, (*map(tuple, moved), tuple(values), bool(self.slots))
        return self.kind, tuple(map(self._shape_of, self.slots))

    def _types(self) -> list[Counter[str]]:
        """What is to be named on each side. Views are, only when there is nothing else."""
        parts = self.old, self.new
        if self.net:
            return self.net
        if self.computes and self.kind != Kind.REPLACED:
            return [part.types for part in parts]
        return [
            part.types or type_counts(part.graph, part.transports or part.ops) for part in parts
        ]

    def _shape_of(self, slot: OperandChange) -> tuple[object, ...]:
        ends = (
            operand and node_type(graph, graph.origin(*operand)[0])
            for graph, operand in ((self.before, slot.old), (self.after, slot.new))
        )
        return (node_type(self.before, slot.reader), slot.port, *ends, self._keeps_value(slot))

    def site(self) -> Occurrence:
        olds, news = self.old.ops, self.new.ops
        where = ""
        if self.shared is not None:
            where = place_name(self.after, self.shared)
        elif olds and not news:
            where = place_name(self.before, olds[0])
        readers = dict.fromkeys((slot.reader, slot.new_reader) for slot in self.slots)
        if self.kind == Kind.REWIRED:
            return Occurrence([r[0] for r in readers] + olds, [r[1] for r in readers] + news, where)
        return Occurrence(
            olds + [r[0] for r in readers], news + [r[1] for r in readers], where, self.around
        )

    def summary(self) -> str:
        if self.shared is not None:
            return self._sharing()
        if self.kind == Kind.REWIRED:
            return self._rewiring()
        old_types, new_types = self._types()
        if self.kind == Kind.INSERTED:
            return f"{tally(new_types)} inserted"
        if self.kind == Kind.REMOVED:
            return f"{tally(old_types)} removed"
        verb = "replaced by" if self.kind == Kind.REPLACED else f"{self.kind} into"
        return f"{tally(old_types)} {verb} {tally(new_types)}"

    def predecessor(self) -> str:
        """What an insertion or a removal comes after."""
        part = self.new if self.kind == Kind.INSERTED else self.old
        graph, own = part.graph, set(part.nodes)
        for node in (part.compute or part.transports) if len(part.compute) <= _SMALL else ():
            for _, producer, output in graph.inputs[node][:1]:
                origin = graph.origin(producer, output)[0]
                if origin not in own:
                    source = graph.roles[origin] == SOURCE
                    return op_name(graph, origin) if source else node_type(graph, origin)
        return ""

    def _sharing(self) -> str:
        assert self.shared is not None
        tensor = self.after.outputs[self.shared][0]
        what = "the scalar" if tensor.elements == 1 else "the tensor"
        if tensor.role or self.after.program.dialect.is_constant(tensor):
            what = f"the {'scalar ' * (tensor.elements == 1)}{tensor.role or 'constant'}"
        count = len(self.old.sources or self.new.sources) + 1
        effects = [
            word
            for name, word in (("copy", "copied"), ("stash", "stashed"))
            if (self.new if self.old.sources else self.old).of_family(name)
        ]
        name = f"{what} {op_name(self.after, self.shared)}"
        if tensor.value:
            name = constant_name(self.after, self.shared, with_value=True)
        if self.old.sources:
            effect = f", so it is {listed(effects)}" if effects else ""
            return f"{name} is now shared: one tensor in place of {count}{effect}"
        effect = f", so it is not {listed(effects)} as before" if effects else ""
        return f"{name} is no longer shared: {count} tensors in place of one{effect}"

    def is_guessed(self) -> bool:
        operands = [(self.before, slot.old) for slot in self.slots]
        operands += [(self.after, slot.new) for slot in self.slots]
        tensors = (graph.tensor(*operand) for graph, operand in operands if operand)
        return not self.computes and any(tensor.guessed for tensor in tensors)

    def _keeps_value(self, slot: OperandChange) -> bool:
        return bool(slot.old and slot.new and self._image(slot.old) == self.after.origin(*slot.new))

    def _image(self, operand: tuple[int, int]) -> tuple[int, int]:
        origin, output = self.before.origin(*operand)
        return self.pairing.forward[origin], output

    def _rewiring(self) -> str:
        slots = self.slots
        reader = node_type(self.after, slots[0].new_reader)
        if len(slots) > 1 and all(slot.old and slot.new for slot in slots):
            olds = sorted(self._image(slot.old) for slot in slots if slot.old)
            news = sorted(self.after.origin(*slot.new) for slot in slots if slot.new)
            if olds == news and not any(map(self._keeps_value, slots)):
                return f"operands {listed([str(slot.port) for slot in slots])} of {reader} swapped"
        more = f", and {plural(len(slots) - 1, 'more operand')} rewired" if len(slots) > 1 else ""
        return self._reading(slots[0]) + more

    def _reading(self, slot: OperandChange) -> str:
        reader = node_type(self.after, slot.new_reader)
        old = slot.old and value_name(self.before, *slot.old)
        new = slot.new and value_name(self.after, *slot.new)
        if not (slot.old and slot.new):
            return f"{reader} {'gains' if slot.new else 'loses'} operand {slot.port}, {old or new}"
        if not self._keeps_value(slot):
            if old == new:
                old, new = (
                    _numbered(self.before, old, slot.old),
                    _numbered(self.after, new, slot.new),
                )
            return f"{reader} now reads {new} as operand {slot.port}, not {old}"
        ways = [
            _way(self.before, self.pairing.forward, slot.old[0], ""),
            _way(self.after, self.pairing.backward, slot.new[0], "a new "),
        ]
        if ways[0] == ways[1]:
            return f"{reader} now reads {new} {ways[1]}, but not the same one"
        return f"{reader} now reads {new} {ways[1]}, not {ways[0]}"

    def details(self) -> list[str]:
        """Operands that differ in more than the rewrite itself explains."""
        if not self.computes:
            if self.shared is not None:
                readers = type_counts(self.after, compute_readers(self.after, self.shared))
                return [f"it is read by {tally(readers, limit=2)}"] if readers else []
            return [] if self.kind == Kind.REWIRED else self._other_rewirings()
        if self.net:
            return []
        stand_ins: dict[int, int] = {}
        for slot in self.slots:
            if slot.old and slot.new:
                stand_ins[self.before.origin(*slot.old)[0]] = self.after.origin(*slot.new)[0]
        lines = []
        forward, backward = self.pairing.forward, self.pairing.backward
        one_for_one = self.kind == Kind.REPLACED and len(self.old.compute) == len(self.new.compute)
        for old, new in stand_ins.items() if one_for_one else ():
            if forward[old] != UNPAIRED or backward[new] != UNPAIRED:
                continue
            kept = {forward[self.before.origin(*edge[1:])[0]] for edge in self.before.inputs[old]}
            for (port, *was), (new_port, *now) in zip(
                self.before.inputs[old], self.after.inputs[new]
            ):
                read, reads = self.before.origin(*was), self.after.origin(*now)
                if port == new_port and reads[0] not in (*kept, stand_ins.get(read[0])):
                    lines.append(
                        f"{node_type(self.after, new)} reads {_role(self.new, new, reads)} where "
                        f"{node_type(self.before, old)} read {_role(self.old, old, read)}"
                    )
        return lines + self._other_rewirings()

    def _other_rewirings(self) -> list[str]:
        """Paired ops that now read another value which was there all along."""
        forward, backward = self.pairing.forward, self.pairing.backward
        return [
            self._reading(slot)
            for slot in self.slots
            if slot.old
            and slot.new
            and forward[self.before.origin(*slot.old)[0]] != UNPAIRED
            and backward[self.after.origin(*slot.new)[0]] != UNPAIRED
            and not self._keeps_value(slot)
        ][:_DETAILS]


def _draft(kind: Kind, key: object, alike: list[_Classified]) -> Draft:
    first = alike[0]
    old = Subgraph(first.before, [node for each in alike for node in each.old.nodes])
    new = Subgraph(first.after, [node for each in alike for node in each.new.nodes])
    part = old if kind in NO_LONGER else new
    if kind in RECOMPUTING:
        summary = f"{some_ops(part.graph, part.compute)} {kind}"
    elif kind in STASHING | COPYING and first.shared is None:
        summary = transport_summary(kind, part, len(alike))
    else:
        summary = first.summary()
    draft = Draft(kind, key, summary, [each.site() for each in alike])
    if first.shared is not None:
        draft.id_kind = Kind.REWIRED
    if kind not in RECOMPUTING:
        draft.consequences += first.details()[:_DETAILS]
    predecessors = (
        {each.predecessor() for each in alike} if kind in (Kind.INSERTED, Kind.REMOVED) else {""}
    )
    if len(predecessors) == 1 and "" not in predecessors:
        draft.summary += f" after {predecessors.pop()}"
    draft.consequences += passthrough_counts(
        old, new, views=not first.computes and kind != Kind.REWIRED
    )
    if any(each.is_guessed() for each in alike):
        draft.consequences.append("this may be no change: a call's operands had to be guessed")
    draft.charge(old.nodes, new.nodes)
    return draft


def _correct_recomputation(draft: Draft, alike: list[_Classified]) -> None:
    """Ops that ran twice were not fused into the one that differs among them."""
    first = alike[0]
    if (
        draft.kind not in (Kind.FUSED, Kind.SPLIT)
        or first.old.recomputes() == first.new.recomputes()
    ):
        return
    is_now = first.new.recomputes()
    kind = Kind.NOW_RECOMPUTED if is_now else Kind.NO_LONGER_RECOMPUTED
    graph = first.after if is_now else first.before
    nodes = (node for each in alike for node in (each.new if is_now else each.old).compute)
    draft.summary = (
        f"{some_ops(graph, [n for n in nodes if graph.signatures[n].recomputed])} {kind}"
    )
    if first.is_neutral:
        draft.kind = kind
    else:
        others = tally((first.old if is_now else first.new).types)
        draft.kind, draft.summary = Kind.REPLACED, f"{others} differs too, among {draft.summary}"


def _numbered(graph: Graph, name: object, operand: tuple[int, int]) -> str:
    """Tells apart two values of one name, by the numbers that `harness show` prints."""
    origin, output = graph.origin(*operand)
    op = graph.ops[origin]
    if op is None:
        return graph.names[origin]
    return f"{'output ' + str(output) + ' of ' if len(op.outputs) > 1 else ''}{name} %{op.index}"


def _way(graph: Graph, partners: list[int], node: int, article: str) -> str:
    route = graph.route(node)
    for passthrough in route:
        if graph.roles[passthrough] == TRANSPORT:
            return f"from the {node_type(graph, passthrough)}"
    fresh = [passthrough for passthrough in route if partners[passthrough] == UNPAIRED]
    if fresh:
        return f"through {article}{placed(graph, fresh[0])}"
    return f"through {tally(type_counts(graph, route))}" if route else "directly"


def _role(part: Subgraph, reader: int, value: tuple[int, int]) -> str:
    """A value, described by its place in the rewrite."""
    graph = part.graph
    if value[0] in part.compute:
        return f"the output of {node_type(graph, value[0])}"
    for node in part.compute:
        if node != reader and any(graph.origin(*e[1:]) == value for e in graph.inputs[node]):
            return f"the input of {node_type(graph, node)}"
    return value_name(graph, *value)
