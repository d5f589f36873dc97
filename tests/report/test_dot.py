import json
import xml.etree.ElementTree as ET

import pytest

from harness.dialects import load
from harness.report.dot import to_dot
from harness.text import printable
from tests.recordings import recording
from tests.report.nights import NASTY, named


def test_each_input_is_one_edge_even_where_its_producer_is_left_out():
    ops = [op for op in recording("3.4", "vit-train").ops if op.family == "matmul"]
    lines = to_dot(ops).splitlines()
    assert sum(" -> " in line for line in lines) == sum(len(op.inputs) for op in ops)
    assert sum('label="MatMul' in line and " op" in line for line in lines) == len(ops)


def test_graphviz_reads_the_same_graph(graphviz):
    program = recording("3.4", "mlp-sgd")
    graph = json.loads(graphviz(to_dot(program.ops), "json0"))
    names = {node["_gvid"]: node["name"] for node in graph["objects"]}
    edges = sorted((names[edge["tail"]], names[edge["head"]]) for edge in graph["edges"])
    expected = sorted((f"op{a}", f"op{b}") for a, b, _ in program.to_networkx().edges)
    assert [edge for edge in edges if edge[0].startswith("op")] == expected


@pytest.mark.parametrize("kind", ["quote", "backslash", "newline", "markup", "nasty"])
def test_graphviz_draws_names_as_they_are(graphviz, kind):
    program = load(named(NASTY)) if kind == "nasty" else recording("3.4", f"named-{kind}")
    picture = ET.fromstring(graphviz(to_dot(program.ops), "svg"))
    drawn = {text.text for text in picture.iter("{http://www.w3.org/2000/svg}text")}
    assert {printable(op.name) for op in program.ops if op.name} <= drawn
