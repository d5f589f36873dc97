import json

import pytest

from tests.query.programs import written
from tests.recordings import BASELINES, CASES


def folder(name, sdk="3.4"):
    return BASELINES.open_set(f"poplar-{sdk}-ipu2").case_folder(CASES[name])


BERT = folder("bert-checkpoint")


@pytest.mark.parametrize(
    "arguments, count",
    [
        ("MatMul", 63),
        ("MatMul --ipu 0 --during forward", 3),
        ("MatMul --stage 1 --stage 2 --shape ...,96", 3),
        ("MatMul --shape [8,*,128] --scope 0 --during forward", 1),
        ("Softmax Gelu --exact --dtype float16 --ipu 1", 3),
        ("--family gather --attribute axis=0 --reads embeddings.word.weight", 1),
        ("attention --scope 1", 1),
        ("stashes --ipu 1", 5),
        ("checkpoints", 3),
        ("copies", 6),
        ("Conv", 0),
        ("Mine --custom-op Mine", 0),
    ],
)
def test_find_counts(cli, arguments, count):
    result = cli("find", BERT, *arguments.split(), "--json")
    answer = json.loads(result.output)
    assert (answer["count"], len(answer["found"])) == (count, count)
    assert result.exit_code == (0 if count else 1)
    assert cli("find", BERT, *arguments.split()).exit_code == result.exit_code


def test_find_prints_ops_then_the_count(cli):
    lines = cli("find", BERT, "Softmax").output.splitlines()
    assert len(lines) == 4 and "= SoftmaxInplace(" in lines[0] and lines[-1] == "3 ops: Softmax"


def test_find_can_expect_a_count_or_absence(cli):
    assert cli("find", BERT, "Conv", "--expect", 0).exit_code == 0
    result = cli("find", BERT, "stashes", "--expect", 6)
    assert result.exit_code == 1 and "Expected 6." in result.output


def test_find_shows_the_nearest_miss(cli):
    result = cli("find", folder("attention-split_qkv"), "fused_qkv")
    assert result.exit_code == 1 and "The nearest miss" in result.output


@pytest.mark.parametrize(
    "arguments, says",
    [
        ("Matmul", "Did you mean 'MatMul'"),
        ("matmul", "Did you mean 'MatMul'"),
        ("softmax", "Did you mean 'Softmax'"),
        ("feed-forward", "Did you mean 'feed_forward'"),
        ("attention MatMul", "alone"),
        ("stashes --dtype float16", "--dtype does not apply"),
        ("MatMul --shape 1,a", "'a' is not a size"),
        ("MatMul --attribute axis", "looks like axis=0"),
        ("MatMul --ipu 9", "no IPU 9"),
    ],
)
def test_find_refuses_in_one_line(cli, arguments, says):
    result = cli("find", BERT, *arguments.split())
    assert result.exit_code == 2 and says in result.output and result.output.count("\n") == 1


def test_check_passes_with_warnings_unless_strict(cli):
    vit = folder("vit-train", "3.1")
    result = cli("check", vit)
    assert result.exit_code == 0
    assert result.output.startswith("warning [pipelined-constant] the constant 0.25 (f16[]) takes")
    assert cli("check", vit, "--strict").exit_code == 1
    assert cli("check", vit, "--strict", "--ignore", "pipelined-constant").exit_code == 0
    (problem,) = json.loads(cli("check", vit, "--json").output)["problems"]
    assert (problem["bytes"], len(problem["ops"])) == (22, 5)


def test_check_exits_1_on_an_error(cli):
    result = cli("check", "-", stdin=json.dumps(written("s = Stash x")))
    assert result.exit_code == 1 and "1 error and 0 warnings in 1 op." in result.output


def test_check_judges_order_only_when_told_that_it_is_the_schedule(cli):
    text = json.dumps(written("b = Neg a", "a = Relu x"))
    result = cli("check", "-", stdin=text)
    assert result.exit_code == 0 and "pass --scheduled" in result.output
    assert cli("check", "-", "--scheduled", stdin=text).exit_code == 1


def test_both_read_the_projects_settings(cli, tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.ir-harness]\ncustom-ops = ["Mine"]\nhealth.ignore = ["pipelined-constant"]\n'
    )
    monkeypatch.chdir(tmp_path)
    assert cli("find", BERT, "Mine", "--expect", 0).exit_code == 0
    assert cli("check", folder("vit-train", "3.1"), "--strict").exit_code == 0
