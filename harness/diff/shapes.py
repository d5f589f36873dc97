"""Shapes and dtypes: report where a change starts, and list what follows under it."""

from __future__ import annotations

from collections import Counter
from typing import Hashable, Sequence

from harness.diff.abridging import abridged
from harness.diff.drafts import Draft, Occurrence, Pair
from harness.diff.findings import Kind
from harness.diff.graph import SOURCE, UNPAIRED, VIEW, Graph, Pairing
from harness.diff.phrases import op_name, some_ops
from harness.diff.union_find import UnionFind
from harness.ir.model import Tensor
from harness.ir.traits import Updates
from harness.text import listed, plural


def is_resized(old: Tensor, new: Tensor, is_view: bool = False) -> bool:
    if old.shape is None or new.shape is None or old.shape == new.shape:
        return False
    return old.elements != new.elements or (not is_view and len(old.shape) == len(new.shape))


def _retyped(old: Tensor, new: Tensor, _: bool) -> bool:
    return None not in (old.dtype, new.dtype) and old.dtype != new.dtype


def reranked(pairing: Pairing, pairs: Sequence[Pair]) -> list[Pair]:
    """The pairs with an output that holds the same elements in another shape."""
    found = []
    for old, new in pairs:
        is_view = pairing.before.roles[old] == VIEW
        for was, now in zip(pairing.before.outputs[old], pairing.after.outputs[new]):
            known = was.shape is not None and now.shape is not None
            if known and was.shape != now.shape and not is_resized(was, now, is_view):
                found.append((old, new))
                break
    return found


def describe_shapes(pairing: Pairing, pairs: Sequence[Pair], causes: list[Draft]) -> list[Draft]:
    """`causes` are the findings so far. Those that change a shape or dtype gain the list of it."""
    drafts = []
    for kind, differs in ((Kind.DTYPE_CHANGED, _retyped), (Kind.SHAPE_CHANGED, is_resized)):
        changed = {
            new: (was, now)
            for old, new in pairs
            for was, now in zip(pairing.before.outputs[old], pairing.after.outputs[new])
            if differs(was, now, pairing.before.roles[old] == VIEW)
        }
        if changed:
            drafts += _Tracer(pairing, kind, changed, causes).trace()
    return drafts


