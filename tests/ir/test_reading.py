"""The same Program from every form of the same IR, and one clear line for anything else."""

import gc
import gzip
import json
from pathlib import Path

import pytest

import harness
from harness.dialects import load
from harness.errors import HarnessError
from harness.ir import Op, limits
from tests.recordings import BASELINES, DATA, recording, recording_text

LOG = "[04:50:39.077] [poptorch:cpp] [debug] "


def facts(program):
    """All that a Program says, in no order."""
    return sorted(
        repr((op.type, op.name, op.scope, op.inputs, op.outputs, dict(op.attributes)))
        + repr((op.ipu, op.stage, op.phase, op.recomputed, op.region and op.region.graph))
        for op in program.ops
    )


def old_keys(text):
    return text.replace('","inputs":[', '","version":"1","domain":"ai.onnx","inputs":[')


FORMS = {
    "bytes": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "bom": lambda text: text.encode("utf-8-sig"),
    "bom as text": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 with no mark": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: (text + "\n").replace("\n", "\r\n").encode(),
    "sdk 2.3": old_keys,
    "log": lambda text: f"{LOG}constantWeights\r\n{LOG}Popart IR: {text}\n{LOG}done\n",
    "log that ends with it": lambda text: f"Graph compilation: 0%{LOG}Popart IR: {text}",
}
JSON_FORMS = {
    "dict": lambda graphs: graphs,
    "compact": json.dumps,
    "pretty": lambda graphs: json.dumps(graphs, indent=2).replace("\n", "\r\n"),
    "sorted": lambda graphs: json.dumps(graphs, sort_keys=True, indent=1),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["mlp-lamb", "named-quote", "named-newline", "named-markup"])
def test_every_encoding_gives_the_same_program(name, form):
    assert facts(load(FORMS[form](recording_text("3.4", name)))) == facts(recording("3.4", name))


@pytest.mark.parametrize("form", JSON_FORMS)
@pytest.mark.parametrize("name", ["control_flow", "named-graph", "encoder-explicit"])
def test_rewritten_json_gives_the_same_program(name, form):
    graphs = json.loads(recording_text("3.4", name))
    assert facts(load(JSON_FORMS[form](graphs))) == facts(recording("3.4", name))


def test_a_renamed_root_is_found_among_uncalled_branches():
    graphs = json.loads(recording_text("3.4", "control_flow"))
    graphs["zebra"] = graphs.pop("maingraph")
    program = load(graphs)
    assert next(iter(program.graphs)) == "zebra"
    assert facts(program) == facts(recording("3.4", "control_flow"))


@pytest.mark.parametrize(
    "kind, name",
    [
        ("quote", 'the "first" layer'),
        ("backslash", "blocks\\new\\x0"),
        ("newline", "two\nlines"),
        ("markup", "</script><b>=1+1 层é"),
    ],
)
def test_unescaped_names_are_read_exactly(kind, name):
    assert [op.name for op in recording("3.4", f"named-{kind}").ops][2] == name


@pytest.mark.parametrize("name", ["a\\nb\\t", 'a","b', '"}]', "ends with \\", "\\u0041", "a\rb"])
def test_any_text_can_be_an_op_tensor_or_graph_name(name):
    text = recording_text("3.4", "named-plain")
    text = text.replace('"layer"', f'"{name}"').replace('"x"', f'"{name}"')
    program = load(text.replace('"maingraph"', f'"{name}"'))
    assert (program.ops[2].name, program.ops[0].inputs[0].name, *program.graphs) == (name,) * 3


def test_properly_escaped_json_is_not_read_as_popart_wrote_it():
    graphs = json.loads(recording_text("3.4", "named-plain"))
    graphs["maingraph"][2]["name"] = 'a\n"b"'
    assert load(json.dumps(graphs, separators=(",", ":"))).ops[2].name == 'a\n"b"'


def test_a_dump_in_id_order_is_put_in_dataflow_order():
    dump = load(DATA / "same_program/encoder-pipelined.json.gz")
    assert dump.reordered
    assert dump.types() == recording("3.4", "encoder-pipelined").types()
    edges = [(t.producer.index, op.index) for op in dump.ops for t in op.inputs if t.producer]
    assert all(producer < consumer for producer, consumer in edges)
    assert len(edges) == recording("3.4", "encoder-pipelined").to_networkx().number_of_edges()


def test_every_real_file_loads(real_files, cli):
    paths = real_files
    for path in paths:
        assert json.loads(cli("stats", path, "--json").output)["types"] == load(path).types()


