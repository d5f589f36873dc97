"""A loop of five trips around a product, then an `If`."""

import pytest

pytestmark = pytest.mark.compilers("poplar")


def test_loop_then_branch(capture, baseline):
    flow = capture("cases.control_flow.model:loop_then_branch")
    assert flow.ir.select("Loop").values("tripCountValue") == [5]
    assert flow.ir.select("MatMul", "Tanh").all(graph="loop_body")
    assert flow.ir.select("Relu").all(graph="when_true")
    assert flow.ir.select("Sigmoid").all(graph="when_false")
    assert flow.ir.select("MatMul").reaches(flow.ir.select("If"))
    baseline.check(flow)
