import pytest

from tests.query.programs import real, small, torch_bert
from tests.recordings import SDKS


@pytest.mark.parametrize("sdk", SDKS)
@pytest.mark.parametrize("execution, writes", [("pipelined", 1), ("explicit", 3)])
def test_a_stash_is_a_buffer_however_often_it_is_written(sdk, execution, writes):
    stash = real(f"encoder-{execution}", sdk).stashes().one()
    assert (stash.ipu, stash.stage, stash.depth, stash.bytes) == (0, 0, 3, 3 * 20 * 64 * 4)
    assert len(stash.writes) == len(stash.restores) == writes
    assert {restore.stage for restore in stash.restores} == {2}


def test_stashes_narrow_by_place_and_by_any_earlier_name_of_their_tensor():
    bert = real("bert-checkpoint")
    assert bert.stashes().counts("ipu") == {0: 3, 1: 5}
    assert bert.stashes(stage=0).bytes == 5 * (8 + 2 * 128 * 4)
    assert bert.stashes(ipu=[0, 1]).bytes == bert.stashes().bytes
    assert bert.stashes(tensor="embeddings/dropout/Dropout:0").values("ipu") == [1]
    assert not bert.stashes(tensor="2/Identity:0")


def test_an_origin_outlives_the_names_that_drift_between_sdks():
    old, new = (real("bert-checkpoint", sdk).stashes() for sdk in ("2.6", "3.4"))
    assert old.values("tensor") != new.values("tensor")
    assert old.values("origin") == new.values("origin")


@pytest.mark.parametrize("name, op_type", [("", "Reshape"), ("-no_outlining", "Identity")])
def test_checkpoints_have_any_type_and_no_gradients(name, op_type):
    checkpoints = real(f"bert-checkpoint{name}").checkpoints()
    assert checkpoints.values("scope") == ["0", "1", "2"]
    assert checkpoints.all(op_type, during="forward")


def test_a_module_named_checkpoint_is_not_one():
    ir = small(
        "Checkpoint/Reshape = Reshape x", "MyCheckpoint = Identity x", "a/Checkpoint = Identity x"
    )
    assert ir.checkpoints().values("name") == ["a/Checkpoint"]


def test_torch_has_checkpoints_and_stashes_too():
    with_them, without = torch_bert("checkpoint"), torch_bert("no_checkpoint")
    assert (len(with_them.checkpoints()), len(without.checkpoints())) == (3, 0)
    assert with_them.stashes().bytes < without.stashes().bytes


@pytest.mark.parametrize("execution", ["pipelined", "explicit"])
def test_copies_are_those_of_one_micro_batch(execution):
    ir = real(f"encoder-{execution}")
    assert [(copy.source, copy.destination) for copy in ir.copies()] == [(0, 1), (1, 0)]
    assert ir.copies(destination=1).bytes == 20 * 64 * 4