def test_standard_input(cli):
    result = cli("stats", "-", "--json", stdin=FORMS["gzip"](recording_text("3.4", "named-plain")))
    assert json.loads(result.output)["types"] == {
        "ReshapeInplace": 3,
        "MatMul": 1,
        "ReluInplace": 1,
    }


def test_a_log_of_two_programs_asks_which(tmp_path):
    path = tmp_path / "log"
    path.write_text(
        "".join(FORMS["log"](recording_text("3.4", n)) for n in ("mlp-sgd", "mlp-lamb"))
    )
    with pytest.raises(HarnessError, match=r"2 different programs.*#1 to #2"):
        load(path)
    assert load(f"{path}#2").types() == recording("3.4", "mlp-lamb").types()


def op(type_, inputs=(), outputs=(), **attributes):
    return {
        "type": type_,
        "name": "",
        "inputs": [
            {"name": name, "shape": "[1]", "type": "FLOAT", "index": str(index)}
            for index, name in enumerate(inputs)
        ],
        "outputs": [{"name": name, "index": str(index)} for index, name in enumerate(outputs)],
        "attributes": attributes,
    }


def doubling(depth):
    graphs = {f"g{n}": [op("Call", callee=f"g{n + 1}")] * 2 for n in range(depth)}
    return {"maingraph": [op("Call", callee="g0")], **graphs, f"g{depth}": [op("Init")]}


def edited(old, new):
    return recording_text("3.4", "named-plain").replace(old, new)


REAL = recording_text("3.4", "mlp-sgd").encode()


def nested(depth):
    graphs = {
        f"g{n}": [op("Call", [f"g{n}/x"], [f"g{n}/y"], callee=f"g{n + 1}")]
        for n in range(depth - 1)
    }
    last = f"g{depth - 1}"
    graphs[last] = [op("Sin", [f"{last}/x"], [f"{last}/y"])]
    graphs["maingraph"] = [op("Init", "", "x"), op("Call", "x", "y", callee="g0"), op("Cos", "y")]
    return graphs


BAD_INPUT = [
    (b"unavailable (Cached executable)\n", "enableExecutableCaching(None)"),
    (b"popart_runtime_error: There is no executatable", "enableEngineCaching = False"),
    (b"", "empty. If PopART returned that: an executable cache hit"),
    (b"unavailable (No IPUs used)", "no op on an IPU"),
    (b"No built executable", "not compiled"),
    (REAL[:5000], "truncated"),
    (REAL[: REAL.index(b"}},") + 2], "truncated"),
    (recording_text("3.4", "named-quote")[:-300], "truncated"),
    (gzip.compress(REAL)[:500], "gzip data is truncated"),
    (b'{"name": "left-pad"}', "not PopART IR"),
    (b"[1, 2]", "not PopART IR"),
    (b"{}", "no graph"),
    (b'{"a": [],\n oops}', "on line 2"),
    (b"\x08\x07\x12\x07pytorch", "an ONNX model"),
    (b"Hello", "DEBUG_IR"),
    (REAL.replace(b"body", b"b\xf6dy"), "neither UTF-8"),
    (REAL.replace(b'"tileSet":"0"', b'"tileSet":"\xe9"'), "op are damaged"),
    (edited("[4 4]", "4x4"), "'4x4' is not a shape"),
    (edited('"type":"FLOAT"', '"type":"FLAOT"'), "'FLAOT' is not a dtype"),
    (edited('"index":"1"', '"index":"0"'), "not distinct"),
    (edited('"__ipu_number":"none"', '"__ipu_number":"x"'), "__ipu_number is 'x'"),
    ({"maingraph": [{**op("Add"), "attributes": []}]}, "not an object"),
    ({"maingraph": [op("Call", callee="gone")]}, "missing callee, 'gone'"),
    ({"maingraph": [op("Call", callee="a")], "a": [op("Call", callee="a")]}, "recursion: 'a'"),
    ({"a": [op("Call", callee="b")], "b": [op("Call", callee="a")]}, "recursion"),
    ({"maingraph": [op("Sin", "a", "b"), op("Sin", "b", "a"), op("Cos", "a")]}, "cycle, through"),
    ({"maingraph": [op("Sin", "a", "b"), op("Cos", "a", "b")]}, "two ops produce the tensor 'b'"),
    (doubling(60), f"limit of {limits.MAX_OPS:,} ops"),
    (doubling(20), "ops with calls inlined"),
    (edited("[4 4]", f"[{'9 ' * 400}]"), "limit of 64 dimensions"),
    (edited("[4 4]", f"[{'9' * 5000} 4]"), "elements in a tensor"),
    (edited("[4 4]", "x" * 10**6), "is not a shape"),
    (edited('"none"', "[" * 100 + "]" * 100), "limit of 64 levels of nesting"),
    (nested(65), "limit of 64 levels of nested calls"),
]


