"""`harness diff`, as a user or a script meets it."""

import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness.diff import Kind
from harness.report.diff_text import escape
from tests.diff.programs import layers, scrambled
from tests.recordings import BASELINES, CASES, recording_text
from tests.report.nights import Night, recorded

ROOT = Path(__file__).parents[2]
MANUAL = ROOT / "docs/diff.md"
RELU, GELU = layers(count=3), layers(lambda b, x, n: b.Gelu(x), count=3)
IN_PLACE = layers(lambda b, x, n: b.ReluInplace(x), count=3)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, document):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(document), "utf-8")
    return name


def stored(sdk, name):
    return BASELINES.open_set(f"poplar-{sdk}-ipu2").case_folder(CASES[name])


def baseline_set(sdk, *names):
    for name in names:
        shutil.copytree(stored(sdk, name), Path(sdk, stored(sdk, name).name))
    return sdk


@pytest.mark.parametrize(
    "after, options, code",
    [
        (scrambled(RELU), [], 0),
        (IN_PLACE, [], 1),
        (IN_PLACE, ["--fail-on", "major"], 0),
        (GELU, ["--fail-on", "major"], 1),
        (GELU, ["--fail-on", "never"], 0),
    ],
)
def test_exit_codes(cli, after, options, code):
    assert cli("diff", write("a", RELU), write("b", after), *options).exit_code == code


def test_python_gives_the_same_text(cli):
    output = cli("diff", write("a", RELU), "-", stdin=json.dumps(GELU)).output
    assert output.startswith(f"{harness.compare(RELU, GELU)}\n\nTo waive")


def test_json(cli):
    document = json.loads(cli("diff", write("a", RELU), write("b", GELU), "--json").output)
    (finding,) = document["findings"]
    assert document["equal"] is False and "pairs" not in document
    assert document["ops"] == {"added": {"Gelu": 3}, "removed": {"Relu": 3}, "changed": {}}
    assert {key: finding[key] for key in ("kind", "severity", "count", "summary")} == {
        "kind": "replaced",
        "severity": "major",
        "count": 3,
        "summary": "Relu replaced by Gelu",
    }
    assert finding["places"][1] == {"before": [5, 6], "after": [5, 6], "where": "layer1/Gelu"}
    same = json.loads(cli("diff", "a", "a", "--json").output)
    assert same["equal"] is True and same["findings"] == []


def test_the_pairing_on_request(cli):
    pairs = json.loads(cli("diff", write("a", RELU), write("b", GELU), "--pairs").output)["pairs"]
    assert pairs == [[n, n] for n in range(13) if n % 4 != 1]


def test_markdown_and_html(cli):
    result = cli("diff", write("a", RELU), write("b", GELU), "--markdown", "--html", "out/a.html")
    assert "#### Major\n\n- **replaced**: Relu replaced by Gelu, 3 times" in result.output
    assert "Relu replaced by Gelu" in Path("out/a.html").read_text("utf-8")


def test_long_lists_are_cut_unless_all_is_asked_for(cli):
    files = write("a", layers(count=30)), write("b", layers(lambda b, x, n: b.op(f"F{n}", x), 30))
    for options in ([], ["--markdown"]):
        assert "and 5 more findings" in cli("diff", *files, *options).output
        assert cli("diff", *files, *options, "--all").output.count("replaced by") == 30


