"""What really changed between recordings, and what a reader must learn of it."""

import random
from collections import Counter

import pytest

from harness.dialects import load
from harness.diff import compare
from tests.diff.edits import disguise
from tests.diff.programs import real
from tests.recordings import CASES, DATA, SDKS, recording

VIEW_NOISE = {"in-place", "views", "outlining"}

# Before, after, the major findings' kinds, other minor kinds, and what the text must say.
CHANGES = [
    (
        "2.6 vit-train",
        "3.1 vit-train",
        ["now stashed"],
        ["rank"],
        "scalar constant|now shared|Stash +2 (3 to 5)|IpuCopy +3|+16 B stashed|1 Detach removed"
        "|same elements at a lower rank in 24 MatMul, 16 Add",
    ),
    (
        "2.6 bert-checkpoint-4_ipus",
        "3.1 bert-checkpoint-4_ipus",
        ["now stashed"],
        ["rank"],
        "scalar constant|now shared|Stash +2 (12 to 14)|IpuCopy +2 (14 to 16)|lower rank",
    ),
    (
        "3.1 vit-train",
        "3.4 vit-train",
        ["now copied", "rewired"],
        [],
        "input/1 (int32[2]) is now copied from IPU 0 to 3, for Nll|IpuCopy +3|way: Detach on IPU 0"
        "|ConvWeightsGrad now reads input through a new Detach on IPU 0, not from the Restore",
    ),
    (
        "2.6 resnet-batch_norm",
        "3.1 resnet-batch_norm",
        ["attribute changed"],
        [],
        "unbiased_variance = true added on all 6 BatchNormalization",
    ),
    (
        "2.6 resnet-group_norm-2_replicas",
        "3.1 resnet-group_norm-2_replicas",
        [],
        ["attribute changed"],
        "__collectiveCommGroup renamed __collectiveReplicaGrouping on all 22 ReplicatedAllReduce",
    ),
    (
        "3.4 bert-no_checkpoint",
        "3.4 bert-checkpoint",
        ["now stashed"],
        [],
        "now stashed at checkpoints|Stash +2 (6 to 8), Restore +2 (6 to 8)|+48.0 KiB stashed",
    ),
    (
        "3.4 bert-checkpoint",
        "3.4 bert-checkpoint-float_partials",
        ["attribute changed"],
        [],
        "0 minor|partialsType HALF -> FLOAT on all 63 MatMul",
    ),
    (
        "3.4 mlp-sgd",
        "3.4 mlp-sgd-gelu",
        ["replaced"],
        [],
        "Relu and ReluGrad replaced by Gelu and GeluGrad, 2 times"
        "|GeluGrad reads the input of Gelu where ReluGrad read the output of Relu",
    ),
    (
        "3.4 mlp-sgd",
        "3.4 mlp-sgd-wide",
        ["shape changed"],
        [],
        "64 -> 96 in 5 weights and 5 accumulators|shapes follow in 20 ops|FLOPs",
    ),
    (
        "3.4 feed_forward-sgd",
        "3.4 feed_forward-weight_decay",
        ["attribute changed"],
        [],
        "weight decay scale factor 1.0 -> 0.9999 on 2 of 6 SGD0VarUpdate",
    ),
    (
        "3.4 attention-fused_qkv",
        "3.4 attention-split_qkv",
        ["split"],
        [],
        "3 Slice and MatMul split into 3 MatMul, 2 times",
    ),
    (
        "3.4 attention-split_qkv",
        "3.4 attention-fused_qkv",
        ["fused"],
        [],
        "3 MatMul fused into 3 Slice and MatMul, 2 times",
    ),
    (
        "3.4 resnet-group_norm",
        "3.4 resnet-group_norm-2_replicas",
        ["inserted"],
        [],
        "1 replica became 2|inserted after Accumulate, 22 times|+57.2 KiB all-reduced",
    ),
    (
        "3.4 resnet-batch_norm",
        "3.4 resnet-group_norm",
        ["replaced"],
        [],
        "BatchNormalizationGrad replaced by GroupNormalization and GroupNormalizationGrad, 6 times",
    ),
]


