import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.query import op, queryable, value
from tests.query.programs import edited, real, small
from tests.recordings import recording

FAILING_TESTS = """
import pytest
from harness.query import queryable
from tests.recordings import recording

@pytest.fixture
def ir():
    before = recording("3.4", "bert-no_checkpoint")
    return queryable(recording("3.4", "bert-checkpoint"), baseline=lambda: before)

def test_length(ir):
    assert len(ir.stashes()) == 6

def test_variable(ir):
    stashes, unrelated = ir.stashes(), ir.copies()
    assert len(stashes) == 6, "my own words"

def test_budget(ir):
    assert ir.stashes(ipu=1).bytes <= 30_000

def test_absence(ir):
    assert ir.select("Gelu")
    assert not ir.select("Gather", "PopartTiedGather").select(exact=True, ipu=0)

def test_difference(ir):
    assert len(ir.select("Softmax") - ir.select(scope="1")) == 3

def test_all(ir):
    assert ir.select("MatMul", during="forward").all(ipu=1)

def test_pattern(ir):
    assert ir.find("serialised_lamb")

def test_empty_loop(ir):
    for op in ir.select("Conv"):
        assert op.ipu == 0

def test_misspelt(ir):
    assert not ir.select("MatMull")

def test_other(ir):
    stashes = ir.stashes()
    assert 1 + 1 == 3
"""


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """What a real pytest run tells its user, by test."""
    folder = tmp_path_factory.mktemp("explanations")
    (folder / "test_failing.py").write_text(FAILING_TESTS)
    root = Path(__file__).parents[2]
    command = [sys.executable, "-m", "pytest", "-o", f"pythonpath={root}", "--junitxml=out.xml"]
    subprocess.run(command, cwd=folder, capture_output=True, check=False)
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    return {case.get("name"): case.find("failure").text for case in cases}


@pytest.mark.parametrize(
    "test, says",
    [
        ("length", "The baseline has 6: 2 new (+), 0 gone (-)."),
        ("length", "+   2 x IPU 1 stage 1, f16[1 128 32] 3 deep, 24.0 KiB: 0/Identity:0, 1/Id"),
        ("variable", "2 new (+)"),
        ("variable", "my own words"),
        ("budget", "5 stashes, 72.8 KiB: ipu=1"),
        ("absence", "1 x Gather f16[1 128 32], IPU 0 stage 0"),
        ("difference", "2 ops: (Softmax) - (scope='1')"),
        ("all", "3 x MatMul with ipu=0: "),
        ("pattern", "wanted at least 4 inputs"),
        ("empty_loop", "nothing to check: found 0 ops: Conv"),
    ],
)
def test_a_plain_assert_explains_itself(failures, test, says):
    assert says in failures[f"test_{test}"]


def test_only_the_answer_that_failed_is_explained(failures):
    assert "copies, " not in failures["test_variable"].split("\nE ", 1)[1]
    assert "x Gelu" not in failures["test_absence"]
    assert failures["test_absence"].count("The baseline has") == 1
    assert failures["test_empty_loop"].count("The baseline has") == 1
    assert "baseline has" not in failures["test_other"]


def test_a_bad_question_shows_the_users_line_and_none_of_ours(failures):
    assert "Did you mean 'MatMul'" in failures["test_misspelt"]
    assert "harness/query" not in failures["test_misspelt"]


def test_ops_that_are_gone_are_listed_from_the_baseline():
    gelu = queryable(recording("3.4", "mlp-sgd-gelu"), baseline=lambda: recording("3.4", "mlp-sgd"))
    lines = gelu.select(family="activation", during="forward").explain().splitlines()
    assert lines[1] == "The baseline has 2: 2 new (+), 2 gone (-)."
    assert lines[2].startswith("+   2 x Gelu") and lines[3].startswith("-   2 x Relu")


def test_names_that_drift_between_sdks_are_not_changes():
    old = recording("2.6", "bert-checkpoint-4_ipus")
    new = queryable(recording("3.1", "bert-checkpoint-4_ipus"), baseline=lambda: old)
    marked = [line for line in new.stashes().explain().splitlines() if line[0] in "+-"]
    assert len(marked) == 2 and all("0/Constant" in line for line in marked)
    assert "The baseline has 63 too." in new.select("MatMul").explain()


