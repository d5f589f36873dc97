"""Which tensors are anchored, and what is made of their arrays. `test_live_anchors` compiles."""

import numpy as np
import pytest

from harness.child.onnx_model import read_graph
from harness.child.popart_anchors import Anchors, Batches, name_scopes

onnx = pytest.importorskip("onnx")

NODES = [
    ("Transpose", ["w"], "a/dense/Transpose:0", [3, 3]),
    ("MatMul", ["x", "a/dense/Transpose:0"], "a/dense/MatMul:0", [2, 3]),
    ("Identity", ["a/dense/MatMul:0"], "a/Identity:0", [2, 3]),
    ("Relu", ["a/Identity:0"], "Relu:0", [2, 3]),
    ("Add", ["Relu:0", "a/Identity:0"], "a/Add:0/1", [2, 3]),
    ("ReduceSum", ["a/Add:0/1"], "loss/ReduceSum:0", []),
]


@pytest.fixture
def graph():
    make = onnx.helper

    def typed(name, shape):
        return make.make_tensor_value_info(name, onnx.TensorProto.FLOAT16, shape)

    made = make.make_graph(
        [make.make_node(kind, inputs, [output]) for kind, inputs, output, _ in NODES],
        "main",
        [typed("x", [2, 3]), typed("w", [3, 3]), typed("unsized", ["batch"])],
        [],
        [onnx.numpy_helper.from_array(np.ones((3, 3), "float16"), "w")],
        value_info=[typed(output, shape) for _, _, output, shape in NODES],
    )
    return read_graph(make.make_model(made).SerializeToString())


def anchors_of(graph, scale=0.25, slots=None):
    return Anchors(graph, *name_scopes(graph.nodes), Batches(3, 2, scale), slots)


def test_places_are_the_entries_into_scopes_in_the_order_in_which_they_end(graph):
    assert graph.inputs == ["x", "unsized"] and "unsized" not in graph.shapes
    assert [(x.name, x.parent, x.weights, x.shapes) for x in anchors_of(graph).places] == [
        ("a.dense", "a", ["w"], [[12, 3]]),
        ("a", "", [], [[12, 3]]),
        ("Relu", "", [], [[12, 3]]),
        ("a#1", "", [], [[12, 3]]),
        ("loss", "", [], [[6]]),
        ("", None, [], []),
    ]


@pytest.mark.parametrize("scale, gradients", [(1, ["Gradient___a/Identity:0"]), (None, [])])
def test_what_a_checkpoint_copies_is_anchored_in_its_place(graph, scale, gradients):
    anchors = anchors_of(graph, scale)
    anchors.choose(["a"], lambda: None)
    assert anchors.tensors == ["a/dense/MatMul:0", *gradients]


def test_micro_batches_are_joined_and_gradients_are_their_share_of_the_last_update(graph):
    anchors = anchors_of(graph)
    anchors.choose(["a.dense"], lambda: None)

    def numbered(tensor):
        shape = graph.shapes[tensor.replace("Gradient___", "")]
        return np.arange(6, dtype="float16").reshape(3, 2, 1, 1) * np.ones(shape, "float16")

    read = anchors.read(numbered)["a.dense"]
    assert read["outputs"]["0"][:, 0].tolist() == np.repeat(range(6), 2).tolist()
    assert np.array_equal(read["output_gradients"]["0"], read["outputs"]["0"] / 4)
    (gradient,) = anchors.read(numbered)[""]["gradients"].values()
    assert gradient.dtype == "float16" and np.array_equal(gradient, np.full((3, 3), (4 + 5) / 4))


def test_tensors_of_one_shape_take_none_of_a_modules_slots(graph):
    slots = {"a#1": {"inputs": {"0": [2, 3], "1": [2, 3]}, "outputs": {"hidden": [2, 3]}}}
    anchors = anchors_of(graph, None, slots)
    anchors.choose(["a#1"], lambda: None)
    read = anchors.read(lambda _: np.zeros((12, 3)))["a#1"]
    assert (list(read["inputs"]), list(read["outputs"])) == (["tensor 0", "tensor 1"], ["hidden"])


def test_any_other_failure_of_the_compile_is_raised(graph):
    with pytest.raises(ZeroDivisionError):
        anchors_of(graph).choose(["a"], lambda: 1 / 0)
