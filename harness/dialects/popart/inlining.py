"""From PopART's graphs as written to one list of ops, with every call replaced by its body."""

from __future__ import annotations

import re
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Hashable, Iterable, Iterator, NamedTuple, Tuple

from msgspec.structs import force_setattr

from harness.dialects.popart.body import local_names
from harness.dialects.popart.boundaries import Boundary, find_boundary
from harness.dialects.popart.call_graph import CALLERS, CallGraph
from harness.dialects.popart.schema import Graphs, RawInput, RawOp, RawOutput
from harness.dialects.popart.scopes import Translation, written_scope
from harness.dialects.popart.values import Annotations, annotate, indices_of, shape_of
from harness.ir.dtypes import checked_dtype
from harness.ir.model import (
    Cadence,
    Hidden,
    Op,
    OpGraph,
    Part,
    RawAttributes,
    Region,
    RegionKind,
    Tensor,
)

# Explicit pipelining leaves stages and recomputation only in names.
_STAGE_GRAPH = re.compile(r"PipelineStage_(\d+)_")
_RECOMPUTED_TENSOR = re.compile(r"__re__t\d+$")
# A call, or the graph that an op is in, can have the last word on these.
_OVERRIDDEN = frozenset(
    {"recompute", "recomputetype", "__pipeline_stage", "__execution_phase", "__execution_context"}
)
# Names, and what follows from the body.
_NOT_OF_THE_CALL = frozenset({"callee", "scope", "aliases", "modifies"})
ACCUMULATION_LOOP, STEP_LOOP = "accumulationGraph", "stepGraph"

#: What is the same in every run of an op: its attributes' text, operand numbers and scope.
_Step = Tuple[RawOp, bytes, Tuple[int, ...], Tuple[int, ...], str]


def inline(graphs: Graphs) -> OpGraph:
    inliner = _Inliner(graphs)
    root = inliner.call_graph.root
    inliner.expand(_Frame(root, inliner.fresh_tensors(root, {}, "")))
    root_first = MappingProxyType({root: graphs[root], **graphs})
    return OpGraph(tuple(inliner.ops), root_first, missing={Part.SETTINGS: "", Part.VALUES: ""})


class _Inherited(NamedTuple):
    """What a calling op says of everything in the body. A loop says nothing of `recomputetype`."""

    stage: int | None
    phase: int | None
    recomputed: bool
    cadence: Cadence
    recomputetype: Any


@dataclass
class _Frame:
    """One run of one graph."""

    graph: str
    #: By their names as written.
    tensors: dict[str, Tensor]
    calls: tuple[str, ...] = ()
    #: What each of those calls says of itself.
    hidden: tuple[RawAttributes, ...] = ()
    site: _Inherited | None = None
    region: Region | None = None
    translation: Translation | None = None


