"""Questions about the kernel level, on real captures."""

import json

import pytest

from harness.ir.stats import statistics
from harness.query import QueryError, queryable
from harness.query.health import examine
from tests.query.programs import LLAMA, capture_path, captured, edited_capture, real, torch_bert


def kernels_of(name):
    return captured(name).levels["kernels"]


def test_a_module_has_every_kernel_that_does_some_of_its_work():
    fused, unfused = kernels_of("norm_softmax-fused"), kernels_of("norm_softmax-unfused")
    assert fused.select(scope="0").one() is fused.select(scope="1").one()
    assert not unfused.select(scope="0") & unfused.select(scope="1")
    assert len(unfused.select("fused")) == 8


def test_kernels_by_the_ops_that_they_came_from():
    llama, kernels = captured(LLAMA), kernels_of(LLAMA)
    products = llama.select(family="matmul")
    assert kernels.select(computes=products) == kernels.select(computes="aten.mm")
    assert len(kernels.select("library", computes=products)) == len(products)
    assert len(kernels.select(source="silu", during="forward")) == 2
    assert len(kernels.select(value=1e-6, during="forward")) == 5
    recomputed = products.select(during="recomputed")
    assert len(kernels.select("library", during="recomputed")) == len(recomputed) > 0


def test_attention_is_all_that_falls_back():
    kernels = kernels_of(LLAMA)
    assert kernels.select("fallback") == kernels.select(family="attention")
    assert len(kernels.select("fallback")) == 2 * 3
    assert not kernels_of("norm_softmax-fused").select("fallback")


def test_what_only_names_memory_is_no_kernel_of_a_module():
    kernels = kernels_of(LLAMA)
    assert kernels.select("memory.concat")
    assert not kernels.select("memory", scope="model/layers/0")


@pytest.mark.parametrize(
    "ask, message",
    [
        (lambda k: k.select("fallbak"), "Did you mean 'fallback'"),
        (lambda k: k.select("aten.mm"), "kernels level never holds 'aten.mm'.*computes="),
        (lambda k: k.select(family="norm"), "never holds an op of the family 'norm'"),
        (lambda k: k.select(computes="aten.mmm"), "Did you mean 'aten.mm'"),
        (lambda k: k.select(computes="aten.gelu"), "takes it apart"),
        (lambda k: k.select(computes=k.select()), "ops of the first level"),
        (lambda k: k.select(attributes={"vectorized": False}), "Did you mean 'vectorised'"),
        (lambda k: captured(LLAMA).select(computes="aten.mm"), "for a lower level"),
        (lambda k: captured(LLAMA).levels["kernel"], "Did you mean 'kernels'"),
        (lambda k: torch_bert().levels["kernels"], "no kernels: an older ir-harness"),
        (lambda k: real("mlp-sgd").levels["kernels"], "no level 'kernels'. It has popart"),
    ],
)
def test_nothing_passes_by_accident(ask, message):
    with pytest.raises(QueryError, match=message):
        ask(kernels_of(LLAMA))


def test_a_level_that_could_not_be_had_says_why():
    def lose(capture):
        capture.update(levels={}, missing={"kernels": "max-autotune runs its kernels"})

    program = edited_capture("norm_softmax-fused", lose)
    assert program.levels.get("kernels") is None
    with pytest.raises(QueryError, match="no kernels: max-autotune runs its kernels"):
        program.levels["kernels"]


def test_a_failure_is_explained_by_the_baselines_kernels():
    now = queryable(
        captured("norm_softmax-unfused"), baseline=lambda: captured("norm_softmax-fused")
    )
    found = now.levels["kernels"].select(computes=now.select(scope="1"))
    assert "The baseline has 1:" in found.explain()


def test_a_conditional_has_its_branches_kernels():
    program = captured("custom_op_and_branch")
    kernels = program.levels["kernels"]
    assert [region.kind for region in kernels.regions] == ["branch", "branch"]
    assert kernels.select("control.cond").one() is kernels.select("library").one().region.owner
    assert statistics(program).unknown_costs == {"mine.twice.default": 1}
    assert statistics(kernels).unknown_costs == {"fallback.mine.twice": 1, "library.aten.mm": 1}


def test_frozen_weights_cost_the_same_flops():
    convolution, dense = 2 * 64 * 4 * 4 * 9, 2 * 256 * 8
    assert statistics(captured("frozen")).totals["flops"] == 2 * (convolution + dense)


def test_commands_take_a_level(cli):
    scalar, level = capture_path("softmax-scalar"), "--level=kernels"
    assert "= fused.reduction(input/input) bytes=1050624" in cli("show", scalar, level).output
    assert cli("find", scalar, level, "--attribute=vectorised=false", "--expect=1").exit_code == 0
    assert cli("find", scalar, level, "fallback", "--expect=0").exit_code == 0
    assert json.loads(cli("stats", scalar, level, "--json").output)["totals"]["kernels"] == 1
    assert cli("check", scalar, "--strict").exit_code == 0
    checked = cli("check", scalar, level, "--strict")
    assert (checked.exit_code, "1 kernel is not vectorised" in checked.output) == (1, True)
    assert cli("show", scalar, "--level=kernel").exit_code == 2


def test_only_a_fallback_that_inductor_might_have_compiled_is_a_warning():
    def rules(program):
        return [problem.rule for problem in examine(program.levels["kernels"])]

    def fall_back(capture):
        capture["levels"]["kernels"]["graphs"][0]["ops"][0]["type"] = "fallback.aten.sort"

    assert rules(captured("attention-fused")) == []
    assert rules(edited_capture("norm_softmax-fused", fall_back)) == ["fallback-kernel"]


def test_modules_that_ran_eagerly_are_named():
    (problem,) = [p for p in examine(captured("llama-left_to_eager")) if p.rule == "eager-module"]
    assert problem.severity == "warning"
    assert problem.summary.startswith("m/model/layers/0, m/model/layers/1 and part of m/model ran")
    assert "eager-module" not in {problem.rule for problem in examine(captured(LLAMA))}
