"""The findings for rewrites of the dataflow: their summaries, details and places."""

from __future__ import annotations

from typing import Iterable, Iterator

from harness.diff.classify import Classified
from harness.diff.drafts import Draft, Occurrence
from harness.diff.equivalence import Equivalence
from harness.diff.findings import COPYING, NO_LONGER, RECOMPUTING, STASHING, Kind
from harness.diff.graph import SOURCE, TRANSPORT, UNPAIRED, Graph
from harness.diff.phrases import (
    compute_readers,
    constant_name,
    node_type,
    op_name,
    place_name,
    some_ops,
    tally,
    type_counts,
    value_name,
)
from harness.diff.rewrites import OperandChange, Rewrite
from harness.diff.subgraphs import Subgraph, passthrough_counts, placed, transport_summary
from harness.ir.dialect import Risk
from harness.ir.operations import Operation
from harness.ir.traits import PRODUCTS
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


def describe_rewrites(equivalence: Equivalence, rewrites: Iterable[Rewrite]) -> list[Draft]:
    """Like rewrites are one finding, if they also have one risk and one meaning."""
    folded: dict[tuple[Kind, object], list[Classified]] = {}
    for rewrite in rewrites:
        each = Classified(equivalence, rewrite)
        folded.setdefault((each.kind, each.key()), []).append(each)
    drafts = []
    for key, alike in folded.items():
        whole = _draft(*key, alike)
        meanings: dict[object, list[Classified]] = {}
        for each in alike:
            meanings.setdefault(each.meaning(), []).append(each)
        for members in meanings.values():
            draft = whole if len(meanings) == 1 else _draft(*key, members)
            draft.released = whole.as_released()
            draft.summary += _no_op(members[0])
            _correct_recomputation(draft, members)
            _correct_fusion(draft, members[0])
            drafts.append(draft.rate(*members[0].risk))
    return drafts


def _draft(kind: Kind, key: object, alike: list[Classified]) -> Draft:
    first = alike[0]
    old = Subgraph(first.before, [node for each in alike for node in each.old.nodes])
    new = Subgraph(first.after, [node for each in alike for node in each.new.nodes])
    part = old if kind in NO_LONGER else new
    draft = Draft(kind, key, "", list(map(_site, alike)))
    if first.shared is not None:
        # With no tensor that comes or goes, an op only reads another weight than it did.
        is_sharing = first.old.sources or first.new.sources
        draft.summary = _sharing(first, first.shared) if is_sharing else _rewiring(first)
        draft.id_kind = Kind.REWIRED
    elif kind in RECOMPUTING:
        draft.summary = f"{some_ops(part.graph, part.compute)} {kind}"
    elif kind in STASHING | COPYING:
        draft.summary = transport_summary(kind, part, len(alike))
    else:
        draft.summary = _summary(first, kind)
    if kind in (Kind.INSERTED, Kind.REMOVED):
        name, *others = {_predecessor(e.new if kind == Kind.INSERTED else e.old) for e in alike}
        draft.summary += f" after {name}" if name and not others else ""
    views = not first.work and kind != Kind.REWIRED
    draft.consequences = _details(first)[:_DETAILS] + passthrough_counts(old, new, views=views)
    if any(map(_is_guessed, alike)):
        draft.consequences.append("this may be no change: a call's operands had to be guessed")
    draft.charge(old.nodes, new.nodes)
    return draft


def _site(rewrite: Classified) -> Occurrence:
    olds, news = rewrite.old.ops, rewrite.new.ops
    where = ""
    if rewrite.shared is not None:
        where = place_name(rewrite.after, rewrite.shared)
    elif olds and not news:
        where = place_name(rewrite.before, olds[0])
    readers = {slot.reader: slot.new_reader for slot in rewrite.slots}
    if rewrite.kind == Kind.REWIRED:
        return Occurrence([*readers, *olds], [*readers.values(), *news], where)
    return Occurrence([*olds, *readers], [*news, *readers.values()], where, rewrite.around)


def _summary(rewrite: Classified, kind: Kind) -> str:
    if kind == Kind.REWIRED:
        return _rewiring(rewrite)
    gone, come = map(tally, rewrite.types())
    if kind in (Kind.INSERTED, Kind.REMOVED):
        return f"{come if kind == Kind.INSERTED else gone} {kind}"
    return f"{gone} {kind} {'by' if kind == Kind.REPLACED else 'into'} {come}"


