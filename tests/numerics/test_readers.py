"""Every file here is written by its format's own library."""

import pickle
import sys
import zipfile
from contextlib import suppress

import ml_dtypes
import numpy as np
import pytest

from harness import HarnessError
from harness.numerics import Rule, WeightMap, compare_tensors, compare_weights, read_weights

WEIGHTS = {
    "layer/kernel": np.arange(6, dtype=np.float32).reshape(2, 3),
    "layer/half": np.array([0.5, -2], np.float16),
    "step": np.array(7, np.int64),
}
WITH_BFLOAT = {**WEIGHTS, "layer/brain": np.array([1.5, -3], ml_dtypes.bfloat16)}


def assert_reads(source, expected):
    assert compare_tensors(expected, read_weights(source), rtol=0, atol=0)


def assert_refused(source, message):
    with pytest.raises(HarnessError, match=message) as caught:
        read_weights(source)
    assert "\n" not in str(caught.value)


class Marker:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.fixture
def onnx():
    return pytest.importorskip("onnx")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow", reason="needs TensorFlow, an optional extra")


def onnx_model(onnx, weights=WEIGHTS, nodes=(), **parts):
    tensors = [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()]
    return onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [], [], tensors, **parts))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    save(tmp_path / "w.npz", **WEIGHTS)
    assert_reads(tmp_path / "w.npz", WEIGHTS)
    assert_reads(str((tmp_path / "w.npz").rename(tmp_path / "层 .bin")), WEIGHTS)


def test_npz_that_lost_its_dtype_is_refused(tmp_path):
    np.savez(tmp_path / "w.npz", **WITH_BFLOAT)
    assert_refused(tmp_path / "w.npz", "layer/brain: .npz loses dtypes such as bfloat16")


def test_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "w.npz", w=np.array([Marker(tmp_path / "ran")]))
    assert_refused(tmp_path / "w.npz", "Object arrays cannot be loaded")
    assert not (tmp_path / "ran").exists()


def test_safetensors(tmp_path):
    library = pytest.importorskip("safetensors.numpy")
    library.save_file(WITH_BFLOAT, tmp_path / "w.safetensors", metadata={"format": "np"})
    assert_reads(tmp_path / "w.safetensors", WITH_BFLOAT)
    (tmp_path / "cut").write_bytes((tmp_path / "w.safetensors").read_bytes()[:-3])
    assert_refused(tmp_path / "cut", "cut: cannot be read")


def test_onnx_from_a_file_a_model_or_bytes(tmp_path, onnx):
    model = onnx_model(onnx)
    brain = onnx.helper.make_tensor("layer/brain", onnx.TensorProto.BFLOAT16, [2], [1.5, -3])
    model.graph.initializer.append(brain)
    onnx.save(model, tmp_path / "w.onnx")
    for source in (tmp_path / "w.onnx", model, model.SerializeToString()):
        assert_reads(source, WITH_BFLOAT)
    (tmp_path / "w.pb").write_bytes(model.SerializeToString())
    assert_reads(tmp_path / "w.pb", WITH_BFLOAT)


@pytest.mark.parametrize("one_file", [True, False])
def test_onnx_with_external_data(tmp_path, onnx, one_file):
    weights = {name.replace("/", "."): array for name, array in WEIGHTS.items()}
    path = tmp_path / "w.onnx"
    external = {"all_tensors_to_one_file": one_file, "size_threshold": 0}
    onnx.save(onnx_model(onnx, weights), str(path), save_as_external_data=True, **external)
    assert_reads(path, weights)
    assert_refused(path.read_bytes(), "in an external file, so give the model's path")
    data = next(file for file in tmp_path.iterdir() if file != path)
    data.unlink()
    assert_refused(path, data.name)


