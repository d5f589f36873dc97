"""Small edits to a forward method's arithmetic, compiled here, and what they are called."""

from functools import lru_cache

import pytest

from harness.diff import compare

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.live_torch

from tests.child.torch_models import Calling, written  # noqa: E402

FORMULAS = {
    "base": lambda x, y, gate: (x * gate + y).tanh() + x,
    "halved": lambda x, y, gate: (x * 0.5 + y).tanh() + x,
    "doubled": lambda x, y, gate: (x * 2.0 + y).tanh() + x,
    "doubled by an int": lambda x, y, gate: (x * 2 + y).tanh() + x,
    "subtracted": lambda x, y, gate: (x * gate - y).tanh() + x,
}


class Gated(torch.nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula = formula
        self.first, self.second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)

    def forward(self, x, gate):
        x = self.first(x)
        return self.formula(x, self.second(x), gate).square().sum() + gate.sum()


@lru_cache(maxsize=None)
def capture(name):
    return written(Gated(FORMULAS[name]), torch.ones(2, 4), torch.ones(2, 4), train=True)


def test_a_number_in_place_of_a_tensor():
    (finding,) = compare(capture("base"), capture("halved")).major
    assert finding.summary.startswith("other = 0.5 added on")
    assert "loses operand 1" in " ".join(finding.consequences)
    (other,) = compare(capture("base"), capture("doubled")).major
    assert other.id != finding.id


def test_a_tensor_in_place_of_a_number():
    (finding,) = compare(capture("halved"), capture("base")).major
    assert "gains operand 1" in finding.summary
    assert "other = 0.5 dropped" in " ".join(finding.consequences)


def test_a_whole_number_is_the_same_as_a_float():
    (finding,) = compare(capture("doubled"), capture("doubled by an int")).findings
    assert (finding.severity, finding.risk) == ("minor", "none")


def test_unless_it_changes_the_dtype():
    counts = torch.ones(4, dtype=torch.int64)
    diff = compare(written(lambda x: x * 2, counts), written(lambda x: x * 2.0, counts))
    assert [finding.risk for finding in diff.major] == ["results"]


def test_one_of_two_additions_becomes_a_subtraction():
    (finding,) = compare(capture("base"), capture("subtracted")).major
    assert finding.summary.endswith("now calls sub in place of add")
    (finding,) = compare(capture("subtracted"), capture("base")).major
    assert finding.summary.endswith("now calls add in place of sub")


class Residual(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.branch = torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.branch(x.tanh()) + x


@pytest.mark.parametrize("layer", [torch.nn.Linear(4, 4), torch.nn.LayerNorm(4)])
def test_a_layer_that_is_skipped_is_no_bias_or_residual_that_is_gone(layer):
    def program(middle):
        layers = torch.nn.Linear(6, 4), Residual(), middle, torch.nn.Linear(4, 3)
        model = torch.nn.Sequential(*layers, Calling(lambda x: x.square().sum()))
        return written(model, torch.ones(2, 6), train=True)

    (finding,) = compare(program(layer), program(torch.nn.Identity())).major
    assert finding.summary == f"module 2: {type(layer).__name__} became Identity"