@pytest.mark.parametrize("content, cause", BAD_INPUT, ids=[cause for _, cause in BAD_INPUT])
def test_bad_input_gets_one_line_that_names_the_file_and_the_cause(cli, tmp_path, content, cause):
    path = tmp_path / "ir.json"
    content = json.dumps(content) if isinstance(content, dict) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    result = cli("stats", path)
    (line,) = result.output.splitlines()
    assert result.exit_code == 2
    assert line.startswith(f"harness: {path}: ")
    assert cause in line and len(line) < 600


def test_a_missing_file_and_a_folder_are_named(cli, tmp_path):
    assert "gone: No such file" in cli("stats", tmp_path / "gone").output
    assert "this is a folder" in cli("stats", tmp_path).output


def test_the_size_limit_holds_after_gunzip(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with pytest.raises(HarnessError, match="limit of 10,000 bytes after gunzip"):
        load(gzip.compress(REAL))


@pytest.mark.parametrize(
    "limit, cause", [("MAX_OPERANDS", "operands"), ("MAX_BYTES", "bytes"), ("MAX_OPS", "ops")]
)
@pytest.mark.parametrize("name", ["mlp-sgd", "torch-bert-checkpoint"])
def test_limits_hold_in_every_dialect(monkeypatch, limit, cause, name):
    text = REAL if name == "mlp-sgd" else Path(__file__).with_name(f"{name}.json.gz")
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(HarnessError, match=f"over the limit of 1 {cause}"):
        load(text)


@pytest.mark.parametrize(
    "rewrite", [bytes, lambda ir: json.dumps(json.loads(ir), indent=1, sort_keys=True).encode()]
)
@pytest.mark.parametrize(
    "layout",
    [
        b"{'lr': 0.1}\n[debug] Popart IR: @\n",
        b'{"lr": 0.1}\n[debug] Popart IR: @ \n[debug] done\n',
        b"[debug] Popart IR: @ and more",
        b"@\nDone\n",
        b"caf\xe9 compiling\n@\n@\n{}",
    ],
)
def test_ir_is_found_among_other_text(layout, rewrite):
    program = load(layout.replace(b"@", rewrite(REAL)))
    assert str(program) == str(load(REAL))
    assert program.scheduled == (b"Popart IR" in layout)


@pytest.mark.parametrize("case", ["poplar-3.4-ipu2", "torch-2.13-cpu"])
def test_a_capture_is_read_among_other_text_and_with_its_keys_sorted(case):
    (blob,) = (BASELINES.folder / case / "mlp.training-optimizer=sgd").glob("ir.*.json.gz")
    text = gzip.decompress(blob.read_bytes())
    for edited_text in (
        b"# IR\n" + text + b"\nDone\n",
        json.dumps(json.loads(text), sort_keys=True),
    ):
        assert harness.compare(text, edited_text).equal


def test_a_second_program_after_the_first_is_not_ignored():
    with pytest.raises(HarnessError, match="2 different programs"):
        load(REAL + b"\n" + recording_text("3.4", "mlp-lamb").encode())


@pytest.mark.parametrize("name", ["mlp-sgd", "named-quote", "named-backslash"])
def test_ir_that_was_dumped_as_a_json_string(tmp_path, name):
    text, path = recording_text("3.4", name), tmp_path / "ir.json"
    path.write_text(json.dumps(text))
    assert str(load(path)) == str(load(text))


def test_calls_nest_as_deep_as_the_limit():
    assert list(harness.load(nested(64)).to_networkx().edges()) == [(0, 1), (1, 2)]


def test_an_unusual_execution_context_is_not_lost():
    text = recording_text("3.4", "mlp-sgd")
    moved = text.replace('"Normal"', '"WeightsFromHostFragment"', 1)
    assert moved != text
    (finding,) = harness.compare(text, moved).findings
    assert "WeightsFromHostFragment" in finding.summary


def test_compare_takes_a_stored_case_as_load_does():
    old, new = (BASELINES.folder / f"poplar-{sdk}-ipu2/vit.training" for sdk in ("3.1", "3.4"))
    assert harness.compare(old, old).equal
    assert harness.compare(old, str(new)).major


def test_a_program_is_freed():
    def live_ops():
        gc.collect()
        return sum(type(each) is Op for each in gc.get_objects())

    text, before = recording_text("3.4", "mlp-sgd"), live_ops()
    load(text)
    assert live_ops() <= before