def kinds(findings):
    return sorted(finding.kind for finding in findings)


@pytest.mark.parametrize(
    "before, after, major, minor, phrases", CHANGES, ids=[f"{c[0]} to {c[1]}" for c in CHANGES]
)
def test_a_reader_learns_the_cause(before, after, major, minor, phrases):
    before, after = recording(*before.split()), recording(*after.split())
    diff = compare(before, after)
    lines = str(diff).splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 100
    assert kinds(diff.major) == major
    assert [kind for kind in kinds(diff.minor) if kind not in VIEW_NOISE] == minor
    for phrase in phrases.split("|"):
        assert phrase in " ".join(str(diff).split())

    counts = diff.op_counts()
    assert Counter(before.types()) + Counter(counts["added"]) == (
        Counter(after.types()) + Counter(counts["removed"])
    )
    nameless, _ = disguise(after.ops, after.dialect, random.Random(0))
    assert [(f.id, f.count) for f in compare(before, nameless).major] == [
        (f.id, f.count) for f in diff.major
    ]


@pytest.mark.parametrize("name", [name for name in CASES if "tied" in name and "fused" in name])
def test_a_group_size_of_one_is_harmless(name):
    (finding,) = compare(recording("3.1", name), recording("3.4", name)).findings
    assert finding.severity == "minor"
    assert finding.summary.startswith("group_size = 1 added on")


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("image_input")])
def test_names_that_drift_between_sdks_are_no_change(name):
    assert compare(recording("2.6", name), recording("3.1", name)).equal


@pytest.mark.parametrize("sdk", SDKS)
@pytest.mark.parametrize(
    "name, suffix",
    [
        ("bert-checkpoint", "-no_outlining"),
        ("bert-no_checkpoint", "-no_outlining"),
        ("tied_gather-sgd-4_splits-fused", "-outlined"),
    ],
)
def test_outlining_is_minor(sdk, name, suffix):
    programs = recording(sdk, name), recording(sdk, name + suffix)
    for diff in (compare(*programs), compare(*programs[::-1])):
        assert not diff.major, str(diff)
        assert "outlining" in kinds(diff.minor)


def test_24_layers_give_no_more_findings_than_3():
    diff = compare(recording("2.6", "bert24-checkpoint"), real("bert24-checkpoint"))
    assert kinds(diff.major) == ["now stashed", "rewired", "rewired"]
    assert "one tensor in place of 24" in diff.major[0].summary
    assert len(str(diff).splitlines()) <= 40


def test_pytorch_checkpoints_trade_memory_for_work():
    diff = compare(real("torch-bert-no_checkpoint"), real("torch-bert-checkpoint"))
    first = diff.findings[0]
    assert first.kind == "now recomputed" and len(diff.major) <= 3
    assert {cost.measure: cost.change > 0 for cost in first.costs} == {
        "stash_bytes": False,
        "flops": True,
    }


def test_the_same_program_compiled_again_is_equal():
    paths = sorted((DATA / "same_program").iterdir())
    assert len(paths) == 3
    for path in paths:
        assert compare(real(path.name.partition(".")[0]), path).equal, path.name


def test_checkpoints_in_another_implementation_of_bert(shared):
    folder = shared / "ir/upstream"
    diff = compare(*(folder / f"examples_bert-{n}checkpoint-3.4.json.gz" for n in ("no_", "")))
    (finding,) = diff.major
    assert (finding.kind, finding.count) == ("now stashed", 2)


def test_any_two_foreign_programs_can_be_compared(shared):
    programs = [load(path) for path in sorted((shared / "ir/upstream").iterdir())]
    for before, after in zip(programs, programs[1:]):
        assert not compare(before, after).equal
        assert compare(after, disguise(after.ops, after.dialect, random.Random(0))[0]).equal