class _Inliner:
    def __init__(self, graphs: Graphs) -> None:
        self.graphs = graphs
        self.call_graph = CallGraph(graphs)
        self.ops: list[Op] = []
        self.frames = 0
        self.annotations: dict[bytes, tuple[Annotations, RawAttributes]] = {}
        # Calls that say the same of their bodies share the results, and so do their ops.
        self.inherited: dict[Hashable, dict[bytes, tuple[Annotations, Hidden]]] = {}
        self.steps: dict[str, list[_Step]] = {}
        self.names: dict[str, dict[str, str]] = {}
        self.boundaries: dict[str, Boundary] = {}

    def expand(self, frame: _Frame) -> None:
        """Add the frame's ops to `ops`, with each body that it runs in its place."""
        in_stage = _STAGE_GRAPH.match(frame.graph)
        repeated_work = self._repeated_work(frame.graph)
        inherited = self.inherited.setdefault((frame.site, frame.hidden), {})
        tensors, ops = frame.tensors, self.ops
        for step in self._steps(frame.graph):
            written, key, input_indices, output_indices, scope = step
            if key not in inherited:
                own, overridden = self._annotations(written, key)
                inherited[key] = _inherit(own, frame.site), (overridden, frame.hidden)
            notes, hidden = inherited[key]
            if repeated_work is not None and written.type != "Loop":
                ramp = _work(written) in repeated_work
                notes = notes._replace(cadence=Cadence.RAMP if ramp else Cadence.UPDATE)
            inputs: list[Tensor] = []
            for operand in written.inputs:
                tensor, shape = tensors[operand.name], shape_of(operand.shape)
                if tensor.shape is None:
                    force_setattr(tensor, "shape", shape)
                    force_setattr(tensor, "dtype", checked_dtype(operand.type))
                elif tensor.shape != shape or tensor.dtype != operand.type:
                    # Only an edited file disagrees with itself. Keep that visible to a diff.
                    form = {f"input {len(inputs)} read as": operand.type + operand.shape}
                    notes, hidden = _with(notes, form), (hidden[0].union(form.items()), hidden[1])
                inputs.append(tensor)
            first = len(ops)
            if written.type == "Call":
                self.expand(self._call(frame, step, notes, hidden[0]))
            else:
                attributes, ipu, stage, phase, recomputed, cadence = notes
                op = Op(
                    written.type,
                    written.name,
                    tuple(inputs),
                    tuple([tensors[o.name] for o in written.outputs]),
                    input_indices,
                    output_indices,
                    attributes,
                    ipu,
                    stage,
                    phase,
                    recomputed,
                    cadence,
                    scope if frame.translation is None else frame.translation[scope],
                    frame.calls,
                    frame.region,
                    hidden,
                )
                ops.append(op)
                if written.type in CALLERS:
                    self._regions(frame, step, op, notes)
            if in_stage:
                copies = [o.name for o in written.outputs if _RECOMPUTED_TENSOR.search(o.name)]
                _mark_recomputed(ops[first:], {tensors[name] for name in copies})

    def fresh_tensors(self, graph: str, joined: dict[str, Tensor], mark: str) -> dict[str, Tensor]:
        """For one run of the graph. `mark` tells its own tensors from those of other runs."""
        if graph not in self.names:
            body = self.call_graph.bodies[graph]
            names = [*body.read, *body.produced]
            self.names[graph] = dict(zip(names, local_names(names, graph) if mark else names))
        return {
            name: joined.get(name) or Tensor(local + mark)
            for name, local in self.names[graph].items()
        }

    def _steps(self, graph: str) -> list[_Step]:
        if graph not in self.steps:
            prefix_length = 0 if graph == self.call_graph.root else len(graph) + 1
            # An op's scope attribute only names its graph. Without it, graphs share annotations.
            scope = f'"scope":"{graph}"'.encode()
            self.steps[graph] = [
                (
                    op,
                    bytes(op.attributes_json).replace(scope, b'"scope":""'),
                    indices_of(*[operand.index for operand in op.inputs]),
                    indices_of(*[output.index for output in op.outputs]),
                    written_scope(op, prefix_length),
                )
                for op in self.graphs[graph]
            ]
        return self.steps[graph]

    def _annotations(self, written: RawOp, key: bytes) -> tuple[Annotations, RawAttributes]:
        if key not in self.annotations:
            attributes = written.attributes
            # An op with a callee may be a call, which leaves no op of its own.
            kept = attributes.keys() - _NOT_OF_THE_CALL if "callee" in attributes else _OVERRIDDEN
            hidden = frozenset([(k, str(v)) for k, v in attributes.items() if k in kept])
            self.annotations[key] = annotate({**attributes, **written.shadowed()}), hidden
        return self.annotations[key]

    def _repeated_work(self, graph: str) -> set[str] | None:
        """For the graph around an explicit micro batch loop, what it runs to fill and drain."""
        for callee in {ACCUMULATION_LOOP, STEP_LOOP}.intersection(self.call_graph.callees[graph]):
            staged = any(map(_STAGE_GRAPH.match, self.call_graph.callees[callee]))
            if callee == ACCUMULATION_LOOP or (staged and ACCUMULATION_LOOP not in self.graphs):
                return set(map(_work, self.graphs[callee])) if staged else set()
        return None

    def _call(
        self, frame: _Frame, step: _Step, notes: Annotations, hidden: RawAttributes
    ) -> _Frame:
        written, _, input_indices, output_indices, _ = step
        callee = notes.attributes["callee"]
        site = _site(notes, notes.attributes.get("recomputetype"))
        if stage := _STAGE_GRAPH.match(callee):
            # This call's own recompute type is only that of the stage's first op.
            site = site._replace(stage=int(stage[1]), recomputed=False, recomputetype="Checkpoint")
        boundary, joined = self._operands(frame, step, callee)
        for index, output in zip(output_indices, written.outputs):
            name = boundary.outputs.get(index)
            if name is not None:
                frame.tensors[output.name] = joined.setdefault(name, frame.tensors[output.name])
            if name is None or name in boundary.guessed:
                force_setattr(frame.tensors[output.name], "guessed", True)
        body = self._enter(frame, callee, joined, site)
        body.calls += (callee,)
        body.hidden += (hidden.union(_unjoined(step, boundary)),)
        names = self.names[callee], self.names[frame.graph]
        body.translation = Translation(
            _joined_names(boundary.outputs, zip(output_indices, written.outputs), *names),
            _joined_names(boundary.inputs, zip(input_indices, written.inputs), *names),
            frame.translation,
        )
        return body

    def _regions(self, frame: _Frame, step: _Step, op: Op, notes: Annotations) -> None:
        if op.type == "If":
            branches = self.call_graph.branches(step[0])
            regions = [Region(RegionKind.BRANCH, b.graph, op, guessed=b.guessed) for b in branches]
        else:
            trips = op.attributes.get("tripCountValue")
            trips = trips if isinstance(trips, int) else None
            callee = op.attributes["callee"]
            is_step_loop = callee in (ACCUMULATION_LOOP, STEP_LOOP)
            regions = [Region(RegionKind.LOOP, callee, op, trips, is_step_loop=is_step_loop)]
        for region in regions:
            _, joined = self._operands(frame, step, region.graph)
            body = self._enter(frame, region.graph, joined, _site(notes, None))
            body.region = region
            self.expand(body)

    def _operands(
        self, frame: _Frame, step: _Step, callee: str
    ) -> tuple[Boundary, dict[str, Tensor]]:
        """The body's boundary, and the op's operands by their names in the body."""
        if callee not in self.boundaries:
            body, sites = self.call_graph.bodies[callee], self.call_graph.sites[callee]
            self.boundaries[callee] = find_boundary(body, sites)
        boundary = self.boundaries[callee]
        written, _, indices, _, _ = step
        joined = {
            boundary.inputs[index]: frame.tensors[operand.name]
            for index, operand in zip(indices, written.inputs)
            if index in boundary.inputs
        }
        for name in boundary.guessed.intersection(joined):
            force_setattr(joined[name], "guessed", True)
        return boundary, joined

    def _enter(
        self, frame: _Frame, callee: str, joined: dict[str, Tensor], site: _Inherited
    ) -> _Frame:
        self.frames += 1
        tensors = self.fresh_tensors(callee, joined, f"#{self.frames}")
        return _Frame(
            callee, tensors, frame.calls, frame.hidden, site, frame.region, frame.translation
        )


