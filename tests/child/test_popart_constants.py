import numpy as np
import pytest

from harness.child.onnx_model import Node
from harness.child.popart_constants import Constants

MATRIX = np.arange(6, dtype=np.int32).reshape(2, 3) - 3


def made(type_, *inputs, **attributes):
    """Of a node whose inputs are arrays, or None for a weight."""
    names = [str(index) for index in range(len(inputs))]
    known = {name: np.asarray(value) for name, value in zip(names, inputs) if value is not None}
    return Constants([Node(type_, "", "", names, ["out"], attributes)], known)


@pytest.mark.parametrize(
    ("constants", "expected"),
    [
        (made("Div", MATRIX, [2]), [[-1, -1, 0], [0, 0, 1]]),  # Towards zero, as in C++.
        (made("Reshape", MATRIX, [0, -1, 1]), [[[-3], [-2], [-1]], [[0], [1], [2]]]),
        (made("Slice", MATRIX, [1], [2**31 - 1], [1]), [[-2, -1], [1, 2]]),
        (made("Slice", MATRIX, starts=[1], ends=[2]), [[0, 1, 2]]),
        (made("Transpose", MATRIX), [[-3, 0], [-2, 1], [-1, 2]]),
        (made("Cast", [1.9], to=6), [1]),
        (made("ConstantOfShape", [2], value=np.array([7])), [7, 7]),
    ],
)
def test_a_folded_constant_has_its_value(constants, expected):
    assert constants.array("out").tolist() == expected


def test_what_is_folded_from_a_weight_has_only_a_formula():
    constants = made("Mul", None, [0.5])
    assert constants.array("out") is None
    assert constants.formula("out") == "Mul(weight, 0.5)"
    assert made("Reshape", None, [4]).formula("out") == "weight"


@pytest.mark.parametrize("size", [65, 512, 100_000])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_random_numbers_are_left_out_and_tables_are_kept(size, dtype):
    def kept(array):
        return made("Identity", array.astype(dtype)).array("out") is not None

    for seed in range(10):
        random = np.random.RandomState(seed)
        assert not kept(random.randn(size))
        assert not kept(random.rand(size) + 3)
    assert kept(np.linspace(0, 1, size))
    assert kept(np.sin(np.arange(size)))
    assert kept(np.eye(1, size))
