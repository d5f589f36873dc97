"""Findings for strides and dynamic sizes: where a change starts, with what follows under it."""

from __future__ import annotations

from typing import Iterator, NamedTuple, Sequence

from harness.diff.drafts import Draft, Occurrence
from harness.diff.findings import Kind, Severity
from harness.diff.graph import UNPAIRED, VIEW, Pairing
from harness.diff.phrases import fold_scopes, place_name, some_ops
from harness.ir import Tensor
from harness.ir.dialect import Risk
from harness.ir.model import Part


def describe_layouts(pairing: Pairing, drafts: Sequence[Draft]) -> list[Draft]:
    if any(Part.LAYOUTS in graph.program.missing for graph in pairing.graphs):
        return []
    if not any(t.strides is not None or t.symbols for graph in pairing.graphs for t in graph.made):
        return []
    pairs = [
        (new, was, now)
        for outputs, new in zip(pairing.before.outputs, pairing.forward)
        if new != UNPAIRED
        for was, now in zip(outputs, pairing.after.outputs[new])
        if (was.strides != now.strides or was.symbols != now.symbols) and was.shape == now.shape
    ]
    return [d for sort in (_Restrided, _Resized) for d in _describe(pairing, pairs, drafts, sort)]


def _describe(
    pairing: Pairing,
    pairs: list[tuple[int, Tensor, Tensor]],
    drafts: Sequence[Draft],
    sort: type[_Restrided | _Resized],
) -> Iterator[Draft]:
    after = pairing.after
    changed = {n: (a, b) for n, a, b in pairs if sort.compared(a) != sort.compared(b)}
    if all(after.roles[node] == VIEW for node in changed):
        return
    edited = {node: d for d in drafts for node in d.news}
    # For each node that a change reaches: the finding, or else the node, where it starts.
    starts: dict[int, Draft | int] = {}
    for node, edges in enumerate(after.inputs):
        if node in changed or pairing.backward[node] == UNPAIRED:
            above = [starts[producer] for _, producer, _ in edges if producer in starts]
            if above or node in edited or node in changed:
                starts[node] = above[0] if above else edited.get(node, node)
    folded: dict[Draft | None, list[int]] = {}
    for node in sorted(changed):
        if after.roles[node] != VIEW:
            start = starts[node]
            is_major = isinstance(start, Draft) and start.severity == Severity.MAJOR
            folded.setdefault(start if is_major else None, []).append(node)  # type: ignore[arg-type]
    for cause, nodes in folded.items():
        firsts = [node for node in nodes if starts[node] == node] or nodes[:1]
        firsts = [node for node in firsts if after.ops[node] is None] or firsts
        was, now = changed[firsts[0]]
        change = sort.of(was, now)
        alike = [node for node in firsts if sort.of(*changed[node]) == change]
        summary = change.summary(fold_scopes(place_name(after, node) for node in alike))
        key = sort.compared(was), sort.compared(now)
        sites = [Occurrence([pairing.backward[node]], [node]) for node in firsts]
        draft = Draft(Kind.LAYOUT_CHANGED, key, summary, sites, cause=cause, is_new=True)
        if rest := [node for node in nodes if node not in alike and after.ops[node]]:
            draft.consequences.append(f"it carries on through {some_ops(after, rest)}")
            sites[0].olds = [*sites[0].olds, *(pairing.backward[node] for node in rest)]
            sites[0].news = [*sites[0].news, *rest]
        yield draft.rate(Risk.COST, "the same elements are laid out or sized in another way")


class _Layout(NamedTuple):
    is_channels_last: bool = False
    #: Only where the layout has no name.
    strides: tuple[int, ...] | None = None

    @classmethod
    def of(cls, tensor: Tensor) -> _Layout:
        shape, strides = tensor.shape or (), tensor.strides
        if strides is None:
            return cls()
        axes = sorted((a for a, size in enumerate(shape) if size > 1), key=lambda a: -strides[a])
        last = [axis for axis in (0, *range(2, len(shape)), 1) if axis in axes]
        if len(shape) in (4, 5) and axes == last and strides[1] == 1:
            return cls(is_channels_last=True)
        return cls(strides=strides)

    def __str__(self) -> str:
        if self.strides is None:
            return "channels_last" if self.is_channels_last else "contiguous"
        return f"strides [{' '.join(map(str, self.strides))}]"


class _Restrided(NamedTuple):
    was: _Layout
    now: _Layout

    @staticmethod
    def compared(tensor: Tensor) -> tuple[int, ...] | None:
        return tensor.strides

    @classmethod
    def of(cls, was: Tensor, now: Tensor) -> _Restrided:
        return cls(_Layout.of(was), _Layout.of(now))

    def summary(self, name: str) -> str:
        return f"the layout of {name} was {self.was}, and is now {self.now}"


class _Resized(NamedTuple):
    """The first axis that became dynamic or fixed, with its size if that is fixed."""

    axis: int
    size: int | None

    @staticmethod
    def compared(tensor: Tensor) -> list[int]:
        """Only which axes are dynamic: their expressions name the inputs."""
        return [axis for axis, symbol in enumerate(tensor.symbols or ()) if symbol]

    @classmethod
    def of(cls, was: Tensor, now: Tensor) -> _Resized:
        axis = min(set(cls.compared(was)) ^ set(cls.compared(now)))
        return cls(axis, None if axis in cls.compared(now) else (now.shape or ())[axis])

    def summary(self, name: str) -> str:
        state = "dynamic" if self.size is None else f"fixed at {self.size}"
        return f"dimension {self.axis} of {name} is now {state}"
