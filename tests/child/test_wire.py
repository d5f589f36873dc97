import math
from collections import OrderedDict
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.errors import CorruptFile, HarnessError
from harness.store.arrays import pack, unpack

LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
KEYS = st.integers() | st.text() | st.sampled_from(["array", "float", "dict"])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner)
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_plain_values_come_back_with_their_types(value):
    assert repr(unpack(pack(value))) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.array([math.nan, math.inf, -0.0], np.float16),
        np.arange(6).reshape(2, 3).T,
        np.arange(3, dtype=">f4"),
        np.zeros((0, 4), bool),
        np.array(["a", "bc"]),
        np.float32(1.5),
        np.array([1.5, math.nan], ml_dtypes.bfloat16),
        np.array([1.5], ml_dtypes.float8_e4m3fn),
    ],
    ids=lambda array: str(array.dtype),
)
def test_arrays_come_back_bit_for_bit_and_writable(array):
    back = unpack(pack({"x": [array]}))["x"][0]
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert back.flags.writeable


def test_torch_tensors_come_back_as_numpy():
    torch = pytest.importorskip("torch")
    weight = torch.tensor([[1.5, -2.0]], dtype=torch.bfloat16, requires_grad=True).T
    half, scalar = unpack(pack([weight, torch.tensor(3.0, dtype=torch.bfloat16)]))
    assert half.dtype == ml_dtypes.bfloat16
    assert half.astype(float).tolist() == [[1.5], [-2.0]]
    assert scalar.shape == () and float(scalar) == 3


def test_a_lazy_conjugate_and_any_sparse_layout_can_be_sent():
    torch = pytest.importorskip("torch")
    conjugate, sparse = unpack(pack([torch.tensor([1j]).conj(), torch.eye(2).to_sparse_csr()]))
    assert (conjugate.tolist(), sparse.tolist()) == ([-1j], [[1, 0], [0, 1]])


def test_paths_and_mappings_become_plain():
    assert unpack(pack(OrderedDict(a=Path("x/y")))) == {"a": "x/y"}


@pytest.mark.parametrize("value", [object(), {1}, np.array([None])])
def test_what_would_need_pickling_is_refused(value):
    with pytest.raises(HarnessError, match="cannot be stored"):
        pack([value])


def test_data_cut_short_anywhere_is_refused():
    data = pack({"x": np.arange(3)})
    for length in range(len(data)):
        with pytest.raises(CorruptFile):
            unpack(data[:length])


def test_a_newer_format_is_refused():
    data = pack(1)
    with pytest.raises(CorruptFile, match="format 2"):
        unpack(data[:4] + b"\2" + data[5:])