class _Tracer:
    def __init__(
        self,
        pairing: Pairing,
        kind: Kind,
        changed: dict[int, tuple[Tensor, Tensor]],
        causes: list[Draft],
    ) -> None:
        self.pairing, self.kind, self.changed, self.causes = pairing, kind, changed, causes
        self.after = pairing.after
        self.is_dtype = kind == Kind.DTYPE_CHANGED
        self.noun = "dtype" if self.is_dtype else "shape"

    def trace(self) -> list[Draft]:
        """A cause is the node where a change starts, or the complement of a finding's position."""
        edited = {
            node: ~position
            for position, draft in reversed(list(enumerate(self.causes)))
            for site in draft.sites
            for node in site.news
        }
        starts: UnionFind[int] = UnionFind()
        cause_of: dict[int, int] = {}
        for node, edges in enumerate(self.after.inputs):
            if node not in self.changed and self.pairing.backward[node] != UNPAIRED:
                continue
            incoming = [cause_of[producer] for _, producer, _ in edges if producer in cause_of]
            roots = [cause for cause in incoming if cause >= 0]
            if incoming:
                cause_of[node] = (roots or incoming)[0]
            elif node in edited:
                cause_of[node] = edited[node]
            elif node in self.changed:
                cause_of[node] = starts.find(node)
        self._join_by_readers(starts, cause_of)

        followers: dict[int, list[int]] = {}
        for node in sorted(self.changed):
            cause = cause_of[node]
            if cause != node:
                followers.setdefault(cause if cause < 0 else starts.find(cause), []).append(node)
        for cause, nodes in followers.items():
            if cause < 0:
                self._list_under(self.causes[~cause], nodes)
        folded: dict[Hashable, list[list[int]]] = {}
        for roots in starts.groups():
            folded.setdefault(self._steps(roots), []).append(sorted(roots))
        drafts = []
        for steps, places in folded.items():
            drafts.append(self._draft(steps, places))
            nodes = [n for roots in places for n in followers.get(starts.find(roots[0]), ())]
            self._list_under(drafts[-1], nodes)
        return drafts

    def _join_by_readers(self, starts: UnionFind[int], cause_of: dict[int, int]) -> None:
        """Changes that meet in an op are one, even where its output stays, as an update's does."""
        for edges in self.after.inputs:
            roots = [cause_of[edge[1]] for edge in edges if cause_of.get(edge[1], -1) >= 0]
            for root in roots[1:]:
                starts.join(roots[0], root)

    def _steps(self, roots: list[int]) -> tuple[tuple[str, str], ...]:
        steps: set[tuple[str, str]] = set()
        for was, now in map(self.changed.__getitem__, roots):
            if self.is_dtype:
                steps.add((str(was.dtype), str(now.dtype)))
            elif was.shape and now.shape and len(was.shape) == len(now.shape):
                steps.update((str(a), str(b)) for a, b in zip(was.shape, now.shape) if a != b)
            else:
                steps.add((_shape(was), _shape(now)))
        return tuple(sorted(steps))

    def _draft(self, steps: Hashable, places: list[list[int]]) -> Draft:
        after, backward = self.after, self.pairing.backward
        roots = [node for nodes in places for node in nodes]
        change = abridged([f"{old} -> {new}" for old, new in self._steps(roots)], 3)
        if len(roots) == 1:
            was, now = self.changed[roots[0]]
            change = change if self.is_dtype else f"{_shape(was)} -> {_shape(now)}"
            name = op_name(after, roots[0])
            subject = name if after.roles[roots[0]] == SOURCE else f"the output of {name}"
            summary = f"{self.noun} of {subject} {change}"
        else:
            noun = "dtype" if self.is_dtype else "dimension"
            summary = f"{noun} {change} in {_subjects(after, roots)}"
        sites = [Occurrence([backward[node] for node in nodes], nodes) for nodes in places]
        draft = Draft(self.kind, steps, summary, sites, reason=f"tensors have another {self.noun}")
        if len(roots) > 1:
            names = [op_name(after, node) for node in roots]
            draft.consequences.append(f"they are {abridged(list(dict.fromkeys(names)), 3)}")
        self._price(draft, roots)
        return draft

    def _list_under(self, draft: Draft, nodes: list[int]) -> None:
        own = set(draft.news)
        work = [node for node in nodes if self.after.roles[node] != VIEW]
        if nodes and set(nodes) <= own and len(nodes) == 1:
            was, now = self.changed[nodes[0]]
            spell = _shape if not self.is_dtype else lambda tensor: str(tensor.dtype)
            draft.consequences.append(f"the output goes from {spell(was)} to {spell(now)}")
        elif nodes:
            followers = some_ops(self.after, work or nodes)
            draft.consequences.append(f"{self.noun}s follow in {followers}")
        self._price(draft, nodes)

    def _price(self, draft: Draft, nodes: list[int]) -> None:
        """An op costs more when its operands grow, even where its output does not."""
        backward, readers = self.pairing.backward, self.after.readers
        news = {*nodes, *(reader for node in nodes for _, reader, _ in readers[node])}
        news = {node for node in news if backward[node] != UNPAIRED}
        draft.charge((backward[node] for node in news), news)


def _shape(tensor: Tensor) -> str:
    return f"[{' '.join(map(str, tensor.shape or ()))}]"


def _subjects(graph: Graph, nodes: list[int]) -> str:
    roles = Counter(_role(graph, node) for node in nodes)
    order = sorted(roles, key=lambda role: (role != "weight", role))
    return listed([plural(roles[role], role) for role in order])


def _role(graph: Graph, node: int) -> str:
    """What to call a value. Where the IR gives no role, what updates the value tells."""
    op, tensor = graph.ops[node], graph.outputs[node][0]
    if op is not None:
        return f"{op.base_type} output"
    if tensor.role:
        return tensor.role
    updates = {reader.traits.updates for reader in tensor.consumers if reader.inputs[0] is tensor}
    return next((each for each in Updates if each in updates), "tensor")
