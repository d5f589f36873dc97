"""From PopART's graphs as written to one Program, with every call replaced by its body."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import MappingProxyType
from typing import Any, Iterator

from msgspec.structs import force_setattr

from harness.ir.boundaries import Boundary, find_boundary, forms_in, local_name
from harness.ir.call_graph import CALLERS, CallGraph
from harness.ir.linking import link
from harness.ir.model import Op, Program, Region, Tensor
from harness.ir.scopes import Translation, written_scope
from harness.ir.values import Annotations, annotate, indices_of, shape_of
from harness.ir.written import Graphs, WrittenOp

# Explicit pipelining leaves stages and recomputation only in names.
_STAGE_GRAPH = re.compile(r"PipelineStage_(\d+)_")
_RECOMPUTED_TENSOR = re.compile(r"__re__t\d+$")
ACCUMULATION_LOOP, STEP_LOOP = "accumulationGraph", "stepGraph"


def inline(graphs: Graphs, *, scheduled: bool) -> Program:
    inliner = _Inliner(graphs)
    root = inliner.call_graph.root
    # An explicit stack: calls can nest deeper than Python's own.
    stack = [inliner.expand(_Frame(root))]
    while stack:
        body = next(stack[-1], None)
        if body is None:
            stack.pop()
        else:
            stack.append(inliner.expand(body))
    root_first = MappingProxyType({root: graphs[root], **graphs})
    return link("poplar", inliner.ops, graphs=root_first, scheduled=scheduled)


@dataclass
class _Frame:
    """One run of one graph."""

    graph: str
    tensors: dict[str, Tensor] = field(default_factory=dict)
    calls: tuple[str, ...] = ()
    #: What the calling op says of everything in the body.
    site: Annotations | None = None
    region: Region | None = None
    translation: Translation | None = None
    #: Tells apart the tensors of different calls to one graph.
    suffix: str = ""

    def tensor(self, name: str) -> Tensor:
        tensor = self.tensors.get(name)
        if tensor is None:
            shown = local_name(name, self.graph) + self.suffix if self.suffix else name
            tensor = self.tensors[name] = Tensor(shown)
        return tensor


class _Inliner:
    def __init__(self, graphs: Graphs) -> None:
        self.graphs = graphs
        self.call_graph = CallGraph(graphs)
        self.ops: list[Op] = []
        self.frames = 0
        self.annotations: dict[bytes, Annotations] = {}
        self.boundaries: dict[str, Boundary] = {}
        self.forms = lru_cache(maxsize=None)(lambda graph: forms_in(graphs[graph]))

    def expand(self, frame: _Frame) -> Iterator[_Frame]:
        """Emit the frame's ops, pausing to have each body that it runs expanded in place."""
        prefix_length = len(frame.graph) + 1 if frame.suffix else 0
        in_stage = _STAGE_GRAPH.match(frame.graph)
        repeated_work = self._repeated_work(frame.graph)
        inherited: dict[bytes, Annotations] = {}
        for written in self.graphs[frame.graph]:
            key = bytes(written.attributes_json)
            notes = inherited.get(key)
            if notes is None:
                notes = inherited[key] = _inherit(self._annotations(written, key), frame)
            if repeated_work is not None and written.type != "Loop":
                ramp = _work(written) in repeated_work
                notes = notes._replace(cadence="ramp" if ramp else "update")
            inputs = []
            for index, operand in enumerate(written.inputs):
                tensor, shape = frame.tensor(operand.name), shape_of(operand.shape)
                if tensor.shape is None:
                    force_setattr(tensor, "shape", shape)
                    force_setattr(tensor, "dtype", operand.type)
                elif tensor.shape != shape or tensor.dtype != operand.type:
                    # Only an edited file disagrees with itself. Keep that visible to a diff.
                    notes = _with(notes, {f"input {index} read as": operand.type + operand.shape})
                inputs.append(tensor)
            input_indices = indices_of(tuple([i.index for i in written.inputs]))
            output_indices = indices_of(tuple([o.index for o in written.outputs]))
            first = len(self.ops)
            if written.type == "Call":
                yield self._call(frame, written, notes)
            else:
                scope = written_scope(written, prefix_length)
                op = Op(
                    written.type,
                    written.name,
                    tuple(inputs),
                    tuple([frame.tensor(o.name) for o in written.outputs]),
                    input_indices,
                    output_indices,
                    *notes,
                    frame.translation(scope) if frame.translation else scope,
                    frame.calls,
                    frame.region,
                )
                self.ops.append(op)
                if written.type in CALLERS:
                    yield from self._regions(frame, written, op, notes)
            if in_stage:
                copies = [o.name for o in written.outputs if _RECOMPUTED_TENSOR.search(o.name)]
                _mark_recomputed(self.ops[first:], set(map(frame.tensor, copies)))

    def _annotations(self, written: WrittenOp, key: bytes) -> Annotations:
        if key not in self.annotations:
            self.annotations[key] = annotate(written.attributes)
        return self.annotations[key]

    def _repeated_work(self, graph: str) -> set[str] | None:
        """For the graph around an explicit micro batch loop, what it runs to fill and drain."""
        for callee in {ACCUMULATION_LOOP, STEP_LOOP}.intersection(self.call_graph.callees[graph]):
            staged = any(map(_STAGE_GRAPH.match, self.call_graph.callees[callee]))
            if callee == ACCUMULATION_LOOP or (staged and ACCUMULATION_LOOP not in self.graphs):
                return set(map(_work, self.graphs[callee])) if staged else set()
        return None

    def _call(self, frame: _Frame, written: WrittenOp, notes: Annotations) -> _Frame:
        callee = notes.attributes["callee"]
        if stage := _STAGE_GRAPH.match(callee):
            # This call's own recompute type is only that of the stage's first op.
            notes = _with(notes, {"recomputetype": "Checkpoint"})
            notes = notes._replace(stage=int(stage[1]), recomputed=False)
        body = self._enter(frame, written, callee, notes)
        body.calls += (callee,)
        boundary = self.boundaries[callee]
        for output in written.outputs:
            name = boundary.outputs.get(int(output.index))
            if name in body.tensors:
                frame.tensors[output.name] = body.tensors[name]
            elif name is not None:
                body.tensors[name] = frame.tensor(output.name)
            if name is None or name in boundary.guessed:
                force_setattr(frame.tensor(output.name), "guessed", True)
        pairs = [
            [
                (local_name(joins[int(t.index)], callee), local_name(t.name, frame.graph))
                for t in operands
                if int(t.index) in joins
            ]
            for joins, operands in (
                (boundary.outputs, written.outputs),
                (boundary.inputs, written.inputs),
            )
        ]
        if any(old != new for side in pairs for old, new in side):
            body.translation = Translation(pairs[0], pairs[1], frame.translation)
        return body

    def _regions(
        self, frame: _Frame, written: WrittenOp, op: Op, notes: Annotations
    ) -> Iterator[_Frame]:
        if written.type == "If":
            branches = self.call_graph.branches(written)
            regions = [Region("branch", b.graph, op, guessed=b.guessed) for b in branches]
        else:
            trips = op.attributes.get("tripCountValue")
            trips = trips if isinstance(trips, int) else None
            regions = [Region("loop", op.attributes["callee"], op, trips)]
        for region in regions:
            body = self._enter(frame, written, region.graph, notes)
            body.region = region
            yield body

    def _enter(self, frame: _Frame, written: WrittenOp, callee: str, notes: Annotations) -> _Frame:
        if callee not in self.boundaries:
            sites = self.call_graph.sites[callee]
            self.boundaries[callee] = find_boundary(callee, self.graphs[callee], sites, self.forms)
        boundary = self.boundaries[callee]
        self.frames += 1
        body = replace(frame, graph=callee, tensors={}, site=notes, suffix=f"#{self.frames}")
        for operand in written.inputs:
            name = boundary.inputs.get(int(operand.index))
            if name is not None:
                body.tensors[name] = frame.tensor(operand.name)
                if name in boundary.guessed:
                    force_setattr(body.tensors[name], "guessed", True)
        return body


def _mark_recomputed(ops: list[Op], recomputed: set[Tensor]) -> None:
    """One call can hold both recomputation and backward work: mark only what feeds the former."""
    for op in reversed(ops):
        if not recomputed.isdisjoint(op.outputs):
            force_setattr(op, "recomputed", True)
            recomputed.update(op.inputs)


def _work(op: WrittenOp) -> str:
    return op.attributes["callee"] if op.type == "Call" else op.type


def _inherit(own: Annotations, frame: _Frame) -> Annotations:
    """The IPU is the op's own: a call on one IPU can run ops on another."""
    site = frame.site
    if site is None:
        return own
    called = frame.region is None or frame.region.graph != frame.graph
    if called and "recomputetype" in site.attributes:
        own = _with(own, {"recomputetype": site.attributes["recomputetype"]})
    return own._replace(
        stage=site.stage if own.stage is None else own.stage,
        phase=site.phase if own.phase is None else own.phase,
        recomputed=site.recomputed or own.recomputed,
        cadence=site.cadence if own.cadence == "micro_batch" else own.cadence,
    )


def _with(notes: Annotations, attributes: dict[str, Any]) -> Annotations:
    return notes._replace(attributes=MappingProxyType({**notes.attributes, **attributes}))
