"""The tensors that enter and leave each part of an ONNX model, and reading them through anchors.

No op is added: a part is known by the name scope of its nodes, so only the anchors change the
program. Every micro batch is read, with the tensors' and weights' gradients, less loss scaling.

Left out are tensors whose shape ONNX does not infer, such as a loop's; what a pipeline stashes to
recompute from, though a checkpoint is read at its input; gradients under automatic loss scaling.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Mapping, Sequence

from harness.child.onnx_model import Node, OnnxGraph
from harness.child.watching import (
    GRADIENTS_OF,
    MODEL,
    Watched,
    WatchedPart,
    WatchPoint,
    place_name,
)

_GRADIENT = "Gradient___"
#: A gradient that is never computed, and a tensor that a pipeline stashes to recompute from.
_REFUSED = re.compile(r"(?:Anchor tensor `|consumes a stashed Tensor, )(.*?)(?:' not in|\. There)")
#: What PopTorch can give back.
_READABLE = ("float16", "float32", "int32", "bool")
_SIDES = (WatchedPart.INPUTS, WatchedPart.OUTPUTS)

#: By part and slot, the shapes of the tensors that a module took and gave.
Slots = Mapping[WatchedPart, Mapping[str, Sequence[int]]]


@dataclass(frozen=True)
class Batches:
    """How the micro batches of one call from the host make up its steps of the optimiser."""

    iterations: int
    #: Accumulation times replicas.
    per_update: int
    #: What makes a micro batch's gradient its share of the update's. None if it is not known.
    gradient_scale: float | None

    def joined(self, shape: Sequence[int]) -> list[int]:
        """The shape of a tensor's values in all of them, joined along the first dimension."""
        count = self.iterations * self.per_update
        rows, *rest = shape or [1]
        return list(shape) if count == 1 else [count * rows, *rest]


class Anchors:
    """Use `choose`, compile with `tensors` anchored as `All`, take a step, and `read`."""

    def __init__(
        self,
        graph: OnnxGraph,
        places: Sequence[WatchPoint],
        owners: Sequence[str],
        batches: Batches,
        slots: Mapping[str, Slots] | None = None,
        weight_prefix: str = "",
    ) -> None:
        """`owners` has the innermost place of each node. Places get their weights and shapes."""
        self.places = list(places)
        self.tensors: list[str] = []
        self._graph, self._batches, self._slots = graph, batches, slots or {}
        self._prefix = weight_prefix
        self._watched: Sequence[str] = ()
        self._varying = _computed_from(graph.inputs, graph.nodes)
        #: A checkpoint cannot be anchored, but what it copies can.
        self._originals: dict[str, str] = {}
        for node in graph.nodes:
            if node.type in ("Identity", "Detach"):
                self._originals[node.outputs[0]] = self._original(node.inputs[0])
        floats = [x for x in graph.nodes if x.type != "Detach" and self._is_float(x.outputs[0])]
        self._differentiable = _computed_from(filter(self._is_float, graph.weights), floats)
        self._crossing = _crossing(graph.nodes, owners, {x.name: x.parent for x in places})
        self._weights: dict[str, dict[str, None]] = defaultdict(dict)
        for node, owner in zip(graph.nodes, owners):
            self._weights[owner].update((x, None) for x in node.inputs if x in graph.weights)
        for place in places:
            place.weights = [name[len(weight_prefix) :] for name in self._weights[place.name]]
            outputs = self._by_slot(place.name, WatchedPart.OUTPUTS).values()
            place.shapes = [batches.joined(graph.shapes[name]) for name in outputs]

    def choose(self, names: Sequence[str], compile_ir: Callable[[], Any]) -> None:
        """Only PopART can tell what it will anchor, and it refuses one tensor at a time."""
        self._watched = names
        parts = [self._by_slot(name, part) for name in names for part in _SIDES]
        values = [tensor for part in parts for tensor in part.values()]
        sources = [*values, *(weight for name in names for weight in self._weights[name])]
        known = self._differentiable if self._batches.gradient_scale else ()
        wanted = [*map(self._original, values), *(_GRADIENT + x for x in sources if x in known)]
        self.tensors = [x for x in dict.fromkeys(wanted) if x not in self._graph.inputs]
        while self.tensors:
            try:
                compile_ir()
                return
            except Exception as error:
                refused = _REFUSED.search(str(error))
                if not (refused and refused[1] in self.tensors):
                    raise
                self.tensors.remove(refused[1])

    def read(self, anchored: Callable[[str], Any]) -> Watched:
        """`anchored` gives each anchor's array."""
        found: Watched = defaultdict(lambda: defaultdict(dict))
        for name in self._watched:
            for part in _SIDES:
                for slot, tensor in self._by_slot(name, part).items():
                    shape = self._batches.joined(self._graph.shapes[tensor])
                    if self._original(tensor) in self.tensors:
                        found[name][part][slot] = anchored(self._original(tensor)).reshape(shape)
                    if _GRADIENT + tensor in self.tensors:
                        gradient = self._scaled(anchored(_GRADIENT + tensor), tensor)
                        found[name][GRADIENTS_OF[part]][slot] = gradient.reshape(shape)
        found[MODEL][WatchedPart.GRADIENTS] = self._weight_gradients(anchored)
        return found

    def _weight_gradients(self, anchored: Callable[[str], Any]) -> dict[str, Any]:
        """Of the watched places' own weights, in the last update of the step."""
        found = {}
        for weight in self._graph.weights:
            if _GRADIENT + weight in self.tensors:
                each = anchored(_GRADIENT + weight).reshape(-1, *self._graph.shapes[weight])
                last = each[-self._batches.per_update :].sum(0, "float64")
                found[weight[len(self._prefix) :]] = self._scaled(last, weight)
        return found

    def _scaled(self, gradient: Any, tensor: str) -> Any:
        """In the tensor's own type, by which the search judges its rounding."""
        return (gradient * self._batches.gradient_scale).astype(self._graph.dtypes[tensor])

    def _original(self, tensor: str) -> str:
        return self._originals.get(tensor, tensor)

    def _is_float(self, tensor: str) -> bool:
        return self._graph.dtypes.get(tensor, "float").startswith("float")

    def _by_slot(self, place: str, part: WatchedPart) -> dict[str, str]:
        """A tensor takes a module's own slot only where its shape leaves no doubt."""
        shapes, dtypes = self._graph.shapes, self._graph.dtypes
        crossing = self._crossing[place, part]
        # PopART folds what does not depend on the inputs.
        tensors = [x for x in crossing if x in self._varying and dtypes.get(x) in _READABLE]
        if place not in self._slots and len(tensors) == 1:
            return {"0": tensors[0]}
        slots, found = self._slots.get(place, {}).get(part, {}), {}
        for slot, shape in slots.items():
            alike = [x for x in tensors if shapes[x] == list(shape)]
            if len(alike) == 1 == list(slots.values()).count(shape):
                found[slot] = alike[0]
        rest = [x for x in tensors if x not in found.values()]
        return {**found, **{f"tensor {index}": x for index, x in enumerate(rest)}}


