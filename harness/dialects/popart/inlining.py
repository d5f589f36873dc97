"""From PopART's graphs as written to one list of ops, with every call replaced by its body."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache
from types import MappingProxyType
from typing import Any, Hashable, Iterator, List, NamedTuple, Sequence, Tuple

from msgspec.structs import force_setattr

from harness.dialects.popart.boundaries import Boundary, find_boundary, forms_in, local_name
from harness.dialects.popart.call_graph import CALLERS, CallGraph
from harness.dialects.popart.schema import Graphs, RawInput, RawOp, RawOutput
from harness.dialects.popart.scopes import Translation, written_scope
from harness.dialects.popart.values import Annotations, annotate, indices_of, shape_of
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

_Numbers = Tuple[int, ...]
#: What is the same in every run of an op: its attributes' text, shapes, operand numbers and scope.
_Step = Tuple[RawOp, bytes, List[_Numbers], _Numbers, _Numbers, str]


def inline(graphs: Graphs) -> OpGraph:
    inliner = _Inliner(graphs)
    root = inliner.call_graph.root
    inliner.expand(_Frame(root))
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
    tensors: dict[str, Tensor] = field(default_factory=dict)
    calls: tuple[str, ...] = ()
    #: What each of those calls says of itself.
    hidden: tuple[RawAttributes, ...] = ()
    site: _Inherited | None = None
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
        self.annotations: dict[bytes, tuple[Annotations, RawAttributes]] = {}
        # Calls that say the same of their bodies share the results, and so do their ops.
        self.inherited: dict[Hashable, dict[bytes, tuple[Annotations, Hidden]]] = {}
        self.steps: dict[str, list[_Step]] = {}
        self.boundaries: dict[str, Boundary] = {}
        self.forms = lru_cache(maxsize=None)(lambda graph: forms_in(graphs[graph]))

    def expand(self, frame: _Frame) -> None:
        """Add the frame's ops to `ops`, with each body that it runs in its place."""
        in_stage = _STAGE_GRAPH.match(frame.graph)
        repeated_work = self._repeated_work(frame.graph)
        inherited = self.inherited.setdefault((frame.site, frame.hidden), {})
        tensors = frame.tensors
        for written, key, shapes, input_indices, output_indices, scope in self._steps(frame):
            if key not in inherited:
                own, overridden = self._annotations(written, key)
                inherited[key] = _inherit(own, frame.site), (overridden, frame.hidden)
            notes, hidden = inherited[key]
            if repeated_work is not None and written.type != "Loop":
                ramp = _work(written) in repeated_work
                notes = notes._replace(cadence=Cadence.RAMP if ramp else Cadence.UPDATE)
            inputs: list[Tensor] = []
            for operand, shape in zip(written.inputs, shapes):
                tensor = tensors.get(operand.name) or frame.tensor(operand.name)
                if tensor.shape is None:
                    force_setattr(tensor, "shape", shape)
                    force_setattr(tensor, "dtype", operand.type)
                elif tensor.shape != shape or tensor.dtype != operand.type:
                    # Only an edited file disagrees with itself. Keep that visible to a diff.
                    form = {f"input {len(inputs)} read as": operand.type + operand.shape}
                    notes, hidden = _with(notes, form), (hidden[0].union(form.items()), hidden[1])
                inputs.append(tensor)
            first = len(self.ops)
            if written.type == "Call":
                self.expand(self._call(frame, written, notes, hidden[0]))
            else:
                op = Op(
                    written.type,
                    written.name,
                    tuple(inputs),
                    tuple([frame.tensor(o.name) for o in written.outputs]),
                    input_indices,
                    output_indices,
                    *notes,
                    frame.translation(scope) if scope and frame.translation else scope,
                    frame.calls,
                    frame.region,
                    hidden,
                )
                self.ops.append(op)
                if written.type in CALLERS:
                    self._regions(frame, written, op, notes)
            if in_stage:
                copies = [o.name for o in written.outputs if _RECOMPUTED_TENSOR.search(o.name)]
                _mark_recomputed(self.ops[first:], set(map(frame.tensor, copies)))

    def _steps(self, frame: _Frame) -> list[_Step]:
        if frame.graph not in self.steps:
            prefix_length = len(frame.graph) + 1 if frame.suffix else 0
            # An op's scope attribute only names its graph. Without it, graphs share annotations.
            scope = f'"scope":"{frame.graph}"'.encode()
            self.steps[frame.graph] = [
                (
                    op,
                    bytes(op.attributes_json).replace(scope, b'"scope":""'),
                    [shape_of(i.shape) for i in op.inputs],
                    indices_of(tuple([i.index for i in op.inputs])),
                    indices_of(tuple([o.index for o in op.outputs])),
                    written_scope(op, prefix_length),
                )
                for op in self.graphs[frame.graph]
            ]
        return self.steps[frame.graph]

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
        self, frame: _Frame, written: RawOp, notes: Annotations, hidden: RawAttributes
    ) -> _Frame:
        callee = notes.attributes["callee"]
        site = _site(notes, notes.attributes.get("recomputetype"))
        if stage := _STAGE_GRAPH.match(callee):
            # This call's own recompute type is only that of the stage's first op.
            site = site._replace(stage=int(stage[1]), recomputed=False, recomputetype="Checkpoint")
        body = self._enter(frame, written, callee, site)
        boundary = self.boundaries[callee]
        body.calls += (callee,)
        body.hidden += (hidden.union(_unjoined(written, boundary)),)
        for output in written.outputs:
            name = boundary.outputs.get(int(output.index))
            if name in body.tensors:
                frame.tensors[output.name] = body.tensors[name]
            elif name is not None:
                body.tensors[name] = frame.tensor(output.name)
            if name is None or name in boundary.guessed:
                force_setattr(frame.tensor(output.name), "guessed", True)
        body.translation = Translation(
            _joined_names(boundary.outputs, callee, written.outputs, frame.graph),
            _joined_names(boundary.inputs, callee, written.inputs, frame.graph),
            frame.translation,
        )
        return body

    def _regions(self, frame: _Frame, written: RawOp, op: Op, notes: Annotations) -> None:
        if written.type == "If":
            branches = self.call_graph.branches(written)
            regions = [Region(RegionKind.BRANCH, b.graph, op, guessed=b.guessed) for b in branches]
        else:
            trips = op.attributes.get("tripCountValue")
            trips = trips if isinstance(trips, int) else None
            callee = op.attributes["callee"]
            is_step_loop = callee in (ACCUMULATION_LOOP, STEP_LOOP)
            regions = [Region(RegionKind.LOOP, callee, op, trips, is_step_loop=is_step_loop)]
        for region in regions:
            body = self._enter(frame, written, region.graph, _site(notes, None))
            body.region = region
            self.expand(body)

    def _enter(self, frame: _Frame, written: RawOp, callee: str, site: _Inherited) -> _Frame:
        if callee not in self.boundaries:
            sites = self.call_graph.sites[callee]
            self.boundaries[callee] = find_boundary(callee, self.graphs[callee], sites, self.forms)
        boundary = self.boundaries[callee]
        self.frames += 1
        body = _Frame(
            callee,
            {},
            frame.calls,
            frame.hidden,
            site,
            frame.region,
            frame.translation,
            f"#{self.frames}",
        )
        for operand in written.inputs:
            name = boundary.inputs.get(int(operand.index))
            if name is not None:
                body.tensors[name] = frame.tensor(operand.name)
                if name in boundary.guessed:
                    force_setattr(body.tensors[name], "guessed", True)
        return body


def _joined_names(
    joins: dict[int, str], callee: str, operands: Sequence[RawInput | RawOutput], caller: str
) -> Iterator[tuple[str, str]]:
    """Each joined operand's name in the body, and at the call."""
    for operand in operands:
        if (name := joins.get(int(operand.index))) is not None:
            yield local_name(name, callee), local_name(operand.name, caller)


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


def _unjoined(call: RawOp, boundary: Boundary) -> Iterator[tuple[str, str]]:
    """The operands that are no tensor of the body, and so leave no edge."""
    inputs = [i.type + i.shape for i in call.inputs if int(i.index) not in boundary.inputs]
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
