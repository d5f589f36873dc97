"""Name each rewrite of the dataflow, and fold those that are the same."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Iterable

from harness.diff.drafts import Draft, Site, listed, op_name, tally, type_counts, value_name
from harness.diff.graph import COMPUTE, SOURCE, TRANSPORT, UNPAIRED, VIEW, Graph, Pairing
from harness.diff.rewrites import Rewrite, Slot, shared_source
from harness.ir.families import family
from harness.ir.printing import form
from harness.text import plural

# Ops that cut up and put together the work of others. A split brings them, a fusion drops them.
_GLUE = frozenset({"Add", "Sum", "aten.add"})
_DETAILS = 2


def name_rewrites(pairing: Pairing, rewrites: Iterable[Rewrite]) -> list[Draft]:
    folded: dict[tuple[str, object], list[_Named]] = {}
    for rewrite in rewrites:
        named = _Named(pairing, rewrite)
        folded.setdefault(named.identity(), []).append(named)
    return [_draft(*identity, alike) for identity, alike in folded.items()]


class _Part:
    """The unpaired nodes on one side of a rewrite."""

    def __init__(self, graph: Graph, nodes: list[int]) -> None:
        self.graph, self.nodes = graph, nodes
        self.sources, self.compute, self.views, self.transports = (
            [node for node in nodes if graph.roles[node] == role]
            for role in (SOURCE, COMPUTE, VIEW, TRANSPORT)
        )
        #: The compute ops lead, since a place is named after its first.
        self.ops = [*self.compute, *self.transports, *self.views]
        self.types = type_counts(graph, self.compute)

    def of_family(self, name: str) -> list[int]:
        return [node for node in self.transports if family(self.graph.facts[node].type) == name]

    def carried(self) -> set[str]:
        """The types of the ops whose values are copied or stashed."""
        return {_type(self.graph, self.graph.origin(node, 0)[0]) for node in self.transports}

    def recomputes(self) -> bool:
        return 2 * sum(self.graph.facts[n].recomputed for n in self.compute) > len(self.compute)

    def work(self) -> Counter[str]:
        types = self.types.items()
        return Counter({t: n for t, n in types if t not in _GLUE and family(t) != "slice"})


class _Named:
    def __init__(self, pairing: Pairing, rewrite: Rewrite) -> None:
        self.pairing, self.slots = pairing, rewrite.slots
        self.before, self.after = pairing.before, pairing.after
        self.old, self.new = _Part(self.before, rewrite.removed), _Part(self.after, rewrite.added)
        self.computes = bool(self.old.compute or self.new.compute)
        self.shared = None
        if self.slots and not self.computes:
            self.shared = shared_source(pairing, self.slots[0])

    @cached_property
    def kind(self) -> str:
        old, new = self.old, self.new
        if self.computes:
            if len(old.ops) == 1 == len(new.ops):
                return "replaced"
            if new.recomputes() != old.recomputes() and self._is_recomputation():
                return "now recomputed" if new.recomputes() else "no longer recomputed"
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
        """Whether the ops that come or go are copies of others, not new work in a recomputed part."""
        part = self.new if self.new.recomputes() else self.old
        graph = part.graph
        if all(graph.facts[node].backward for node in part.compute):
            return True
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
        if self.computes and self.kind != "replaced":
            return [part.types for part in parts]
        return [part.types or type_counts(part.graph, part.transports or part.ops) for part in parts]

    def _shape_of(self, slot: Slot) -> tuple[object, ...]:
        ends = (
            operand and _type(graph, graph.origin(*operand)[0])
            for graph, operand in ((self.before, slot.old), (self.after, slot.new))
        )
        return (_type(self.before, slot.reader), slot.port, *ends, self._keeps_value(slot))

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
        return Site(olds + [r[0] for r in readers], news + [r[1] for r in readers], where)

    def summary(self) -> str:
        old, new = self.old, self.new
        if self.shared is not None:
            return self._sharing()
        if self.kind == "rewired":
            return self._rewiring()
        old_types, new_types = self._types()
        if self.kind == "inserted":
            return f"{tally(new_types)} inserted{self._context(new)}"
        if self.kind == "removed":
            return f"{tally(old_types)} removed{self._context(old)}"
        verb = "replaced by" if self.kind == "replaced" else f"{self.kind} into"
        ones = not set(old_types).isdisjoint(new_types)
        return f"{tally(old_types, ones=ones)} {verb} {tally(new_types, ones=ones)}"

    def _context(self, part: _Part) -> str:
        graph, own = part.graph, set(part.nodes)
        for node in part.compute or part.transports:
            for _, producer, output in graph.inputs[node][:1]:
                origin = graph.origin(producer, output)[0]
                if origin not in own:
                    source = graph.roles[origin] == SOURCE
                    return (
                        f" on {op_name(graph, origin)}"
                        if source
                        else f" after {_type(graph, origin)}"
                    )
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

    def _keeps_value(self, slot: Slot) -> bool:
        return bool(slot.old and slot.new and self._image(slot.old) == self.after.origin(*slot.new))

    def _image(self, operand: tuple[int, int]) -> tuple[int, int]:
        origin, output = self.before.origin(*operand)
        return self.pairing.forward[origin], output

    def _rewiring(self) -> str:
        slots = self.slots
        reader = _type(self.after, slots[0].new_reader)
        if len(slots) > 1 and all(slot.old and slot.new for slot in slots):
            olds = sorted(self._image(slot.old) for slot in slots if slot.old)
            news = sorted(self.after.origin(*slot.new) for slot in slots if slot.new)
            if olds == news and not any(map(self._keeps_value, slots)):
                return f"operands {listed([str(slot.port) for slot in slots])} of {reader} swapped"
        more = f", and {plural(len(slots) - 1, 'more operand')} rewired" if len(slots) > 1 else ""
        return self._reading(slots[0]) + more

    def _reading(self, slot: Slot) -> str:
        reader = _type(self.after, slot.new_reader)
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
            return [] if self.shared is not None or self.kind == "rewired" else self._bystanders()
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
            for (port, *was), (new_port, *now) in zip(
                self.before.inputs[old], self.after.inputs[new]
            ):
                read, reads = self.before.origin(*was), self.after.origin(*now)
                if port == new_port and reads[0] not in (forward[read[0]], stand_ins.get(read[0])):
                    lines.append(
                        f"{_type(self.after, new)} reads {_role(self.new, new, reads)} where "
                        f"{_type(self.before, old)} read {_role(self.old, old, read)}"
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
    old = _Part(first.before, [node for named in alike for node in named.old.nodes])
    new = _Part(first.after, [node for named in alike for node in named.new.nodes])
    part = old if kind.startswith("no longer") else new
    if kind.endswith("recomputed"):
        summary = f"{plural(len(part.compute), 'op')} {kind}: {tally(part.types, limit=3)}"
    elif kind.endswith(("stashed", "copied")) and first.shared is None:
        summary = _transport_summary(kind, part, len(alike))
    else:
        summary = first.summary()
    draft = Draft(kind, signature, summary, [named.site() for named in alike])
    if not kind.endswith("recomputed"):
        draft.consequences += first.details()[:_DETAILS]
    draft.consequences += _carrier_counts(old, new, views=not first.computes and kind != "rewired")
    draft.price(old.nodes, new.nodes)
    return draft


def _transport_summary(kind: str, part: _Part, places: int) -> str:
    graph = part.graph
    nodes = part.of_family("stash" if kind.endswith("stashed") else "copy")
    operands = [graph.inputs[node][0][1:] for node in nodes]
    values = {graph.origin(*operand): graph.tensor(*operand) for operand in operands}
    names = list(dict.fromkeys(value_name(graph, *value) for value in values))
    forms = set(map(form, values.values()))
    subject = listed(names, 2) + (f" ({forms.pop()})" if len(forms) == 1 else "")
    summary = f"{subject} {'is' if len(names) == 1 else 'are'} {kind}"
    if kind.endswith("stashed"):
        ipus = sorted({ipu for node in nodes if (ipu := graph.facts[node].ipu) is not None})
        if all(any(_is_checkpoint(graph, n) for n in graph.route(node)) for node in nodes):
            summary += " at a checkpoint" if len(nodes) == 1 else " at checkpoints"
        return summary + (f" on IPU {listed(list(map(str, ipus)), 4)}" if ipus else "")
    hops = [dict(graph.facts[node].attributes) for node in nodes]
    senders = [hop.get("__sourceIpus", "?").strip("[]") for hop in hops]
    receivers = [hop.get("__destIpu", "?") for hop in hops]
    if places == 1 and senders[1:] == receivers[:-1]:
        readers = tally(type_counts(graph, _compute_readers(graph, nodes[-1])), limit=2)
        summary += f" from IPU {senders[0]} to {receivers[-1]}" + (readers and f", for {readers}")
        return summary
    return summary + " between IPUs"


def _carrier_counts(old: _Part, new: _Part, *, views: bool) -> list[str]:
    change = type_counts(new.graph, new.transports)
    change.subtract(type_counts(old.graph, old.transports))
    counts = []
    for name in sorted(change, key=lambda name: (family(name) != "stash", name)):
        if change[name]:
            totals = [_total(part.graph, name) for part in (old, new)]
            alone = totals[1] - totals[0] == change[name]
            counts.append(f"{name} {change[name]:+}" + f" ({totals[0]} to {totals[1]})" * alone)
    lines = [", ".join(counts)] if counts else []
    if views and new.views:
        lines.append(f"on its way it passes a new {tally(type_counts(new.graph, new.views))}")
    return lines


def _total(graph: Graph, base_type: str) -> int:
    return graph.base_types[base_type]


def _type(graph: Graph, node: int) -> str:
    op = graph.ops[node]
    return op.base_type if op else "tensor"


def _way(graph: Graph, partners: list[int], node: int, article: str) -> str:
    route = graph.route(node)
    for carrier in route:
        if graph.roles[carrier] == TRANSPORT:
            return f"from the {_type(graph, carrier)}"
    fresh = [carrier for carrier in route if partners[carrier] == UNPAIRED]
    if fresh:
        return f"through {article}{_type(graph, fresh[0])}"
    return f"through {tally(type_counts(graph, route))}" if route else "directly"


def _role(part: _Part, reader: int, value: tuple[int, int]) -> str:
    """A value, described by its place in the rewrite."""
    graph = part.graph
    if value[0] in part.compute:
        return f"the output of {_type(graph, value[0])}"
    for node in part.compute:
        if node != reader and any(graph.origin(*e[1:]) == value for e in graph.inputs[node]):
            return f"the input of {_type(graph, node)}"
    return value_name(graph, *value)


def _compute_readers(graph: Graph, node: int) -> list[int]:
    found, waiting = [], [node]
    while waiting:
        current = waiting.pop()
        for reader in graph.readers[current]:
            if graph.roles[reader] == COMPUTE:
                found.append(reader)
            elif graph.inputs[reader][0][1] == current:
                waiting.append(reader)
    return found


def _is_checkpoint(graph: Graph, node: int) -> bool:
    op = graph.ops[node]
    return op is not None and op.family == "view" and "Checkpoint" in op.name