def test_onnx_sparse_and_subgraph_weights_are_not_missed(onnx):
    make, tensor = onnx.helper, onnx.numpy_helper.from_array
    branches = {
        f"{name}_branch": onnx_model(onnx, {"w": np.float32([value])}).graph
        for name, value in (("then", 1), ("else", 2))
    }
    sparse = [
        make.make_sparse_tensor(tensor(np.float32([5]), name), tensor(np.int64(at)), [2, 2])
        for name, at in (("flat", [2]), ("coordinates", [[1, 0]]))
    ]
    node = make.make_node("If", ["flag"], ["y"], name="choose", **branches)
    expected = {
        **dict.fromkeys(["flat", "coordinates"], np.float32([[0, 0], [5, 0]])),
        "choose/then_branch/w": np.float32([1]),
        "choose/else_branch/w": np.float32([2]),
    }
    assert_reads(onnx_model(onnx, {}, [node], sparse_initializer=sparse), expected)


@pytest.mark.parametrize(
    "dtype, field, words",
    [
        # What the builder of PopART 3.4 stores for -2, -1, 0, 1, 2.
        ("float16", "int32_data", [-1140801536, 1006632960, 16384]),
        ("int8", "int32_data", [16842750, 2, 0, 0, 0]),
        ("uint16", "int32_data", [-2, 65536, 2, 0, 0]),
        ("bool", "int32_data", [16777473, 1, 0, 0, 0]),
        ("uint32", "uint64_data", [18446744073709551614, 4294967296, 2, 0, 0]),
    ],
)
def test_onnx_narrow_values_as_popart_packs_them_and_as_onnx_does(onnx, dtype, field, words):
    values = np.arange(-2, 3).astype(dtype).reshape(1, 5)
    kind = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
    model = onnx_model(onnx, {})
    model.graph.initializer.append(onnx.helper.make_tensor("w", kind, [1, 5], values.ravel()))
    assert_reads(model, {"w": values})
    getattr(model.graph.initializer[0], field)[:] = words
    model.graph.name = "BuilderGraph_0"
    assert_reads(model, {"w": values})


def test_onnx_written_by_popart(onnx, pytestconfig):
    folder = pytestconfig.rootpath / "cases" / "attention"
    fused, split = folder / "fused_qkv.onnx", folder / "split_qkv.onnx"
    parts = [f"Layer{{i}}/Attention/{part}" for part in "QKV"]
    mapping = WeightMap(Rule("Layer{i}/Attention/QKV", parts, axis=1))
    # The two were initialised apart, so every weight has a partner, and differs from it.
    comparison = compare_weights(fused, split, mapping)
    assert [(r.passed, r.elements) for r in comparison.results] == [(False, 64 * 64)] * 6
    loaded = mapping.convert(fused, into=split)
    whole = read_weights(fused)["Layer1/Attention/QKV"]
    assert np.array_equal(loaded["Layer1/Attention/K"], whole[:, 64:128])
    assert compare_weights(loaded, fused, mapping.reversed()).headroom == 1


@pytest.mark.parametrize("zipped", [True, False])
def test_torch_module_state_dict_and_file(tmp_path, torch, zipped):
    module = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)).bfloat16()
    weights = read_weights(module)
    assert weights["0.weight"].astype(float).tolist() == module[0].weight.tolist()
    assert (len(weights), weights["1.running_var"].dtype) == (7, ml_dtypes.bfloat16)
    assert_reads(module.state_dict(), weights)
    checkpoint = {"model": module.state_dict(), "epoch": 3, "name": "net", "best": None}
    torch.save(checkpoint, tmp_path / "w.pt", _use_new_zipfile_serialization=zipped)
    assert_reads(tmp_path / "w.pt", {"epoch": 3, **{f"model.{k}": v for k, v in weights.items()}})


def test_torch_files_are_never_unpickled_as_code(tmp_path, torch):
    torch.save({"w": Marker(tmp_path / "ran")}, tmp_path / "zipped.pt")
    torch.save(torch.nn.Linear(1, 1), tmp_path / "module.pt")
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(Marker(tmp_path / "ran"), protocol=2))
    for name in ("zipped.pt", "module.pt", "plain.pkl"):
        assert_refused(tmp_path / name, "code is never unpickled")
    assert not (tmp_path / "ran").exists()


def test_a_torch_too_old_to_load_safely_is_not_used(tmp_path, torch, monkeypatch):
    torch.save({"w": torch.ones(1)}, tmp_path / "w.pt")
    monkeypatch.setattr(torch, "__version__", "2.0.1+cpu")
    assert_refused(tmp_path / "w.pt", "Use torch 2.6 or later")