def name_scopes(nodes: Sequence[Node]) -> tuple[list[WatchPoint], list[str]]:
    """A place for each entry into a name scope and each op outside any, and each node's place."""
    ended: list[WatchPoint] = []
    entered, owners = [WatchPoint(MODEL, None, MODEL)], []
    calls: Counter[str] = Counter()
    for node in nodes:
        # The builder names an output SCOPE/OP:INDEX, and adds /N to a name that it has used.
        *scopes, op = re.sub(r"(:\d+)/\d+$", r"\1", node.outputs[0]).strip("/").split("/")
        if node.type == "Constant":  # Exporters put these anywhere.
            owners.append(entered[-1].name)
            continue
        paths = [".".join(scopes[:end]) for end in range(1, len(scopes) + 1)]
        while len(entered) > 1 and entered[-1].module not in paths:
            ended.append(entered.pop())
        for path in paths[len(entered) - 1 :] if scopes else [op.partition(":")[0]]:
            name = place_name(path, calls[path])
            kind = "" if scopes else node.type
            entered.append(WatchPoint(name, entered[-1].name, path, calls[path], kind))
            calls[path] += 1
        owners.append(entered[-1].name)
        if not scopes:
            ended.append(entered.pop())
    return [*ended, *reversed(entered)], owners


def _computed_from(sources: Iterable[str], nodes: Sequence[Node]) -> set[str]:
    reached = set(sources)
    for node in nodes:
        if node.type != "Shape" and not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
    return reached


def _crossing(
    nodes: Sequence[Node], owners: Sequence[str], parents: Mapping[str, str | None]
) -> dict[tuple[str, WatchedPart], dict[str, None]]:
    """By place and part, the tensors that are made on one side of it and read on the other."""

    def enclosing(name: str | None) -> set[str]:
        return {name, *enclosing(parents[name])} if name else set()

    found: dict[tuple[str, WatchedPart], dict[str, None]] = defaultdict(dict)
    made_in = {x: enclosing(owner) for node, owner in zip(nodes, owners) for x in node.outputs}
    reads = [(x, enclosing(owner)) for node, owner in zip(nodes, owners) for x in node.inputs]
    read = {tensor for tensor, _ in reads}
    reads += [(x.outputs[0], set()) for x in nodes if read.isdisjoint(x.outputs)]  # The results.
    for tensor, read_in in reads:
        for place in read_in - made_in.get(tensor, set()):
            found[place, WatchedPart.INPUTS][tensor] = None
        for place in made_in.get(tensor, set()) - read_in:
            found[place, WatchedPart.OUTPUTS][tensor] = None
    return found
