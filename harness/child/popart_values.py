"""Joins an ONNX model to the IR that PopART made of it, for what the IR leaves out.

A tensor keeps its ONNX name, behind the name of any graph that it is moved into. An op in a called
graph has the names of one call site, but it is what runs at every site, so its attributes hold for
all. Constants are passed into such a graph, and take their values from the caller.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any, Collection, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from harness.child.onnx_model import Node, read_some_weights
from harness.child.popart_constants import Constants
from harness.child.values import rounded, value_of

# PopART escapes nothing, so its text is not always JSON. Its layout is fixed.
_GRAPH_OR_OP = re.compile(
    r'"([^"]*)" :\[|\{"type":"(\w+)","name":"(.*?)","inputs":\[(.*?)\],"outputs":\[(.*?)\],'
    r'"attributes":\{(.*?)"\}\}',
    re.DOTALL,
)
_INPUT = re.compile(r'\{"name":"(.*?)","shape":"\[([\d ]*)\]"', re.DOTALL)
_OUTPUT = re.compile(r'\{"name":"(.*?)","index"', re.DOTALL)
_TEMPORARY = re.compile(r"(__t\d+|__re\d*)+$")
_VARIANT = re.compile(r"((Lhs|Rhs)?Inplace)?$")
#: The attributes, other than floats, that the JSON lacks, each with its value if ONNX has none.
_OMITTED: dict[str, dict[str, Any]] = {
    "AveragePool": {"ceil_mode": 0, "count_include_pad": 0},
    "BinaryConstScalar": {"op": None, "scalar_in_index": None},
    "CumSum": {"exclusive": 0, "reverse": 0},
    "Histogram": {"absoluteOfInput": None},
    "IdentityLoss": {"reduction": None},
    "L1": {"reduction": None},
    "MaxPool": {"ceil_mode": 0},
    "Resize": {
        "coordinate_transformation_mode": "half_pixel",
        "mode": "nearest",
        "nearest_mode": "round_prefer_floor",
    },
    "Reverse": {"dimensions": None},
    "SequenceSlice": {"zeroUnused": 0},
    "Sort": {"axis": None, "descending": 0, "stable": 0},
    "Split": {"axis": 0},
    "TopK": {"largest": 1, "sorted": 1},
    "Transpose": {"perm": None},
}
_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "ai.graphcore", "poptorch.custom_ops")
#: Inputs, by position, that PopART turns into float attributes.
_FROM_INPUTS = {"Clip": {1: "min", 2: "max"}, "Pad": {2: "value"}}
_MOST_IN_A_MASK = 4


class _IrOp(NamedTuple):
    type: str
    name: str
    inputs: str
    outputs: list[str]
    attributes: str

    def has(self, attribute: str) -> bool:
        return f'"{attribute}":' in self.attributes


def join(ir: str, nodes: Sequence[Node], untrained: Mapping[str, Any]) -> dict[str, Any]:
    """The `values`, `formulas` and `attributes` of a capture."""
    graphs, constants = _graphs(ir), Constants(nodes, untrained)
    by_name = defaultdict(list)
    for node in nodes:
        by_name[node.type, node.name].append(node)
    found: dict[str, Any] = {"values": {}, "formulas": {}, "attributes": {}}
    for graph, ops in graphs.items():
        for op in filter(lambda op: op.outputs, ops):
            output = _unprefixed(op.outputs[0], graph, graphs)
            if attributes := _attributes(op, output, constants, by_name):
                found["attributes"][op.outputs[0]] = attributes
        for name, shape in () if graph.startswith("call_subgraph(") else _sources(ops):
            own = _TEMPORARY.sub("", _unprefixed(name, graph, graphs))
            array = _arranged(constants.array(own), shape)
            if array is not None:
                found["values"][name] = value_of(array)
            elif graph == next(iter(graphs)) and own in constants.producers:
                formula = constants.formula(own)
                found["formulas"].update({} if formula == "weight" else {name: formula})
    return found


def untrained_initializers(model: bytes, ir: str) -> dict[str, Any]:
    """Of a PopART model, which does not tell buffers from weights: integers, scalars and masks."""

    def may_be(name: str, head: bytes) -> bool:
        # A cheap test, as decoding every weight would take longer than compiling.
        return len(head) < 4096 or len(set(head)) <= 8 * _MOST_IN_A_MASK or head.count(0) > 2048

    def is_fixed(array: Any) -> bool:
        if array.dtype.kind != "f" or array.ndim == 0:
            return True
        return 1 < len(np.unique(array)) <= min(_MOST_IN_A_MASK, array.size // 2)

    arrays = read_some_weights(model, may_be)
    return {n: a for n, a in arrays.items() if is_fixed(a) and f'___{n}"' not in ir}


def _graphs(ir: str) -> dict[str, list[_IrOp]]:
    graphs: dict[str, list[_IrOp]] = {}
    ops: list[_IrOp] = []
    for graph, type_, name, inputs, outputs, attributes in _GRAPH_OR_OP.findall(ir):
        if type_:
            ops.append(_IrOp(type_, name, inputs, _OUTPUT.findall(outputs), attributes))
        else:
            ops = graphs[graph] = []
    return graphs


def _unprefixed(name: str, graph: str, graphs: Collection[str]) -> str:
    while graph != next(iter(graphs)) and name.partition("/")[0] in graphs:
        name = name.partition("/")[2]
    return name


def _sources(ops: Sequence[_IrOp]) -> Iterator[tuple[str, list[int]]]:
    """The tensors that these ops read and do not produce, with their shapes."""
    seen = {name for op in ops for name in op.outputs}
    for name, shape in (found for op in ops for found in _INPUT.findall(op.inputs)):
        if name not in seen:
            seen.add(name)
            yield name, list(map(int, shape.split()))


def _arranged(array: Any, shape: Sequence[int]) -> Any:
    """For a matmul, PopART folds reshapes and a transpose of its own into a constant."""
    if array is None:
        return None
    array, sizes = np.squeeze(array), tuple(size for size in shape if size != 1)
    if array.shape != sizes and array.ndim > 1 and array.swapaxes(-1, -2).shape == sizes:
        return array.swapaxes(-1, -2)
    return array if array.size == np.prod(shape) else None


def _attributes(
    op: _IrOp, output: str, constants: Constants, by_name: Mapping[tuple[str, str], list[Node]]
) -> dict[str, Any]:
    """Those of the node that the op came from, or that it is the gradient of."""
    type_, name = _VARIANT.sub("", op.type, 1), op.name.replace(":InPlace", "")
    node = constants.producers.get(output)
    if node is None and name:  # A copy has a suffix. So has an op that only reads the tensor.
        node = constants.producers.get(_TEMPORARY.sub("", output))
        node = node if node and node.name == name else None
    if node and node.type == type_:
        return _exact(node, op, constants)
    forward = by_name.get((type_[: -len("Grad")], name), ()) if type_.endswith("Grad") else ()
    each = [_exact(node, op, constants) for node in forward[:64]]
    agreed = each and all(attributes == each[0] for attributes in each) and len(forward) <= 64
    return each[0] if agreed and type_ != "TransposeGrad" else {}


def _exact(node: Node, op: _IrOp, constants: Constants) -> dict[str, Any]:
    given = {**_OMITTED.get(node.type, {}), **node.attributes}
    if node.type == "Transpose" and not given["perm"]:
        given["perm"] = list(range(len(_INPUT.findall(op.inputs)[0][1].split())))[::-1]
    for index, key in _FROM_INPUTS.get(node.type, {}).items():
        array = constants.array(node.inputs[index]) if index < len(node.inputs) else None
        if array is not None and array.size == 1:
            given[key] = float(array.item())
    # A custom op writes only the attributes that its author chose to.
    omitted = _OMITTED.get(node.type, {}) if node.domain in _STANDARD_DOMAINS else given
    exact = {}
    for key, value in given.items():
        if isinstance(value, float):
            exact[key] = rounded(value)
        elif value is not None and key in omitted and (key == "perm" or not op.has(key)):
            elements = np.ravel(value).tolist()
            exact[key] = value if isinstance(value, (int, str)) else list(map(rounded, elements))
    return exact
