"""Name each rewrite of the dataflow, and fold those that are the same."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Iterable

from harness.diff.drafts import (
    Draft,
    Site,
    listed,
    node_type,
    op_name,
    some_ops,
    tally,
    type_counts,
    value_name,
)
from harness.diff.graph import SOURCE, TRANSPORT, UNPAIRED, Graph, Pairing
from harness.diff.parts import Part, carrier_counts, compute_readers, placed, transport_summary
from harness.diff.rewrites import Rewrite, Slot, shared_source
from harness.text import plural

_DETAILS = 2
# A larger rewrite does not come after any one op.
_SMALL = 8


def name_rewrites(pairing: Pairing, rewrites: Iterable[Rewrite]) -> list[Draft]:
    folded: dict[tuple[str, object], list[_Named]] = {}
    for rewrite in rewrites:
        named = _Named(pairing, rewrite)
        folded.setdefault(named.identity(), []).append(named)
    return [_draft(*identity, alike) for identity, alike in folded.items()]


class _Named:
    def __init__(self, pairing: Pairing, rewrite: Rewrite) -> None:
        self.pairing, self.slots = pairing, rewrite.slots
        self.before, self.after = pairing.before, pairing.after
        self.old, self.new = Part(self.before, rewrite.removed), Part(self.after, rewrite.added)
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
    def kind(self) -> str:
        old, new = self.old, self.new
        if self.computes:
            if len(old.ops) == 1 == len(new.ops):
                return "replaced"
            if not self.net and new.recomputes() != old.recomputes() and self._is_recomputation():
                return "now recomputed" if new.recomputes() else "no longer recomputed"
            if self.net:
                return "replaced" if all(self.net) else "inserted" if self.net[1] else "removed"
            if not (old.compute and new.compute):
                return "inserted" if new.compute else "removed"
            counts = len(old.compute), len(new.compute)
            if set(old.work()) == set(new.work()) != set():
                counts = sum(old.work().values()), sum(new.work().values())
            elif 1 not in counts:
                return "replaced"
            if counts[0] == counts[1]:
                return "replaced"
            return "fused" if counts[0] > counts[1] else "split"
        for name, word in (("stash", "stashed"), ("copy", "copied")):
            change = len(new.of_family(name)) - len(old.of_family(name))
            if change:
                return f"now {word}" if change > 0 else f"no longer {word}"
        if old.transports and new.transports:
            return "replaced"
        if self.slots and not (old.transports or new.transports):
            return "rewired"
        return "inserted" if new.transports or not old.nodes else "removed"

    def _is_recomputation(self) -> bool:
        """Whether the ops that come or go repeat others, or are new work in a recomputed part."""
        part = self.new if self.new.recomputes() else self.old
        graph = part.graph
        if graph.program.compiler == "torch":
            return all(graph.facts[node].backward for node in part.compute)
        marks = (dict(graph.facts[node].attributes).get("recomputetype") for node in part.compute)
        return "Recompute" not in marks

    def identity(self) -> tuple[str, object]:
        if self.kind.endswith("recomputed"):
            return self.kind, ()
        if self.computes:
            return self.kind, tuple(tuple(sorted(types.items())) for types in self._types())
        if self.shared is not None:
            return self.kind, ("shared", bool(self.old.sources))
        if self.kind != "rewired":
            moved = (sorted(types) for types in self._types())
            values = sorted({*self.old.carried(), *self.new.carried()})
            return self.kind, (*map(tuple, moved), tuple(values), bool(self.slots))
        return self.kind, tuple(map(self._shape_of, self.slots))

    def _types(self) -> list[Counter[str]]:
        """What is to be named on each side. Views are, only when there is nothing else."""
        parts = self.old, self.new
        if self.net:
            return self.net
        if self.computes and self.kind != "replaced":
            return [part.types for part in parts]
        return [
            part.types or type_counts(part.graph, part.transports or part.ops) for part in parts
        ]

    def _shape_of(self, slot: Slot) -> tuple[object, ...]:
        ends = (
            operand and node_type(graph, graph.origin(*operand)[0])
            for graph, operand in ((self.before, slot.old), (self.after, slot.new))
        )
        return (node_type(self.before, slot.reader), slot.port, *ends, self._keeps_value(slot))

    def site(self) -> Site:
        olds, news = self.old.ops, self.new.ops
        where = ""
        if self.shared is not None:
            where = op_name(self.after, self.shared)
        elif olds and not news:
            where = op_name(self.before, olds[0])
        readers = dict.fromkeys((slot.reader, slot.new_reader) for slot in self.slots)
        if self.kind == "rewired":
            return Site([r[0] for r in readers] + olds, [r[1] for r in readers] + news, where)
        return Site(
            olds + [r[0] for r in readers], news + [r[1] for r in readers], where, self.around
        )

    def summary(self) -> str:
        if self.shared is not None:
            return self._sharing()
        if self.kind == "rewired":
            return self._rewiring()
        old_types, new_types = self._types()
        if self.kind == "inserted":
            return f"{tally(new_types)} inserted"
        if self.kind == "removed":
            return f"{tally(old_types)} removed"
        verb = "replaced by" if self.kind == "replaced" else f"{self.kind} into"
        return f"{tally(old_types)} {verb} {tally(new_types)}"

    def context(self) -> str:
        """What an insertion or a removal comes after."""
        part = self.new if self.kind == "inserted" else self.old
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
        if tensor.role or "Constant" in tensor.name:
            what = f"the {'scalar ' * (tensor.elements == 1)}{tensor.role or 'constant'}"
        count = len(self.old.sources or self.new.sources) + 1
        effects = [
            word
            for name, word in (("copy", "copied"), ("stash", "stashed"))
            if (self.new if self.old.sources else self.old).of_family(name)
        ]
        name = f"{what} {op_name(self.after, self.shared)}"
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

    def _keeps_value(self, slot: Slot) -> bool:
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

    def _reading(self, slot: Slot) -> str:
        reader = node_type(self.after, slot.new_reader)
        old = slot.old and value_name(self.before, *slot.old)
        new = slot.new and value_name(self.after, *slot.new)
        if not (slot.old and slot.new):
            return f"{reader} {'gains' if slot.new else 'loses'} operand {slot.port}, {old or new}"
        if not self._keeps_value(slot):
            new = f"another {new}" if old == new else new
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
            return [] if self.kind == "rewired" else self._bystanders()
        if self.net:
            return []
        stand_ins: dict[int, int] = {}
        for slot in self.slots:
            if slot.old and slot.new:
                stand_ins[self.before.origin(*slot.old)[0]] = self.after.origin(*slot.new)[0]
        lines = []
        forward, backward = self.pairing.forward, self.pairing.backward
        one_for_one = self.kind == "replaced" and len(self.old.compute) == len(self.new.compute)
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
        return lines + self._bystanders()

    def _bystanders(self) -> list[str]:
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


def _draft(kind: str, signature: object, alike: list[_Named]) -> Draft:
    first = alike[0]
    old = Part(first.before, [node for named in alike for node in named.old.nodes])
    new = Part(first.after, [node for named in alike for node in named.new.nodes])
    part = old if kind.startswith("no longer") else new
    if kind.endswith("recomputed"):
        summary = f"{some_ops(part.graph, part.compute)} {kind}"
    elif kind.endswith(("stashed", "copied")) and first.shared is None:
        summary = transport_summary(kind, part, len(alike))
    else:
        summary = first.summary()
    draft = Draft(kind, signature, summary, [named.site() for named in alike])
    if not kind.endswith("recomputed"):
        draft.consequences += first.details()[:_DETAILS]
    contexts = {named.context() for named in alike} if kind in ("inserted", "removed") else {""}
    if len(contexts) == 1 and "" not in contexts:
        draft.summary += f" after {contexts.pop()}"
    draft.consequences += carrier_counts(old, new, views=not first.computes and kind != "rewired")
    if any(named.is_guessed() for named in alike):
        draft.consequences.append("this may be no change: a call's operands had to be guessed")
    draft.price(old.nodes, new.nodes)
    return draft


def _way(graph: Graph, partners: list[int], node: int, article: str) -> str:
    route = graph.route(node)
    for carrier in route:
        if graph.roles[carrier] == TRANSPORT:
            return f"from the {node_type(graph, carrier)}"
    fresh = [carrier for carrier in route if partners[carrier] == UNPAIRED]
    if fresh:
        return f"through {article}{placed(graph, fresh[0])}"
    return f"through {tally(type_counts(graph, route))}" if route else "directly"


def _role(part: Part, reader: int, value: tuple[int, int]) -> str:
    """A value, described by its place in the rewrite."""
    graph = part.graph
    if value[0] in part.compute:
        return f"the output of {node_type(graph, value[0])}"
    for node in part.compute:
        if node != reader and any(graph.origin(*e[1:]) == value for e in graph.inputs[node]):
            return f"the input of {node_type(graph, node)}"
    return value_name(graph, *value)
