import json

import numpy as np
import pytest

MAP = """\
format = 1
only-a = ["*/adam_m"]

[[rule]]
a = "Layer{i}/QKV"
b = ["layers.{i}.q", "layers.{i}.k", "layers.{i}.v"]
axis = 1
transpose = true
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fused = np.arange(12, dtype=np.float32).reshape(2, 6)
    parts = {f"layers.3.{part}": fused[:, 2 * i : 2 * i + 2].T for i, part in enumerate("qkv")}
    np.savez("fused.npz", **{"Layer3/QKV": fused, "Layer3/QKV/adam_m": fused})
    np.savez("split.npz", **parts)
    np.savez("off.npz", **{**parts, "layers.3.k": parts["layers.3.k"] + np.float32([0, 0.25])})
    np.savez("nan.npz", **{**parts, "layers.3.k": parts["layers.3.k"] * np.nan})
    (tmp_path / "map.toml").write_text(MAP)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_map_is_read_in_either_direction(cli, tmp_path, encoding):
    (tmp_path / "map.toml").write_bytes(MAP.replace("\n", "\r\n").encode(encoding))
    result = cli("weights", "fused.npz", "split.npz", "--map", "map.toml")
    assert result.exit_code == 0
    assert result.output.splitlines() == [
        "3 of 3 passed, with 100% headroom",
        "  1 weight of A left out by name: Layer3/QKV/adam_m",
    ]
    assert cli("weights", "split.npz", "fused.npz", "--map", "map.toml", "--reverse").exit_code == 0
    assert cli("weights", "fused.npz", "split.npz").exit_code == 1


def test_a_difference_exits_1_until_it_is_allowed(cli):
    result = cli("weights", "split.npz", "off.npz", "--all")
    assert result.exit_code == 1
    assert "ok     layers.3.q: error 0" in result.output
    assert "FAILED layers.3.k: 2 of 4 elements off" in result.output
    assert "would pass with atol=0.25" in result.output
    for options in (["--atol=0.25"], ["--margin=1e-3"], ["--only-a=*.k", "--only-b=*.k"]):
        assert cli("weights", "split.npz", "off.npz", *options).exit_code == 0


def test_json_keeps_nan(cli):
    result = cli("weights", "split.npz", "nan.npz", "--json")
    report = json.loads(result.output)
    assert (result.exit_code, report["passed"]) == (1, False)
    assert report["tensors"][1]["worst"] == {"index": [0, 0], "expected": 2.0, "actual": "nan"}


@pytest.mark.parametrize(
    "text, message",
    [
        ("format = 2\nnew = 1", "format 2 needs a newer ir-harness"),
        ("[[rule]]\na = 'x'\nb = 'y'\ntransposed = true", "unknown field `transposed`"),
        ("[[rule]]\na = 'x{i}'\nb = 'y'", "rule x{i} = y: every name must have the same"),
        ("[[rule]\n", "line 1"),
        ("format = 1\nonly-a =\xa0'x'", r"only-a =\xa0'x'"),
        ("format = [", "end of document"),
        ("# no rules\n", "the map is empty"),
    ],
)
def test_a_bad_map_exits_2(cli, tmp_path, text, message):
    (tmp_path / "map.toml").write_text(text, "utf-8")
    result = cli("weights", "fused.npz", "split.npz", "--map", "map.toml")
    assert result.exit_code == 2
    assert "map.toml: " in result.output
    assert message in result.output


def test_a_missing_file_exits_2(cli):
    for arguments in (["absent.npz"], ["split.npz", "--map", "absent.toml"]):
        result = cli("weights", "split.npz", *arguments)
        assert result.exit_code == 2
        assert "No such file" in result.output
