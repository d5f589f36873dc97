import csv
import gzip
import json
import re
from collections import Counter

import pytest

from harness.dialects import load
from harness.dialects.popart.boundaries import find_boundary
from harness.dialects.popart.call_graph import CallGraph
from tests.recordings import CASES, DATA, SDKS, recording, recording_text


def joins(program):
    """Each called graph's sites, with the boundary that we work out for it."""
    call_graph = CallGraph(program.graphs)
    for graph, sites in call_graph.sites.items():
        if sites:
            yield graph, sites, find_boundary(call_graph.bodies[graph], sites)


def truth(path):
    tensors = {}
    for graph, side, tensor in csv.reader(
        gzip.decompress(path.read_bytes()).decode().splitlines(), delimiter="\t"
    ):
        tensors.setdefault((graph, side), []).append(tensor)
    return tensors


def test_joins_agree_with_the_compilers_own_boundaries():
    edges = Counter()
    for path in DATA.glob("boundaries/*/*.tsv.gz"):
        expected = truth(path)
        for graph, sites, boundary in joins(recording("3.4", path.name[: -len(".tsv.gz")])):
            kind = sites[0].op.type
            if kind == "Call":
                for side, found in (("in", boundary.inputs), ("out", boundary.outputs)):
                    for index, tensor in enumerate(expected.get((graph, side), ())):
                        edges[found.get(index) == tensor] += len(sites)
            else:
                assert not boundary.guessed
                for index, tensor in boundary.inputs.items():
                    right = expected[graph, "in"][index - (kind == "If")]
                    assert tensor == right
    print(f"{edges[True]:,} of {sum(edges.values()):,} edges through calls agree")
    assert edges[True] > 5000
    assert edges[False] == 0


def test_without_names_undecided_joins_are_marked_as_guesses():
    text = recording_text("3.4", "mlp-adamw")
    names = {}
    nameless = re.sub(
        r'(?<=\{"name":")[^"]*', lambda m: f"t{names.setdefault(m[0], len(names))}", text
    )
    program = load(nameless)
    assert any(tensor.guessed for tensor in program.tensors)
    assert "?" in str(program)
    assert not any(tensor.guessed for tensor in load(text).tensors)


def test_counts_are_of_ops_that_run():
    bert = recording("3.4", "bert-checkpoint")
    assert (len(bert.ops), bert.types()["MatMul"]) == (1002, 63)
    assert "Call" not in bert.types()
    assert sum(op.type == "MatMul" for op in bert.graphs["maingraph"]) == 9
    assert sum(op.type == "MatMul" and op.recomputed for op in bert.ops) == 18


@pytest.mark.parametrize("name", ["bert-checkpoint", "bert24-checkpoint"])
def test_inlining_recovers_what_outlining_hid(name):
    def placed(program):
        return Counter(
            (op.base_type, op.scope, op.ipu, op.stage, op.recomputed, op.cadence)
            for op in program.ops
            if op.family != "view"
        )

    outlined, flat = recording("3.4", name), recording("3.4", f"{name}-no_outlining")
    assert placed(outlined) == placed(flat)
    assert outlined.to_networkx().size() == flat.to_networkx().size()


def test_a_body_op_keeps_its_own_ipu_and_takes_its_sites_phase():
    program = recording("3.4", "encoder-phased")
    products = [op for op in program.ops if op.type == "MatMul"]
    assert {(op.scope[:6], op.ipu) for op in products} == {(f"Layer{n}", n % 2) for n in range(4)}
    assert {op.phase for op in products if op.calls} == {0, 2, 3, 4, 5, 6}


def test_explicit_pipelining_gets_stages_and_recomputation_from_names():
    program = recording("3.4", "encoder-explicit")
    products = [op for op in program.ops if op.type == "MatMul" and op.cadence == "micro_batch"]
    assert {(op.stage, op.ipu) for op in products} == {(0, 0), (1, 1), (2, 0)}
    assert Counter(op.stage for op in products if op.recomputed) == {1: 10, 2: 10}
    assert {op.cadence for op in program.ops if op.type == "SGD0VarUpdate"} == {"update"}


def test_loops_and_branches_are_regions():
    program = recording("3.4", "control_flow")
    assert [(r.kind, r.graph, r.owner.type, r.trips, r.guessed) for r in program.regions] == [
        ("loop", "loop_body", "Loop", 5, False),
        ("branch", "when_false", "If", None, False),
        ("branch", "when_true", "If", None, False),
    ]
    assert program.types()["MatMul"] == 1
    assert program.ops[-1].inputs[0].producer.type == "Loop"


def test_attributes_are_values():
    ops = {op.type: op for op in recording("3.4", "resnet-batch_norm").ops}
    assert ops["BatchNormalization"].attributes["unbiased_variance"] is True
    assert ops["BatchNormalization"].attributes["momentum"] == 0.9
    assert ops["MaxPool"].attributes["kernel_shape"] == (2, 2)
    assert (ops["MaxPool"].ipu, ops["MaxPool"].stage) == (0, None)
    with pytest.raises(AttributeError):
        ops["MaxPool"].ipu = 1
    with pytest.raises(TypeError):
        ops["MaxPool"].attributes["kernel_shape"] = ()


def test_operand_numbers_keep_their_gaps():
    update = next(op for op in recording("3.4", "mlp-adamw").ops if op.type == "AdamVarUpdate")
    assert update.input_indices == (0, 1, 4)
    assert update.input(4).name.startswith("learningRate")
    assert update.input(2) is None


def test_a_consumer_that_disagrees_about_a_tensor_stays_visible():
    graphs = json.loads(recording_text("3.4", "control_flow"))
    graphs["loop_body"][1]["inputs"][0]["type"] = "FLOAT16"
    assert load(graphs).ops[2].attributes["input 0 read as"] == "FLOAT16[8 8]"


def renumbered(text):
    """PopART numbers serial slices through a whole process, so count from the first."""
    seen = {}
    return re.sub(
        r"(?<=matmulSerialSlice:)\d+", lambda m: str(seen.setdefault(m[0], len(seen))), text
    )


@pytest.mark.parametrize("sdk", SDKS)
def test_recordings_are_the_compilers_bytes(shared, sdk):
    paths = list(shared.glob(f"ir/recorded/{sdk}/*/*.json.gz"))
    assert len(paths) >= len(CASES) - 2
    for path in paths:
        theirs = gzip.decompress(path.read_bytes()).decode()
        assert renumbered(recording_text(sdk, path.name[:-8])) == renumbered(theirs)
