"""Equal means the same but for names and order: never more, and never less."""

import json
import os
import random
import re
import subprocess
import sys

import networkx
import pytest

from harness.diff import compare
from tests.diff.programs import Builder, layers, real, renumbered, said, scrambled
from tests.recordings import BASELINES, CASES, recording_text

DEEPER_THAN_THE_STACK = 3_300


def test_subgraph_numbers_and_the_order_of_graphs_do_not_count():
    graphs = json.loads(renumbered(recording_text("3.4", "bert-checkpoint")))
    assert compare(real("bert-checkpoint"), dict(reversed(list(graphs.items())))).equal


def test_generated_ids_do_not_count():
    text = recording_text("3.4", "encoder-phased")
    shifted, count = re.subn(r'(bufferid":"|remoteBufferId=)(\d+)', r"\g<1>7\2", text)
    assert count > 20
    assert compare(text, shifted).equal


def dropouts(*ids):
    return layers(lambda b, x, n: b.Dropout(x, randomReferenceId=ids[n]), count=len(ids))


def test_which_ops_share_an_id_counts():
    assert compare(dropouts(1, 2, 1), dropouts(9, 5, 9)).equal
    (finding,) = compare(dropouts(1, 2, 1), dropouts(1, 2, 2)).major
    assert finding.summary == "Dropout sharing a random seed with other ops than before"


def test_the_schedule_counts_only_on_request():
    b = Builder()
    x = b.tensor("x")
    b.Add(b.Relu(x), b.Tanh(x))
    first, second, third = b.ops
    after = {"maingraph": [second, first, third]}
    assert compare(b.done(), after).equal
    assert compare(b.done(), b.done(), schedule=True).equal
    (finding,) = compare(b.done(), after, schedule=True).findings
    assert (finding.kind, finding.severity, finding.count) == ("schedule", "minor", 1)


def test_every_attribute_of_a_real_program_counts():
    graphs = json.loads(recording_text("3.4", "mlp-lamb"))
    # The main graph's come last, since a body takes some attributes from its call.
    ops = [op for ops in reversed(graphs.values()) for op in ops if op["type"] != "Call"]
    holders = {key: op["attributes"] for op in ops for key in op["attributes"]}
    assert len(holders) > 25
    for key in holders.keys() - {"scope", "__execution_context"}:
        old = holders[key][key]
        holders[key][key] = "YES" if key == "recompute" else "77"
        assert compare(real("mlp-lamb"), graphs).major, key
        holders[key][key] = old


def random_program(rng):
    """So small and so uniform that two are often the same."""
    b = Builder()
    tensors = [b.tensor("x"), b.tensor("y")]
    for _ in range(3):
        op_type, arity = rng.choice([("Add", 2), ("Reshape", 1), ("Stash", 1)])
        tensors.append(b.op(op_type, *rng.choices(tensors, k=arity)))
    return b.done()


def as_networkx(document):
    graph = networkx.DiGraph()
    for op in document["maingraph"]:
        output = op["outputs"][0]["name"]
        graph.add_node(output, type=op["type"])
        for operand in op["inputs"]:
            port = (output, operand["index"])
            graph.add_node(port, type=operand["index"])
            graph.add_edges_from([(operand["name"], port), (port, output)])
    return graph


def test_equality_is_isomorphism():
    rng = random.Random(0)
    programs = [random_program(rng) for _ in range(400)]
    programs.sort(key=lambda program: sorted(op["type"] for op in program["maingraph"]))
    answers = []
    for seed, (one, other) in enumerate(zip(programs, programs[1:])):
        same = networkx.is_isomorphic(as_networkx(one), as_networkx(other), lambda a, b: a == b)
        diff = compare(one, scrambled(other, seed))
        assert diff.equal == same
        assert "has no name" not in str(diff)
        answers.append(same)
    assert 10 < sum(answers) < 390


