import pytest

import harness
from harness.query import library
from harness.query.planning import Plan
from tests.query.programs import real, torch_bert
from tests.recordings import SDKS

# A recording that has the pattern, how often, and a close relative that does not.
EXAMPLES = {
    "tied_gather": ("tied_gather-sgd-4_splits-fused-outlined", 4, "tied_gather-sgd-4_splits-plain"),
    "sparse_accumulate": ("tied_gather-lamb-4_splits-fused", 4, "tied_gather-lamb-4_splits-plain"),
    "serialised_matmul": ("tied_gather-sgd-4_splits-fused", 2, "tied_gather-sgd-1_splits-fused"),
    "serialised_lamb": ("lamb_serialised-4_splits", 4, "tied_gather-lamb-4_splits-plain"),
    "attention": ("bert-checkpoint", 3, "mlp-sgd"),
    "feed_forward": ("vit-train", 4, "attention-fused_qkv"),
    "fused_qkv": ("attention-fused_qkv", 2, "attention-split_qkv"),
    "residual_norm": ("resnet-batch_norm", 3, "attention-fused_qkv"),
    "gradient_all_reduce": ("resnet-group_norm-2_replicas", 22, "resnet-group_norm"),
}
ON_TORCH = {
    "attention": 3,
    "fused_qkv": 3,
    "feed_forward": 3,
    "residual_norm": 6,
    "tied_gather": 1,  # of two embeddings
    "sparse_accumulate": 2,
}


@pytest.mark.parametrize("sdk", SDKS)
@pytest.mark.parametrize("name", library.__all__)
def test_each_pattern_has_a_true_and_a_false_example(name, sdk):
    has_it, count, lacks_it = EXAMPLES[name]
    assert len(real(has_it, sdk).find(name)) == count
    assert not real(lacks_it, sdk).find(name)
    assert len(real(lacks_it, sdk).find(name).explain().splitlines()) > 1


@pytest.mark.parametrize("kind", ["checkpoint", "no_checkpoint"])
@pytest.mark.parametrize("name", ON_TORCH)
def test_torch_forms(name, kind):
    assert len(torch_bert(kind).find(name)) == ON_TORCH[name]


@pytest.mark.parametrize(
    "ir, layer",
    [(real("bert-checkpoint"), "1"), (torch_bert(), "layers/1")],
    ids=["poplar", "torch"],
)
def test_captures_mean_the_same_on_both_compilers(ir, layer):
    block = ir.find("feed_forward", scope=layer).one()
    assert (block["expand"].scope, block["contract"].scope) == (
        f"{layer}/expand",
        f"{layer}/contract",
    )
    attention = ir.find("fused_qkv", scope=layer).one()
    assert attention["projection"].scope == f"{layer}/qkv"
    assert attention["scores"].index < attention["softmax"].index < attention["context"].index


def test_a_product_serialised_over_its_inner_dimension_is_one_match():
    match = real("tied_gather-sgd-4_splits-fused").find("serialised_matmul", during="backward")
    assert match.ops().counts("base_type") == {"Slice": 8, "MatMul": 4, "Add": 3}


def test_graphcores_own_bert(shared):
    ir = harness.load(shared / "ir/upstream/examples_bert-checkpoint-3.4.json.gz")
    counts = [len(ir.find(name)) for name in ("fused_qkv", "residual_norm", "tied_gather")]
    assert counts == [3, 6, 1]
    assert (len(ir.stashes()), len(ir.checkpoints())) == (8, 3)


@pytest.mark.parametrize("pattern", library.__all__)
def test_planning_loses_no_match_that_trying_every_op_finds(pattern, monkeypatch):
    names = ("bert-checkpoint", "lamb_serialised-4_splits", "resnet-group_norm-2_replicas")

    def roots():
        return [[match.root for match in real(name).find(pattern).items] for name in names]

    planned = roots()
    monkeypatch.setattr(Plan, "start_count", lambda plan, node: 1)
    monkeypatch.setattr(Plan, "ends", lambda plan, node: set(plan._program.ops))
    assert any(planned)
    assert planned == roots()
