import re

import pytest

import harness
from harness.errors import HarnessError
from harness.query.health import RULES, examine, ignored_rules
from tests.query.programs import edited, real, small, torch_bert, written
from tests.recordings import BASELINES, SDKS, recording_text

HALF = "FLOAT16"


def only(program, rule):
    (problem,) = [problem for problem in examine(program) if problem.rule == rule]
    return problem


def first(ops, op_type):
    return next(op for op in ops if op["type"] == op_type)


def errors(program):
    return [problem for problem in examine(program) if problem.severity == "error"]


def test_no_error_fires_on_any_real_file(real_files):
    for path in real_files:
        assert errors(harness.load(path, scheduled="same_program" not in path.parts)) == [], path


def test_no_error_fires_on_any_recording():
    cases = sorted(BASELINES.folder.glob("*/*/ir.json"))
    assert len(cases) > 160
    for path in cases:
        assert errors(harness.load(path)) == [], path


@pytest.mark.parametrize("name", ["encoder-explicit", "encoder-phased", "bert-checkpoint"])
def test_no_rule_fails_on_a_guess(name):
    names = {}
    nameless = re.sub(
        r'(?<=\{"name":")[^"]*',
        lambda match: f"t{names.setdefault(match[0], len(names))}",
        recording_text("3.4", name),
    )
    program = harness.load(nameless)
    assert any(tensor.guessed for tensor in program.tensors)
    assert examine(program) == ()


@pytest.mark.parametrize("sdk", SDKS)
@pytest.mark.parametrize("name", ["bert-checkpoint", "encoder-explicit", "encoder-phased"])
def test_sound_programs_have_no_problem(name, sdk):
    assert examine(real(name, sdk)) == ()


def test_a_sound_torch_program_has_no_problem():
    assert examine(torch_bert()) == ()


def test_a_stash_without_its_restore():
    program = edited("encoder-pipelined", lambda ops: ops.remove(first(ops, "RestoreInplace")))
    problem = only(program, "unrestored-stash")
    assert (problem.severity, [op.type for op in problem.ops]) == ("error", ["Stash"])
    assert problem.summary.startswith("x is stashed")


def test_an_explicit_stash_without_its_restore():
    text = recording_text("3.4", "encoder-explicit").replace('"DynamicSliceInplace"', '"Other"')
    assert len(only(harness.load(text), "unrestored-stash").ops) == 3


def test_a_tensor_read_on_another_ipu():
    def drop_the_copy(ops):
        copy = first(ops, "IpuCopy")
        ops.remove(copy)
        for operand in (operand for op in ops for operand in op["inputs"]):
            if operand["name"] == copy["outputs"][0]["name"]:
                operand["name"] = copy["inputs"][0]["name"]

    problem = only(edited("encoder-pipelined", drop_the_copy), "missing-copy")
    assert problem.severity == "error"
    assert "is on IPU 0" in problem.summary and "on IPU 1 without a copy" in problem.summary


@pytest.mark.parametrize("key, wrong", [("__destIpu", "0"), ("__sourceIpus", "[1]")])
def test_a_copy_between_the_wrong_ipus(key, wrong):
    def redirect(ops):
        first(ops, "IpuCopy")["attributes"][key] = wrong

    assert only(edited("encoder-pipelined", redirect), "missing-copy")


def test_a_weight_read_on_two_ipus():
    ipus = {"a": {"__ipu_number": "0"}, "b": {"__ipu_number": "1"}}
    program = small("a = Relu w", "b = Tanh w", attributes=ipus)
    assert only(program, "missing-copy").summary.startswith("w is on IPU 0, but Tanh %1")


def test_a_use_before_its_producer_counts_only_in_a_schedule():
    graphs = written("b = Neg a", "a = Relu x")
    assert examine(harness.load(graphs)) == ()
    problem = only(harness.load(graphs, scheduled=True), "use-before-producer")
    assert problem.summary == (
        "Neg reads a at position 0 of maingraph, before Relu makes it at position 1"
    )
    assert {op.type for op in problem.ops} == {"Neg", "Relu"}


def test_the_attention_scale_that_3_1_sends_down_the_pipeline():
    assert examine(real("vit-train", "2.6")) == ()
    (problem,) = examine(real("vit-train", "3.1"))
    assert (problem.rule, problem.severity, problem.bytes) == ("pipelined-constant", "warning", 22)
    assert "2 stashes (16 B) and 3 copies (6 B a micro batch)" in problem.summary
    assert sorted(op.type for op in problem.ops) == ["IpuCopy"] * 3 + ["Stash"] * 2


def test_the_labels_that_3_4_passes_through_two_ipus():
    problem = only(real("vit-train", "3.4"), "relayed-copy")
    assert "input/1 int32[2] is copied to IPUs 1, 2, which only pass it on" in problem.summary
    assert problem.bytes == 16


@pytest.mark.parametrize(
    "dtypes, wasted",
    [
        ((HALF, "FLOAT", HALF), [16 + 8]),
        (("FLOAT", HALF, "FLOAT"), [8 + 16]),
        (("UINT8", HALF, "FLOAT"), []),
        (("FLOAT", "INT32", "FLOAT"), []),  # This one rounds.
    ],
)
def test_a_cast_that_undoes_a_cast(dtypes, wasted):
    start, middle, end = dtypes
    types = {"x": start, "a": middle, "b": middle, "c": end}
    program = small("a = Cast x", "b = Reshape a", "c = Cast b", "y = Relu c", dtypes=types)
    assert [(p.rule, p.bytes) for p in examine(program)] == [("undone-cast", n) for n in wasted]


def test_a_float32_product_among_float16_ones():
    lines = "a = MatMul x v", "b = Cast a", "c = MatMul b w"
    problem = only(small(*lines, dtypes=dict.fromkeys("xva", HALF)), "float32-matmul")
    assert ([op.name for op in problem.ops], problem.bytes) == (["c"], 16)
    assert examine(small("a = MatMul x v", "c = MatMul a w")) == ()


def test_float16_weights_whose_every_product_is_float32():
    program = small("a = Cast x", "b = Cast w", "c = MatMul a b", dtypes=dict.fromkeys("xw", HALF))
    assert only(program, "float32-matmul").summary.startswith("1 of 1 matrix product")


def test_rules_can_be_ignored_but_not_misspelt():
    vit = real("vit-train")
    assert [p.rule for p in examine(vit, ignore=["relayed-copy"])] == ["pipelined-constant"]
    assert ignored_rules({"ignore": list(RULES)}) == set(RULES)
    with pytest.raises(HarnessError, match="Did you mean 'relayed-copy'"):
        ignored_rules({"ignore": ["relayed_copy"]})
    with pytest.raises(HarnessError, match=r"\[tool.ir-harness.health\]"):
        ignored_rules({"ignored": []})