def _no_op(rewrite: Classified) -> str:
    """Such as ", a no-op (x + 0)", where all its ops only give back an operand."""
    if not (rewrite.work and rewrite.risk[0] == Risk.NONE):
        return ""
    forms = map(_NO_OPS.get, map(rewrite.after.program.dialect.operation, rewrite.work))
    words = listed(sorted(set(filter(None, forms))))
    return ", a no-op" + f" ({words})" * bool(words)


def _correct_recomputation(draft: Draft, alike: list[Classified]) -> None:
    """Ops that ran twice were not fused into the one that differs among them."""
    first, is_now = alike[0], alike[0].new.recomputes()
    if draft.kind not in (Kind.FUSED, Kind.SPLIT) or first.old.recomputes() == is_now:
        return
    draft.kind = Kind.NOW_RECOMPUTED if is_now else Kind.NO_LONGER_RECOMPUTED
    graph = first.after if is_now else first.before
    nodes = (node for each in alike for node in (each.new if is_now else each.old).compute)
    repeats = [node for node in nodes if graph.signatures[node].recomputed]
    draft.summary = f"{some_ops(graph, repeats)} {draft.kind}"
    if not first.is_neutral:
        others = tally((first.old if is_now else first.new).types)
        draft.kind, draft.summary = Kind.REPLACED, f"{others} differs too, among {draft.summary}"


def _correct_fusion(draft: Draft, rewrite: Classified) -> None:
    """A branch with a product in it was not fused into the plain op that is left of it."""
    many, one = sorted((rewrite.old, rewrite.new), key=lambda part: -len(part.compute))
    if draft.kind in (Kind.FUSED, Kind.SPLIT) and one.types.keys() <= many.types.keys():
        had, has = (any(op.family in PRODUCTS for op in part.compute_ops) for part in (many, one))
        if had and not has:
            draft.kind, draft.summary = Kind.REPLACED, _summary(rewrite, Kind.REPLACED)


def _predecessor(part: Subgraph) -> str:
    """What an insertion or a removal comes after."""
    graph, own = part.graph, set(part.nodes)
    for node in (part.compute or part.transports) if len(part.compute) <= _SMALL else ():
        for _, producer, output in graph.inputs[node][:1]:
            origin = graph.origin(producer, output)[0]
            if origin not in own:
                return (op_name if graph.roles[origin] == SOURCE else node_type)(graph, origin)
    return ""


def _sharing(rewrite: Classified, shared: int) -> str:
    after, old, new = rewrite.after, rewrite.old, rewrite.new
    tensor = after.sources[shared]
    what = "the scalar" if tensor.elements == 1 else "the tensor"
    if tensor.role or after.program.dialect.is_constant(tensor):
        what = f"the {'scalar ' * (tensor.elements == 1)}{tensor.role or 'constant'}"
    name = f"{what} {op_name(after, shared)}"
    if tensor.value:
        name = constant_name(after, shared, with_value=True)
    count, together = len(old.sources or new.sources) + 1, new if old.sources else old
    words = {"copy": "copied", "stash": "stashed"}
    effects = listed([word for family, word in words.items() if together.of_family(family)])
    if old.sources:
        effect = f", so it is {effects}" if effects else ""
        return f"{name} is now shared: one tensor in place of {count}{effect}"
    effect = f", so it is not {effects} as before" if effects else ""
    return f"{name} is no longer shared: {count} tensors in place of one{effect}"


def _is_guessed(rewrite: Classified) -> bool:
    operands = [(rewrite.before, slot.old) for slot in rewrite.slots]
    operands += [(rewrite.after, slot.new) for slot in rewrite.slots]
    tensors = (graph.tensor(*operand) for graph, operand in operands if operand)
    return not rewrite.work and any(tensor.guessed for tensor in tensors)


def _rewiring(rewrite: Classified) -> str:
    slots = rewrite.slots
    if len(slots) > 1 and all(slot.old and slot.new for slot in slots):
        olds = sorted(rewrite.image(slot.old) for slot in slots if slot.old)
        news = sorted(rewrite.after.origin(*slot.new) for slot in slots if slot.new)
        if olds == news and not any(map(rewrite.keeps_value, slots)):
            reader = node_type(rewrite.after, slots[0].new_reader)
            return f"operands {listed([str(slot.port) for slot in slots])} of {reader} swapped"
    more = f", and {plural(len(slots) - 1, 'more operand')} rewired" if len(slots) > 1 else ""
    return _reading(rewrite, slots[0]) + more


