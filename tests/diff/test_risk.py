"""What each finding can affect, and ids that are safe to waive."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness
from harness.diff import compare
from harness.diff.element_order import permuted
from harness.diff.policy import Policy, Waiver, waiver_text
from harness.settings import tomllib
from tests.diff.edits import PROGRAMS, trial
from tests.diff.programs import Builder, real
from tests.recordings import BASELINES


def fx(*lines):
    """From lines such as ("y", "add", ["x"], {"other": 0}), on float32[4 4]."""

    def tensor(name):
        return {"name": name, "dtype": "float32", "shape": [4, 4]}

    ops = [
        {
            "type": f"aten.{kind}",
            "name": name,
            "inputs": dict(zip("012", inputs)),
            "outputs": {"0": tensor(name)},
            "attributes": attributes,
        }
        for name, kind, inputs, attributes in lines
    ]
    ops.append({"type": "output", "name": "out", "inputs": {"0": lines[-1][0]}, "outputs": {}})
    graph = {"name": "f", "backward": False, "sources": [tensor("x")], "saved": [], "ops": ops}
    return json.dumps({"ir_harness_torch": 1, "graph_breaks": 0, "graphs": [graph]})


def model(*, zero=True, residuals=(0, 1), addend=0):
    lines, x = [("start", "sin.default", ["x"], {})], "start"
    if zero:
        lines.append(("padded", "add.Tensor", [x], {"other": addend, "alpha": 1}))
        x = "padded"
    for n in range(2):
        lines.append((f"in{n}", "tanh.default", [x], {}))
        lines.append((f"f{n}", "mm.default", [f"in{n}", f"in{n}"], {}))
        x = f"f{n}"
        if n in residuals:
            lines.append((f"sum{n}", "add.Tensor", [x, f"in{n}"], {"alpha": 1}))
            x = f"sum{n}"
    return fx(*lines, ("end", "cos.default", [x], {}))


def judged(after, *ids):
    return Policy(waivers=[Waiver("known", each) for each in ids]).judge(compare(model(), after))


def test_adding_zero_is_no_risk_and_adding_one_is():
    (harmless,) = compare(model(), model(zero=False)).findings
    (harmful,) = compare(model(addend=1), model(zero=False)).findings
    assert (harmless.risk, harmful.risk) == ("none", "results")


def test_a_waiver_of_a_no_op_does_not_cover_a_residual():
    (no_op,) = compare(model(), model(zero=False)).findings
    (residual,) = compare(model(), model(residuals=[0])).findings
    assert no_op.released[0].id == residual.released[0].id == "d5be75f4"
    assert judged(model(residuals=[0]), no_op.id).failing
    (left,) = judged(model(zero=False, residuals=[0]), no_op.id).failing
    assert left.risk == "results"


def test_a_waiver_of_a_risk_to_results_covers_its_places_alone():
    diff = compare(model(), model(residuals=[0]))
    _, pasted = waiver_text(diff.findings).split("\n", 1)
    (waiver,) = tomllib.loads(pasted)["tool"]["ir-harness"]["diff"]["waivers"]
    assert not judged(model(residuals=[0]), waiver["finding"]).failing
    assert not judged(model(residuals=[0]), waiver["finding"]).warnings
    assert judged(model(residuals=[1]), waiver["finding"]).failing
    assert judged(model(residuals=[]), waiver["finding"]).failing


def test_a_released_id_waives_what_it_did_and_warns_with_narrower_ones():
    assert judged(model(zero=False), "d5be75f4").warnings == ()
    both = judged(model(zero=False, residuals=[0]), "d5be75f4")
    (warning,) = both.warnings
    assert not both.failing and len(both.waived) == 2
    assert all(finding.id in warning for finding, _ in both.waived)


@pytest.mark.parametrize(
    "fail_on, failing", [("any", 3), ("major", 3), ("cost", 2), ("results", 1), ("never", 0)]
)
def test_what_fails_can_be_set_by_risk(fail_on, failing):
    diffs = [
        compare(model(), model(zero=False)),
        compare(real("bert-no_checkpoint"), real("bert-checkpoint")),
        compare(model(), model(residuals=[0])),
    ]
    assert [diff.major[0].risk for diff in diffs] == ["none", "cost", "results"]
    assert sum(bool(Policy(fail_on).judge(diff).failing) for diff in diffs) == failing


def viewed(*steps, shape=(2, 4, 4), other=None):
    """A sum with x, after views. A step is a shape, or (shape, permutation or None)."""
    b = Builder()
    x = b.Relu(b.tensor("x", shape))
    for step in steps:
        if isinstance(step[0], int):
            x = b.Reshape(x, shape=step)
        else:
            perm = {"perm": f"[{' '.join(map(str, step[1]))}]"} if step[1] else {}
            x = b.Transpose(x, shape=step[0], **perm)
    b.Tanh(b.Add(x, b.tensor("y", other or b.forms[x][0]), shape=other))
    return b.done()


SQUARE = (2, 4, 4)


@pytest.mark.parametrize(
    "steps, severity, risk",
    [
        ([(8, 4), SQUARE], "minor", "none"),
        ([(SQUARE, (0, 2, 1)), (SQUARE, (0, 2, 1))], "minor", "none"),
        ([(8, 4), ((4, 8), None), ((8, 4), None), SQUARE], "minor", "none"),
        ([(SQUARE, None)], "minor", "results"),
        ([(SQUARE, (0, 2, 1))], "major", "results"),
        ([(8, 4), ((4, 8), None), SQUARE], "major", "results"),
    ],
)
def test_views_are_harmless_only_where_that_is_shown(steps, severity, risk):
    (finding,) = compare(viewed(), viewed(*steps)).findings
    assert (finding.severity, finding.risk) == (severity, risk)


def test_a_mask_that_is_broadcast_along_another_axis():
    row, column = (viewed(shape, shape=(4,), other=(4, 4)) for shape in ((1, 4), (4, 1)))
    (finding,) = compare(row, column).findings
    assert (finding.severity, finding.risk) == ("major", "results")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.data())
def test_the_order_of_elements_is_numpys(data):
    array, order = np.arange(24), ()
    for _ in range(3):
        shape = data.draw(st.sampled_from([(2, 3, 4), (4, 6), (2, 1, 12), (2, 2, 3, 2), (6, 2, 2)]))
        permutation = tuple(data.draw(st.permutations(range(len(shape)))))
        array, order = (
            array.reshape(shape).transpose(permutation),
            permuted(order, shape, permutation),
        )
        if order is None:
            return
        sizes, strides = zip(*order or [(24, 1)])
        assert list(array.flat) == [int(np.dot(index, strides)) for index in np.ndindex(sizes)]
        assert (order == ()) == (list(array.flat) == list(range(24)))


@pytest.mark.parametrize("name", PROGRAMS)
def test_other_ops_or_operands_are_a_risk_to_results(name):
    edits, diff, _ = trial(real(name), name, ["retype", "rewire", "insert"])
    assert edits and {finding.risk for finding in diff.major} == {"results"}


@pytest.mark.parametrize("case", ["vit.training", "vit.inference", "bert.pretraining"])
def test_sdk_3_1_only_shares_a_constant_and_changes_views(case):
    diff = harness.compare(*(BASELINES.folder / f"poplar-{v}-ipu2" / case for v in ("2.6", "3.1")))
    assert [(finding.id, finding.risk) for finding in diff.major] == [("637fb74e", "none")]
    assert "results" not in {finding.risk for finding in diff.findings}