def _joined_names(
    joins: dict[int, str],
    operands: Iterable[tuple[int, RawInput | RawOutput]],
    in_body: dict[str, str],
    at_call: dict[str, str],
) -> Iterator[tuple[str, str]]:
    """Each joined operand's local name in the body, and at the call."""
    return ((in_body[joins[n]], at_call[operand.name]) for n, operand in operands if n in joins)


def _mark_recomputed(ops: list[Op], recomputed: set[Tensor]) -> None:
    """One call can hold both recomputation and backward work: mark only what feeds the former."""
    for op in reversed(ops):
        if not recomputed.isdisjoint(op.outputs):
            force_setattr(op, "recomputed", True)
            recomputed.update(op.inputs)


def _work(op: RawOp) -> str:
    return op.attributes["callee"] if op.type == "Call" else op.type


def _site(notes: Annotations, recomputetype: Any) -> _Inherited:
    return _Inherited(notes.stage, notes.phase, notes.recomputed, notes.cadence, recomputetype)


def _unjoined(step: _Step, boundary: Boundary) -> Iterator[tuple[str, str]]:
    """The operands that are no tensor of the body, and so leave no edge."""
    call, _, indices, _, _ = step
    inputs = [i.type + i.shape for n, i in zip(indices, call.inputs) if n not in boundary.inputs]
    if inputs:
        yield "unused inputs", " ".join(sorted(inputs))
    yield "outputs", str(len(call.outputs))


def _inherit(own: Annotations, site: _Inherited | None) -> Annotations:
    """The IPU is the op's own: a call on one IPU can run ops on another."""
    if site is None:
        return own
    if site.recomputetype is not None:
        own = _with(own, {"recomputetype": site.recomputetype})
    return own._replace(
        stage=site.stage if own.stage is None else own.stage,
        phase=site.phase if own.phase is None else own.phase,
        recomputed=site.recomputed or own.recomputed,
        cadence=site.cadence if own.cadence == Cadence.MICRO_BATCH else own.cadence,
    )


def _with(notes: Annotations, attributes: dict[str, Any]) -> Annotations:
    return notes._replace(attributes=MappingProxyType({**notes.attributes, **attributes}))