def odd_program(rng):
    """Ops that the diff knows by type, with operands and attributes that they should not have."""
    b = Builder()
    tensors = [b.tensor("x"), b.tensor("y", ()), b.tensor("z", (0, 4), "INT32")]
    types = "IpuCopy Stash Restore Transpose Detach MatMul Add Slice SGD0VarUpdate RemoteStore"
    names = "axes", "stashSize", "__sourceIpus", "__destIpu", "bufferid", "__collectiveCommGroup"
    for _ in range(10):
        attributes = {name: rng.choice(["1", "[0 1]", ""]) for name in rng.sample(names, 1)}
        inputs = rng.choices(tensors, k=rng.choice([0, 1, 1, 1, 2, 3]))
        tensors.append(b.op(rng.choice(types.split()), *inputs, **attributes))
        if rng.random() < 0.1:
            b.ops[-1]["outputs"] = []
    return b.done()


def test_odd_programs_differ_in_words():
    for seed in range(150):
        one, other = odd_program(random.Random(seed)), odd_program(random.Random(seed))
        other["maingraph"][-4:] = odd_program(random.Random(-1 - seed))["maingraph"][-4:]
        diff = compare(one, other)
        assert diff.findings and "has no name" not in str(diff), seed
        assert compare(one, scrambled(one)).equal, seed


def rings(*sizes):
    """Every op of one type has the same surroundings, however far one looks."""
    b = Builder()
    for ring, size in enumerate(sizes):
        tensors = [b.Relu(b.tensor(f"x{ring}/{n}")) for n in range(size)]
        for n in range(size):
            b.Add(tensors[n], tensors[n - 1])
    return b.done()


def test_programs_that_look_alike_everywhere():
    assert compare(rings(30, 30, 60, 120), scrambled(rings(120, 30, 60, 30))).equal
    assert said(compare(rings(200), scrambled(rings(100, 100))).findings)[0][:2] == ("rewired", 2)


def chain(b, size, marked, op_type="Relu"):
    x = b.tensor("x")
    for n in range(size):
        x = b.op(op_type, x, mark=int(n == marked))


def views(b, size, marked):
    chain(b, size, marked, "Transpose")


def fan(b, size, marked):
    x = b.tensor("x")
    for n in range(size // 2):
        b.Tanh(b.Relu(x), mark=int(n == marked))


def diamonds(b, size, marked):
    x = b.tensor("x")
    for n in range(size // 3):
        x = b.Add(b.Relu(x), b.Relu(x, mark=int(n == marked)))


def tree(b, size, marked):
    tensors = [b.tensor("x")]
    for n in range(size):
        tensors.append(b.Relu(tensors[n // 2], mark=int(n == marked)))


def islands(b, size, marked):
    for n in range(size // 2):
        b.Tanh(b.Relu(b.tensor(f"x{n}")), mark=int(n == marked))


@pytest.mark.parametrize("build", [chain, views, fan, diamonds, tree, islands])
def test_deep_and_symmetric_programs(build):
    plain, marked = Builder(), Builder()
    build(plain, DEEPER_THAN_THE_STACK, -1)
    build(marked, DEEPER_THAN_THE_STACK, 321)
    assert compare(plain.done(), scrambled(plain.done())).equal
    (finding,) = compare(plain.done(), scrambled(marked.done())).findings
    assert finding.count == 1 and finding.summary.startswith("mark 0 -> 1 on 1 of ")


def test_the_output_is_the_same_in_every_process():
    pairs = [
        ("2.6", "vit-train", "3.4", "vit-train"),
        ("3.4", "encoder-pipelined", "3.4", "encoder-phased"),
        ("3.4", "tied_gather-lamb-4_splits-plain", "3.4", "tied_gather-lamb-4_splits-fused"),
    ]
    folders = [
        str(BASELINES.open_set(f"poplar-{sdk}-ipu2").case_folder(CASES[name]))
        for pair in pairs
        for sdk, name in (pair[:2], pair[2:])
    ]
    script = (
        "import sys, harness; programs = iter(map(harness.load, sys.argv[1:]))\n"
        "for one in programs: print(harness.compare(one, next(programs)).to_json(pairs=True))"
    )
    command = [sys.executable, "-c", script, *folders]
    outputs = {
        subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "012"
    }
    assert len(outputs) == 1 and outputs.pop().count(b"'equal': False") == 3
