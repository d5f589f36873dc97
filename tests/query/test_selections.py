import re
from collections import Counter

import pytest

import harness
from harness.ir.criteria import spell
from harness.query import QueryError, op
from tests.query.programs import real, small, torch_bert, written
from tests.recordings import SDKS, recording_text


@pytest.fixture
def bert():
    return real("bert-checkpoint")


def test_a_type_covers_its_in_place_variants_and_nothing_else():
    ir = small("a = Add x x", "b = AddLhsInplace a x", "c = AddBias b x", "d = ScaledAdd c x")
    assert ir.select("Add").values("name") == ["a", "b"]
    assert ir.select("Add", exact=True).values("name") == ["a"]
    assert ir.select("AddLhsInplace", "AddBias").values("name") == ["b", "c"]


def test_outlined_ops_are_counted_once_for_each_call(bert):
    assert len(bert.select("MatMul")) == 63
    assert bert.select("MatMul").counts("outlined") == {False: 9, True: 54}
    assert len(bert.select("MatMul", graph="maingraph")) == 9
    assert len(bert.select("MatMul", graph="call_subgraph(*)")) == 54


@pytest.mark.parametrize("sdk", SDKS)
def test_outlining_changes_no_answer(sdk):
    def census(ir):
        ops = ir.select() - ir.select(family="view")
        return Counter(zip(*map(ops.values, ["base_type", "during", "ipu", "stage", "shape"])))

    outlined, flat = real("bert-checkpoint", sdk), real("bert-checkpoint-no_outlining", sdk)
    assert census(outlined) == census(flat)


@pytest.mark.parametrize("name", ["bert-checkpoint-no_outlining", "feed_forward-sgd", "mlp-sgd"])
def test_passes_agree_with_the_compilers_own_names(name):
    """The pass comes from the dataflow. Outside called graphs, names are a second opinion."""
    ops = real(name).select(outlined=False, where=lambda op: op.outputs and op.family != "view")
    for each, during in zip(ops, ops.values("during")):
        if each.outputs[0].name.startswith("Gradient___"):
            assert during == "backward", each
        elif during == "backward":
            assert re.search("Accumulate|Restore|Grad|Slice", each.type), each


@pytest.mark.parametrize(
    "name, forward, recomputed, backward",
    [
        ("bert-checkpoint", 21, 18, 42),
        ("encoder-pipelined", 20, 20, 39),
        ("encoder-explicit", 20, 20, 39),
        ("encoder-phased", 20, 0, 39),
        ("vit-infer", 25, 0, 0),
    ],
)
def test_products_by_pass(name, forward, recomputed, backward):
    products = real(name).select("MatMul", cadence="micro_batch")
    passes = ["forward", "recomputed", "backward", "update"]
    counts = [len(products.select(during=during)) for during in passes]
    assert counts == [forward, recomputed, backward, 0]


def test_the_update_is_found_with_and_without_accumulation():
    assert real("mlp-adamw").select("Accumulate").counts("during") == {"backward": 6, "update": 12}
    assert real("feed_forward-momentum").select("Accumulate").all(during="update")


def test_torch_programs_answer_the_same_questions():
    products = torch_bert().select(family="matmul", scope="layers/1")
    assert products.counts("during") == {"forward": 6, "recomputed": 6, "backward": 12}
    assert products.all(dtype="float32")
    assert len(torch_bert().select("MatMul", "aten.embedding")) == 2
    assert not torch_bert().select("aten.convolution.default", "aten.div.Scalar_mode")


def test_a_scope_is_made_of_whole_parts():
    ir = real("bert24-checkpoint")
    assert ir.select("Softmax", scope="1").values("scope") == ["1"]
    assert len(ir.select("Softmax", scope="1*")) == 11
    assert len(ir.select("MatMul", scope="*/qkv", during="forward")) == 24


def test_a_name_is_whole_and_belongs_to_the_call_site():
    ir = real("attention-fused_qkv")
    assert ir.select(name="Layer1/Attention/Softmax").one().type == "SoftmaxInplace"
    assert len(ir.select(name=re.compile("Softmax"))) == 2
    assert not ir.select(name=re.compile("Dropout"))
    with pytest.raises(QueryError, match="no op named 'Softmax'"):
        ir.select(name="Softmax")


def test_only_a_star_is_special_in_a_name():
    ir = small("a[0] = Relu x", "a0 = Relu x", "a.b = Relu x", "axb = Relu x")
    assert ir.select(name=["a[0]", "a.b"]).values("name") == ["a[0]", "a.b"]


def test_tensors_are_seen_through_views(bert):
    reading = bert.select("MatMul", reads="layers.1.qkv.weight")
    assert reading.values("during") == ["forward", "backward"]
    assert len(real("feed_forward-infer").select("MatMul", writes="FF/2/MatMul:0")) == 1


@pytest.mark.parametrize(
    "conditions, count",
    [
        ({"shape": (1, 512, 3072)}, 1),
        ({"shape": [None, 512, None]}, 2),
        ({"shape": (..., 768)}, 1),
        ({"shape": (1, ..., 512, 768)}, 1),
        ({"shape": (512, 768)}, 0),
        ({"shape": (1, 1, 512, ..., 768)}, 0),
        ({"input_shapes": [(1, 512, 768)]}, 1),
        ({"input_shapes": [..., (..., 768)]}, 1),
        ({"input_shapes": [..., ..., ...]}, 0),
        ({"dtype": "FLOAT"}, 2),
        ({"dtype": ["float16", "int32"]}, 0),
        ({"attributes": {"serialization_factor": 0}}, 2),
        ({"attributes": {"serialization_factor": lambda factor: factor > 1}}, 0),
        ({"attributes": {"axis": 0}}, 0),
    ],
    ids=lambda given: spell(given) if isinstance(given, dict) else None,
)
def test_conditions(conditions, count):
    assert len(real("feed_forward-infer").select("MatMul", **conditions)) == count