def _reading(rewrite: Classified, slot: OperandChange) -> str:
    before, after = rewrite.before, rewrite.after
    reader = node_type(after, slot.new_reader)
    old = slot.old and value_name(before, *slot.old)
    new = slot.new and value_name(after, *slot.new)
    if not (slot.old and slot.new):
        return f"{reader} {'gains' if slot.new else 'loses'} operand {slot.port}, {old or new}"
    if not rewrite.keeps_value(slot):
        if old == new:
            old = _numbered(before, old, slot.old, "(was %{})")
            new = _numbered(after, new, slot.new, "%{}")
        return f"{reader} now reads {new} as operand {slot.port}, not {old}"
    was = _way(before, rewrite.pairing.forward, slot.old[0], "")
    now = _way(after, rewrite.pairing.backward, slot.new[0], "a new ")
    return (
        f"{reader} now reads {new} {now}, {'but not the same one' if was == now else f'not {was}'}"
    )


def _numbered(graph: Graph, name: object, operand: tuple[int, int], number: str) -> str:
    """Tells apart two values of one name, by the numbers that `harness show` prints."""
    origin, output = graph.origin(*operand)
    op = graph.ops[origin]
    if op is None:
        return graph.names[origin]
    which = f"output {output} of " if len(op.outputs) > 1 else ""
    return f"{which}{name} {number.format(op.index)}"


def _way(graph: Graph, partners: list[int], node: int, article: str) -> str:
    route = graph.route(node)
    for passthrough in route:
        if graph.roles[passthrough] == TRANSPORT:
            return f"from the {node_type(graph, passthrough)}"
    fresh = [passthrough for passthrough in route if partners[passthrough] == UNPAIRED]
    if fresh:
        return f"through {article}{placed(graph, fresh[0])}"
    return f"through {tally(type_counts(graph, route))}" if route else "directly"


def _details(rewrite: Classified) -> list[str]:
    """Operands that differ in more than the rewrite itself explains."""
    before, after, pairing = rewrite.before, rewrite.after, rewrite.pairing
    if rewrite.shared is not None:
        readers = type_counts(after, compute_readers(after, rewrite.shared))
        return [f"it is read by {tally(readers, limit=2)}"] if readers else []
    if rewrite.net or rewrite.kind in (Kind.REWIRED, *RECOMPUTING):
        return []
    # For each operand, the nodes that made its value before and after.
    ends = {
        slot: (before.origin(*slot.old)[0], after.origin(*slot.new)[0])
        for slot in rewrite.slots
        if slot.old and slot.new
    }
    lines: list[str] = []
    if rewrite.kind == Kind.REPLACED and 0 < len(rewrite.old.compute) == len(rewrite.new.compute):
        lines += _other_operands(rewrite, dict(ends.values()))
    for slot, (old, new) in ends.items():
        were_there = UNPAIRED not in (pairing.forward[old], pairing.backward[new])
        if were_there and not rewrite.keeps_value(slot):
            lines.append(_reading(rewrite, slot))
    return lines


def _other_operands(rewrite: Classified, stand_ins: dict[int, int]) -> Iterator[str]:
    """What the op in another's place reads that the other did not."""
    before, after, forward = rewrite.before, rewrite.after, rewrite.pairing.forward
    for old, new in stand_ins.items():
        if not rewrite.pairing.is_free(old, new):
            continue
        kept = {forward[before.origin(*edge[1:])[0]] for edge in before.inputs[old]}
        for (port, *was), (new_port, *now) in zip(before.inputs[old], after.inputs[new]):
            read, reads = before.origin(*was), after.origin(*now)
            if port == new_port and reads[0] not in (*kept, stand_ins.get(read[0])):
                yield (
                    f"{node_type(after, new)} reads {_role(rewrite.new, new, reads)} where "
                    f"{node_type(before, old)} read {_role(rewrite.old, old, read)}"
                )


def _role(part: Subgraph, reader: int, value: tuple[int, int]) -> str:
    """A value, described by its place in the rewrite."""
    graph = part.graph
    if value[0] in part.compute:
        return f"the output of {node_type(graph, value[0])}"
    for node in part.compute:
        if node != reader and any(graph.origin(*e[1:]) == value for e in graph.inputs[node]):
            return f"the input of {node_type(graph, node)}"
    return value_name(graph, *value)
