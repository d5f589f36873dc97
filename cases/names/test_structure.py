"""PopART writes names into its JSON unescaped. They must still be read exactly."""

import pytest

NAMED = "cases.names.model:named"

NAMES = {
    "plain": "layer",
    "quote": 'the "first" layer',
    "backslash": "blocks\\new\\x0",
    "newline": "two\nlines",
    "markup": "</script><b>=1+1 层é",
}

pytestmark = pytest.mark.compilers("poplar")


@pytest.mark.parametrize("kind", NAMES)
def test_an_op_keeps_its_name(capture, baseline, kind):
    named = capture(NAMED, kind=kind)
    assert named.ir.select("MatMul").values("name") == [NAMES[kind]]
    baseline.check(named)


def test_the_root_graph_can_be_renamed(capture, baseline):
    named = capture(NAMED, kind="graph")
    assert named.ir.select().all(graph="my_model")
    baseline.check(named)
