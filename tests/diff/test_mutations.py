"""No field of the IR can change unseen. benchmarks/diff_mutations.py tries more programs."""

import json

import pytest

from harness.dialects import load
from harness.diff import compare
from tests.diff.mutations import mutants, outcome
from tests.diff.programs import captured, real
from tests.recordings import recording_text


@pytest.mark.parametrize("name, types", [("control_flow", None), ("mlp-lamb", {"Call"})])
def test_every_field_counts(name, types):
    changes = mutants(recording_text("3.4", name), set(), types)
    outcomes = {kind: outcome(real(name), text) for kind, text in changes}
    assert len(outcomes) > 50
    assert not [kind for kind, result in outcomes.items() if result in ("equal", "unnamed")]


def test_a_transpose_that_lost_its_operand_is_a_finding():
    name, types = "mlp-sgd", {"Transpose", "TransposeInplace"}
    changes = mutants(recording_text("3.4", name), set(), types)
    lost = [text for (_, what, _), text in changes if what == "inputs[0] dropped"]
    assert lost and {outcome(real(name), text) for text in lost} == {"major"}


def test_every_field_of_a_torch_capture_counts():
    document = json.loads(captured("mlp-base"))
    program = load(document)
    ops = {op["type"]: op for graph in document["graphs"] for op in graph["ops"]}
    tensors = [document["graphs"][0]["sources"][0], *(op["outputs"]["0"] for op in ops.values())]
    changes = [(tensor, "dtype", "int16") for tensor in tensors]
    changes += [(tensor, "role", "other") for tensor in tensors]
    changes += [(tensor, "shape", [7, 7]) for tensor in tensors]
    changes += [(graph, "backward", not graph["backward"]) for graph in document["graphs"]]
    changes += [(graph, "saved", graph["saved"][1:]) for graph in document["graphs"][1:]]
    for op in ops.values():
        changes += [(op, "type", f"{op['type']}2"), (op, "recomputed", not op.get("recomputed"))]
        changes += [(op, "calls", ["region"])]
        changes += [(op["attributes"], key, "other") for key in op.get("attributes", ())]
    assert len(changes) > 100
    for holder, key, value in changes:
        original = dict(holder)
        holder[key] = value
        assert outcome(program, document) in ("major", "minor"), (key, original)
        holder.clear()
        holder.update(original)


def with_a_call_changed(change):
    graphs = json.loads(recording_text("3.4", "mlp-lamb"))
    change([op for op in graphs["maingraph"] if op["type"] == "Call"][-1])
    return compare(real("mlp-lamb"), graphs)


@pytest.mark.parametrize("key, old", [("__ipu_number", "0"), ("schedulePriority", "0.000000")])
def test_what_a_call_says_of_itself_is_a_minor_finding(key, old):
    (finding,) = with_a_call_changed(lambda call: call["attributes"].update({key: "1"})).findings
    assert finding.severity == "minor"
    assert finding.summary.startswith(f"a Call's {key} {old} -> 1")


def test_a_call_that_contradicts_the_shape_of_its_input():
    assert "[7 7]" in str(with_a_call_changed(lambda call: call["inputs"][0].update(shape="[7 7]")))


def test_both_values_of_a_repeated_key_count():
    text = recording_text("3.4", "mlp-sgd")
    key = '"partialsType":"MatMulPartialsType::'
    assert compare(text, text.replace(f"{key}FLOAT", f"{key}HALF", 1)).major


def test_a_graph_break_counts():
    document = {**json.loads(captured("mlp-base")), "graph_breaks": 1}
    (finding,) = compare(captured("mlp-base"), document).major
    assert finding.summary == "graph breaks 0 -> 1"