def test_floats_are_equal_as_far_as_popart_writes_them():
    updaters = real("mlp-adamw").select("AdamUpdater")
    assert updaters.all(attributes={"const eps": 1e-8, "const beta2": 0.999})
    assert not updaters.all(attributes={"const beta2": 0.99901})


def test_the_dtype_of_an_unread_cast_is_not_guessed():
    assert small("y = Cast x", "z = Relu x").select().values("dtype") == [None, "float32"]


def test_selections_combine_and_group(bert):
    products, first = bert.select("MatMul"), bert.select(ipu=0)
    assert len(products & first) == 9
    assert products - first == products.select(ipu=1)
    assert len(products | first) == len(first) + 54
    assert {ipu: len(ops) for ipu, ops in products.by("ipu").items()} == {0: 9, 1: 54}
    assert products.by(lambda op: op.stage % 2)[0].all(scope="heads")


def test_walking(bert):
    softmax = bert.select("Softmax", scope="0")
    assert softmax.producers().all("Add")
    assert softmax.consumers(through="views").counts("base_type") == {"MatMul": 2, "SoftmaxGrad": 1}
    first = bert.select("MatMul", scope="0/qkv", during="forward")
    assert first.producers(input=0).all("Reshape")
    assert first.producers(input=0, through="views").all("IpuCopy")
    assert first.producers(input=0, through=["views", "copies"]).all("Dropout", ipu=0)
    assert not first.producers(input=1, through="views")
    dropout = bert.select("Dropout", scope="embeddings")
    assert first.one() in dropout.consumers(through=["views", "copies"])


def test_a_copy_of_several_tensors_keeps_them_apart():
    graphs = written("a = Relu x", "b = Tanh x", "a1 = IpuCopy a b", "y = Neg b1")
    graphs["maingraph"][2]["outputs"].append({"name": "b1", "index": 1})
    ir = harness.load(graphs)
    assert ir.select("Neg").producers(through="copies").values("type") == ["Tanh"]
    assert not ir.select("Relu").consumers(through="copies")


def test_paths():
    ir = small("a = Relu x", "b = Tanh a", "c = Neg a", "d = Add b c")
    relu, tanh, neg, add = (ir.select(name) for name in ("Relu", "Tanh", "Neg", "Add"))
    assert relu.reaches(add)
    assert not add.reaches(relu) and not tanh.reaches(neg) and not relu.reaches(relu)
    assert relu.reaches(add, only_via=tanh | neg)
    assert "Neg %2" in relu.reaches(add, only_via=tanh).explain()
    assert not relu.reaches(add, only_via=tanh)
    assert not tanh.reaches(neg, only_via=add), "with no path at all, the claim is not true"


def test_a_path_leaves_a_loop_through_its_results():
    ir = real("control_flow")
    assert ir.select("MatMul").reaches(ir.select("Relu"), only_via=ir.select("Tanh"))


def test_order(bert):
    assert bert.select("Softmax").before(bert.select("SoftmaxGrad"))
    assert not bert.select("Softmax").before(bert.select("Gelu"))
    ir = small("a = Relu x", "b = NegInplace a", "c = Relu b", "d = Tanh c", "e = Neg d")
    assert ir.consecutive("Relu", "Neg").one().root.name == "b"


def test_order_is_refused_where_it_may_not_be_the_schedule():
    loose = harness.load(recording_text("3.4", "mlp-sgd"))
    with pytest.raises(QueryError, match="scheduled=True"):
        loose.select("Relu").before(loose.select("ReluGrad"))
    with pytest.raises(QueryError, match="not a schedule"):
        small("b = Neg a", "a = Relu x").consecutive("Relu", "Neg")


def test_calls_as_written():
    calls = real("attention-fused_qkv").calls()
    assert calls.counts("callee") == {"call_subgraph(0)": 2}
    assert calls.values("size") == [17, 17]
    assert not real("bert-checkpoint-no_outlining").calls()


@pytest.mark.parametrize(
    "types, conditions",
    [
        *(([f"aten.{name}"], {}) for name in ("dropout", "gelu", "linear", "layer_norm", "matmul")),
        (["Softmax", "aten._softmax.default"], {}),
        *(([], {"family": name}) for name in ("norm", "softmax", "optimizer", "copy")),
    ],
)
def test_what_pytorch_never_captures_cannot_be_found_absent(types, conditions):
    with pytest.raises(QueryError, match="A torch program never holds"):
        torch_bert().select(*types, **conditions)
    with pytest.raises(QueryError, match="has no form for torch"):
        torch_bert().find(op(types, **conditions))


def test_one_possible_choice_is_enough():
    assert not torch_bert().select("aten.gelu", "aten.relu")
    assert not torch_bert().select(family=["norm", "convolution"])


@pytest.mark.parametrize("key", ["input_shapes", "reads", "writes"])
def test_fields_that_hold_lists_can_be_counted_and_grouped(bert, key):
    products = bert.select("MatMul", scope="heads")
    counts = products.counts(key)
    assert set(counts) == set(map(tuple, products.values(key)))
    assert {value: len(group) for value, group in products.by(key).items()} == counts