def test_tensorflow_checkpoint_by_any_of_its_names(tmp_path, tf):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        for name, array in WITH_BFLOAT.items():
            session.run(tf.compat.v1.Variable(array, name=name).initializer)
        tf.compat.v1.train.Saver().save(session, str(tmp_path / "model.ckpt"))
    for suffix in ("", ".index", ".meta", ".data-00000-of-00001"):
        assert_reads(tmp_path / f"model.ckpt{suffix}", WITH_BFLOAT)
    assert_reads(tmp_path, WITH_BFLOAT)
    (tmp_path / "model.ckpt.data-00000-of-00001").write_bytes(b"cut")
    assert_refused(tmp_path, "cannot be read")


def test_tensorflow_object_checkpoint_and_saved_model(tmp_path, tf):
    module = tf.Module()
    module.kernel = tf.Variable(WEIGHTS["layer/kernel"])
    prefix = tf.train.Checkpoint(layer=module).write(str(tmp_path / "ckpt"))
    assert_reads(prefix, {"layer/kernel": WEIGHTS["layer/kernel"]})
    tf.saved_model.save(module, str(tmp_path / "saved"))
    for source in (tmp_path / "saved", tmp_path / "saved" / "saved_model.pb"):
        assert_reads(source, {"kernel": WEIGHTS["layer/kernel"]})


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize("name", ["frozen.pb", "frozen.pbtxt"])
def test_frozen_graph_gives_its_variables_and_no_other_constants(tmp_path, tf, name, resource):
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        variables = [v1.Variable(x, name=k, use_resource=resource) for k, x in WEIGHTS.items()]
        parts = [tf.reshape(tf.cast(variable, tf.float32), [-1]) for variable in variables]
        tf.multiply(tf.concat(parts, 0), 0.5, name="out")
        session.run(v1.global_variables_initializer())
        frozen = v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["out"]
        )
    tf.io.write_graph(frozen, str(tmp_path), name, as_text=name.endswith("txt"))
    assert_reads(tmp_path / name, WEIGHTS)
    tf.io.write_graph(graph, str(tmp_path), name, as_text=name.endswith("txt"))
    assert_refused(tmp_path / name, "not frozen: layer/kernel is a variable")


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("w.onnx", b"", "w.onnx: the file is empty"),
        ("w.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("w.npz", b"PK\x03\x04 cut short", "cannot be read: File is not a zip file"),
        ("w.csv", b"a,b\n1,2\n", "expected ONNX, safetensors"),
    ],
)
def test_a_file_that_holds_no_weights_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert_refused(tmp_path / name, message)


@pytest.mark.parametrize("kind", ["npz", "safetensors", "onnx"])
def test_a_download_cut_short_never_reads_as_fewer_weights(tmp_path, onnx, kind):
    whole, cut = tmp_path / f"whole.{kind}", tmp_path / f"CUT.{kind.upper()}"
    {
        "npz": lambda: np.savez(whole, **WEIGHTS),
        "safetensors": lambda: pytest.importorskip("safetensors.numpy").save_file(WEIGHTS, whole),
        "onnx": lambda: onnx.save(onnx_model(onnx), whole),
    }[kind]()
    data = whole.read_bytes()
    for length in range(len(data)):
        cut.write_bytes(data[:length])
        with suppress(HarnessError):
            assert_reads(cut, WEIGHTS)
    cut.write_bytes(data)
    assert_reads(cut, WEIGHTS)


def test_other_sources_that_hold_no_weights(tmp_path):
    assert_refused(tmp_path / "absent.onnx", "absent.onnx: No such file")
    assert_refused(tmp_path, "must hold one TensorFlow checkpoint. It has: none")
    assert_refused([np.ones(2)], "expected weights as a path")
    assert_refused({"a.b": 1.0, "a": {"b": 2.0}}, "two weights are named 'a.b'")
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("notes.txt", "text")
    assert_refused(tmp_path / "notes.zip", "a zip file, but not of arrays")


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    (tmp_path / "model.ckpt.index").write_bytes(b"index")
    assert_refused(tmp_path / "model.ckpt", "pip install tensorflow")
