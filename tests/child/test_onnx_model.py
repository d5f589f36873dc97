import numpy as np
import pytest

from harness.child.adapter import Unsupported
from harness.child.onnx_model import read_weights, replace_weights
from harness.errors import HarnessError

onnx = pytest.importorskip("onnx")

WEIGHTS = {
    "层/W": np.arange(600, dtype=np.float32).reshape(20, 30) - 7,
    "wide": np.array([1e300, -2.5]),
    "counts": np.array([-(2**31), 0, 2**31 - 1], np.int32),
    "step": np.array(-(2**62), np.int64),
    "empty": np.zeros((0, 3), np.float32),
}


def model_with(*tensors):
    node = onnx.helper.make_node("Relu", ["x"], ["y"])
    return onnx.helper.make_model(onnx.helper.make_graph([node], "g", [], [], tensors))


def stored(raw):
    tensors = (
        onnx.helper.make_tensor(
            name,
            onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
            array.shape,
            array.tobytes() if raw else array.flatten().tolist(),
            raw=raw,
        )
        for name, array in WEIGHTS.items()
    )
    return model_with(*tensors).SerializeToString()


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name])
        assert found[name].dtype == expected[name].dtype
        assert found[name].shape == expected[name].shape


@pytest.mark.parametrize("raw", [True, False])
def test_weights_read_as_onnx_wrote_them(raw):
    assert_same(read_weights(stored(raw)), WEIGHTS)


@pytest.mark.parametrize("raw", [True, False])
def test_onnx_reads_replaced_weights_and_the_same_graph(raw):
    new = {name: np.asarray(array // 2) for name, array in WEIGHTS.items()}
    before, after = map(onnx.load_from_string, (stored(raw), replace_weights(stored(raw), new)))
    assert_same({t.name: onnx.numpy_helper.to_array(t) for t in after.graph.initializer}, new)
    for model in (before, after):
        model.graph.ClearField("initializer")
    assert after == before


def test_float16_is_packed_two_to_a_field_as_popart_packs_it():
    halves = np.array([1.5, -2.0, 3.0, 0.0], np.float16)
    tensor = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT16, dims=[3])
    tensor.int32_data.extend(halves.view(np.int32).tolist())
    assert_same(read_weights(model_with(tensor).SerializeToString()), {"w": halves[:3]})


def test_a_model_that_popart_wrote_is_read(shared):
    path = shared / "onnx" / "attention-split_qkv.onnx"
    tensors = onnx.load(str(path)).graph.initializer
    expected = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}
    assert len(expected) == 6
    assert_same(read_weights(path.read_bytes()), expected)


def test_external_weights_are_refused_by_name():
    tensor = onnx.numpy_helper.from_array(WEIGHTS["wide"], "wide")
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    with pytest.raises(Unsupported, match="wide is stored outside"):
        read_weights(model_with(tensor).SerializeToString())


@pytest.mark.parametrize("damaged", [stored(True)[:500], b"{}", b"\x08\x80"])
def test_other_bytes_get_a_clear_error(damaged):
    with pytest.raises(HarnessError, match="ONNX model"):
        read_weights(damaged)