@pytest.mark.parametrize("environment, coloured", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_only_on_a_terminal(cli, environment, coloured):
    pty = pytest.importorskip("pty")
    arguments = ["diff", write("a", RELU), write("b", GELU)]
    assert "\x1b" not in cli(*arguments).output
    ours, theirs = pty.openpty()
    environment = {**os.environ, "NO_COLOR": "", "PYTHONPATH": str(ROOT), **environment}
    subprocess.run([sys.executable, "-m", "harness", *arguments], stdout=theirs, env=environment)
    output = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert b"Relu replaced" in output and (b"\x1b[31mmajor" in output) == coloured


def test_hostile_names_stay_text(cli):
    name = "\x1b[2J<img src=x>[a](http://b)\n# @all `" + "long" * 5000
    before, after = layers(count=1), layers(lambda b, x, n: b.op(name, x, **{name: name}), 1)
    after["maingraph"][0]["attributes"][name] = name
    files = write("a", before), write("b", after)
    text = cli("diff", *files, "--all").output
    assert "\x1b" not in text and max(map(len, text.splitlines())) <= 100 and len(text) < 3000
    markdown = cli("diff", *files, "--markdown").output
    assert "&lt;img" in markdown and not re.search(r"<img|[^\\]\]\(|^# |[^`]@all", markdown, re.M)
    for finding in json.loads(cli("diff", *files, "--json").output)["findings"]:
        assert finding["summary"].isprintable()


@pytest.mark.parametrize(
    "text, escaped",
    [
        ("output_norm/Add:0 -> 2", "output_norm/Add:0 -> 2"),
        ("__a__ *b* ~c~ $d$ |", r"\_\_a\_\_ \*b\* \~c\~ \$d\$ \|"),
        ("@team #12 :tada:", "`@team` `#12` `:tada:`"),
        ("- www.a.test http://b &lt;", r"\- www\.a.test http\://b &amp;lt;"),
    ],
)
def test_markdown_escapes(text, escaped):
    assert escape(text) == escaped


def test_baseline_sets_show_a_finding_once(cli):
    fused = [name for name in CASES if name.endswith("1_splits-fused")]
    before = baseline_set("3.1", *fused, "mlp-sgd", "named-plain")
    after = baseline_set("3.4", *fused, "named-plain", "named-quote")
    result = cli("diff", before, after)
    assert result.exit_code == 1 and result.output.count("group_size = 1 added") == 1
    assert "0 major, 1 minor finding in 3 of 4 cases" in result.output
    assert "1 case only in 3.1: mlp.training-optimizer=sgd" in result.output
    document = json.loads(cli("diff", before, after, "--json").output)
    (finding,) = document["findings"]
    assert finding["cases"] == sorted(CASES[name] for name in fused)
    assert finding["count"] == sum(document["ops"]["changed"].values())
    assert document["only_after"] == ["names.named-kind=quote"]
    assert document["cases"]["names.named-kind=plain"]["equal"]


def run_of(folder, *sdks):
    night = Night(Path(folder), *map(recorded, sdks))
    for sdk in sdks:
        text = recording_text(sdk, "resnet-batch_norm")
        night.capture(recorded(sdk), CASES["resnet-batch_norm"], text)
    return folder


def test_runs_are_lined_up_by_target(cli):
    def verdicts(*folders):
        document = json.loads(cli("diff", *folders, "--json").output)
        equal = {case.partition(":")[0]: own["equal"] for case, own in document["cases"].items()}
        return equal, document["only_after"]

    monday, tuesday = run_of("monday", "2.6", "3.1"), run_of("tuesday", "3.4", "3.1", "2.6")
    same = {"recorded-2.6": True, "recorded-3.1": True}
    assert verdicts(monday, tuesday) == (same, ["recorded-3.4: resnet.training-norm=batch"])
    accepted = baseline_set("3.1", "resnet-batch_norm")
    assert verdicts(accepted, monday) == ({**same, "recorded-2.6": False}, [])


def test_folders_of_loose_files(cli):
    write("a/deep/one.json", RELU), write("b/deep/one.json", GELU), write("a/two.json", RELU)
    Path("b/two.json.gz").write_bytes(gzip.compress(json.dumps(GELU).encode()))
    assert "in deep/one; also in two" in cli("diff", "a", "b").output


@pytest.mark.parametrize("name", ["ir.json", "ir.json.gz"])
def test_a_loose_file_may_be_named_as_a_stored_one_is(cli, name):
    write(f"a/{name}", RELU), write(f"b/{name}", GELU)
    assert "1 major, 0 minor findings in 1 of 1 case" in cli("diff", "a", "b").output


def test_a_missing_case_is_a_difference(cli):
    write("a/one.json", RELU), write("b/one.json", RELU), write("a/two.json", RELU)
    result = cli("diff", "a", "b", "--json")
    assert result.exit_code == 1 and json.loads(result.output)["equal"] is False


def test_names_that_break_popart_json(cli):
    for name in ("named-quote", "named-backslash", "named-newline"):
        Path("b").write_text(recording_text("3.4", name), "utf-8")
        assert cli("diff", stored("3.4", "named-plain"), "b").output.startswith("Equal")


def test_waivers_come_from_the_settings(cli):
    Path("pyproject.toml").write_text(
        """
        [tool.ir-harness.diff]
        fail-on = "major"
        waivers = [
            {summary = "unbiased_variance", versions = ">=3.1", reason = "Now as in PyTorch"},
            {kind = "fused", reason = "Long gone"},
        ]
        """
    )
    old, new = (stored(sdk, "resnet-batch_norm") for sdk in ("2.6", "3.1"))
    result = cli("diff", old, new)
    assert result.exit_code == 0 and "waived: Now as in PyTorch" in result.output
    assert "matches nothing here: kind fused (Long gone)" in result.output
    assert json.loads(cli("diff", old, new, "--json").output)["unused_waivers"] == [
        "kind fused (Long gone)"
    ]
    assert cli("diff", old, new, "--fail-on", "any").exit_code == 1

    Path("loose").write_text(recording_text("3.1", "resnet-batch_norm"), "utf-8")
    result = cli("diff", old, "loose")
    assert result.exit_code == 1 and "--compiler-version" in result.output
    assert cli("diff", old, "loose", "--compiler-version", "3.1").exit_code == 0


def test_thresholds_on_the_command_line(cli):
    arguments = [stored("2.6", "vit-infer"), stored("3.1", "vit-infer"), "--fail-on", "major"]
    result = cli("diff", *arguments, "--threshold", "copied-bytes=1KiB")
    assert result.exit_code == 0 and "within the thresholds" in result.output
    assert cli("diff", *arguments, "--threshold", "copied-bytes=1").exit_code == 1


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("a/one.json nowhere", "nowhere"),
        ("a nowhere", "nowhere: no such file or folder"),
        ("a a/one.json", "a is a folder of cases, but a/one.json is one program"),
        ("a b", "no case in common"),
        ("a empty", "has no IR files"),
        ("a broken", "one.json: this is JSON, but not PopART IR"),
        ("- -", "only one side"),
        ("a a --json --markdown", "choose one"),
        ("a a --threshold flops", "COST=LIMIT"),
        ("a a --compiler-version new", "is like 3.4"),
    ],
)
def test_what_cannot_be_done_exits_2(cli, arguments, message):
    write("a/one.json", RELU), write("b/two.json", RELU), write("broken/one.json", [1])
    Path("empty").mkdir()
    result = cli("diff", *arguments.split())
    assert result.exit_code == 2 and message in result.output


def test_the_manual_shows_what_happens(cli, monkeypatch):
    manual = MANUAL.read_text("utf-8")
    Path("pyproject.toml").write_text(re.search("```toml\n(.*?)```", manual, re.S)[1])
    assert cli("diff", stored("2.6", "vit-train"), stored("3.1", "vit-train")).exit_code == 0
    monkeypatch.chdir(ROOT)
    command, output = re.search(r"```console\n\$ (.*?[^\\])\n(.*?)```", manual, re.S).groups()
    assert cli(*shlex.split(command.replace("\\\n", ""))[1:]).output == output
    exec(re.search("```python\n(.*?)```", manual, re.S)[1], {})
    assert [kind for kind in Kind if f"`{kind}`" not in manual] == []