def test_a_group_is_compared_with_the_baselines_group():
    old = recording("3.4", "bert-no_checkpoint")
    stashes = queryable(recording("3.4", "bert-checkpoint"), baseline=lambda: old).stashes()
    assert "The baseline has 3 too." in stashes.by("ipu")[0].explain()


def test_a_question_that_the_baseline_cannot_answer_is_explained_without_it():
    vit = queryable(recording("3.4", "vit-train"), baseline=lambda: recording("3.4", "mlp-sgd"))
    assert "baseline" not in vit.stashes(ipu=2).explain()


def test_an_explanation_is_bounded_and_cannot_drive_a_terminal():
    ir = real("bert24-checkpoint")
    for answer in ir.select(), ir.select().all(scope="heads"), ir.stashes():
        assert len(answer.explain().splitlines()) <= 13
    evil = small(f"\x1b[2J{'x' * 500}/a = Relu x").select("Relu").explain()
    assert "\x1b" not in evil and len(evil) < 300


def test_an_empty_selection_says_which_condition_emptied_it():
    bert = real("bert-checkpoint")
    assert "on ipu: 3, with ipu=1" in bert.select("Softmax", ipu=0).explain()
    assert (
        "like name: Gather"
        in real("tied_gather-infer-1_splits-plain").select("PopartTiedGather").explain()
    )


def test_the_nearest_miss_says_how_far_where_wanted_and_found():
    assert real("attention-split_qkv").find("fused_qkv").explain().splitlines() == [
        "0 matches: fused_qkv",
        "The nearest miss matches 3 ops:",
        "  MatMul %11 in Layer0/Attention",
        "  SoftmaxInplace %13 in Layer0/Attention",
        "  MatMul %20 in Layer0/Attention",
        "It fails at input 0 of MatMul %11 in Layer0/Attention:",
        "  wanted Slice or Split",
        "  found  MatMul %8 in Layer0/Attention, giving f32[1 20 64]",
    ]


def test_a_wrong_last_op_is_overlooked():
    text = (
        small("a = Exp x", "b = Tanh a", "c = Abs b")
        .find(op("Neg", op("Tanh", op("Exp"))))
        .explain()
    )
    assert text.endswith("wanted Neg\n  found  Abs %2")


def test_nothing_is_called_a_near_miss_beside_matches_that_it_hardly_resembles():
    assert "miss" not in real("bert-checkpoint").find("attention").explain()


def test_an_extra_op_is_overlooked_too():
    ir = small("a = Exp x", "b = Tanh a", "c = Clip b", "d = Neg c", "e = Abs x", "f = Neg e")
    text = ir.find(op("Neg", op("Tanh", op("Exp")))).explain()
    assert "matches 3 ops" in text and "found  Clip %2" in text


@pytest.mark.parametrize("with_baseline", [True, False])
def test_one_broken_layer_of_three_is_the_one_shown(with_baseline):
    def break_layer_1(ops):
        next(op for op in ops if op["name"] == "1/Softmax")["type"] = "Sigmoid"

    ir = edited("bert-checkpoint-no_outlining", break_layer_1, with_baseline=with_baseline)
    text = ir.find("attention").explain()
    assert ("The baseline has 3: 0 new (+), 1 gone (-)." in text) == with_baseline
    assert "Softmax" in text.split("wanted")[1] and "found  Sigmoid %140 in 1" in text


x = value("x")


@pytest.mark.parametrize(
    "pattern, says",
    [
        (op("Sub", op("Relu", shape=(5,))), "found  Relu %0, with shape=(4,)"),
        (op("Sub", op("Relu", x), x), "wanted 'x' as before: p f32[4]"),
        (op("Sub", ..., value(computed=True)), "wanted a value with computed=True"),
        (op("Sub", ..., ..., ...), "wanted at least 3 inputs"),
        (op("Sub", op("Relu").feeding(op("Neg"))), "a value that also feeds Neg"),
        (op("Sub").where(lambda match: False), "wanted where=<lambda> to hold"),
        (op("Tanh"), "wanted Tanh\n  found  Relu %0"),
        (op("Div", op("Relu")), "The pattern ends in Div, and there is no such op."),
    ],
    ids=repr,
)
def test_each_kind_of_miss(pattern, says):
    assert says in small("a = Relu p", "b = Sub a q").find(pattern).explain()
