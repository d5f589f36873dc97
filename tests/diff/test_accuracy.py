"""Known edits to real programs. benchmarks/diff_accuracy.py makes many more."""

import random

import pytest

from harness.diff import compare
from tests.diff.edits import CARRIERS, EDITS, PROGRAMS, Editor, mistakes, trial
from tests.diff.programs import real


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_edit_is_reported_exactly(name):
    for seed, edit in enumerate(EDITS):
        edits, diff, wrong = trial(real(name), seed, [edit])
        assert edits and not wrong, f"{edit}: {wrong}\n{diff}"


@pytest.mark.parametrize("name", PROGRAMS)
def test_several_edits_are_told_apart(name):
    edits, diff, wrong = trial(real(name), name, random.Random(name).sample(EDITS, 4))
    assert len(edits) > 1 and not wrong, f"{wrong}\n{diff}"


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_disguise_alone_is_no_change(name):
    assert trial(real(name), 0, [])[1].equal


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_found_amid_the_noise_of_outlining(edit):
    class ComputeEditor(Editor):
        def _is_clear(self, op):
            return op.family not in CARRIERS

    editor = ComputeEditor(real("bert-checkpoint-no_outlining"), random.Random(edit))
    editor.make(edit)
    after, copies = editor.result()
    (made,), (finding,) = editor.edits, compare(real("bert-checkpoint"), after).major
    assert finding.kind in made.kinds and finding.count == 1
    assert made.after is None or copies[made.after].index in finding.places[0].after


@pytest.mark.parametrize(
    ("name", "number", "seeds"),
    [
        pytest.param("resnet-batch_norm", 5, "5", id="one update retyped and another rewired"),
        pytest.param("resnet-batch_norm", 0, "5", id="an op retyped to an update"),
        pytest.param("torch-bert-checkpoint", 14, "6", id="a view retyped to its operand's type"),
        pytest.param("encoder-explicit", 38, "3", id="an op inserted before an unread copy"),
        pytest.param("attention-split_qkv", 10, "6", id="a weight next to an exchanged pair"),
        pytest.param("attention-split_qkv", 18, "3", id="two like results rewired"),
    ],
)
def test_hard_trials_of_the_benchmark(name, number, seeds):
    rng = random.Random(f"trial {number} of {name} in set {seeds}")
    names = rng.choices(EDITS, k=rng.randint(1, 4))
    edits, diff, wrong = trial(real(name), rng.random(), names)
    assert edits and not wrong, f"{wrong}\n{diff}"


def test_the_judge_can_fail():
    program = real("mlp-lamb")
    editor = Editor(program, random.Random(0))
    editor.make("retype")
    after, copies = editor.result()
    assert mistakes(compare(program, program), editor.edits, copies) == ["false equal"]
    assert mistakes(compare(program, after), [], copies)
    other = trial(program, 1, ["retype"])[1]
    assert any(text.startswith("missed") for text in mistakes(other, editor.edits, copies))
