import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import HarnessError
from harness.numerics import Rule, WeightMap, compare_weights

QKV = WeightMap(
    Rule("Layer{i}/QKV", [f"layers.{{i}}.{part}" for part in "qkv"], axis=1, transpose=True)
)


def random(*shape, seed=0):
    return np.random.RandomState(seed).normal(size=shape).astype(np.float32)


def fused():
    return {"Layer0/QKV": random(4, 12), "Layer11/QKV": random(4, 12, seed=1), "bias": random(4)}


def split():
    weights = {"bias": fused()["bias"]}
    for layer in (0, 11):
        for block, part in enumerate("qkv"):
            columns = fused()[f"Layer{layer}/QKV"][:, 4 * block : 4 * block + 4]
            weights[f"layers.{layer}.{part}"] = columns.T
    return weights


def test_one_map_serves_both_directions():
    assert len(compare_weights(fused(), split(), QKV).results) == 7
    assert compare_weights(fused(), split(), QKV).headroom == 1
    assert compare_weights(split(), fused(), QKV.reversed())
    assert compare_weights(split(), QKV.convert(fused()))
    assert compare_weights(fused(), QKV.reversed().convert(split()))


def test_a_dict_is_not_taken_for_a_map():
    with pytest.raises(HarnessError, match="must be a WeightMap, not a dict"):
        compare_weights({"a": np.ones(1)}, {"b": np.ones(1)}, {"a": "b"})


def test_a_failure_names_both_sides():
    wrong = {**split(), "layers.11.k": split()["layers.11.v"]}
    (failure,) = compare_weights(fused(), wrong, QKV).failures
    assert failure.name == "Layer11/QKV -> layers.11.k"


def test_a_misspelt_rule_is_named_when_weights_are_left_over():
    spare = Rule("Layer{i}/QVK", "layers.{i}.qkv")
    note = "rule Layer{i}/QVK = layers.{i}.qkv matched no weight of A"
    assert compare_weights(fused(), split(), WeightMap(spare)).notes == (note,)
    assert compare_weights(fused(), split(), WeightMap(spare, *QKV.rules)).notes == ()


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.booleans() | st.permutations(range(3)), st.integers(-3, 2), st.booleans())
def test_any_rule_reversed_undoes_itself(transpose, axis, even):
    whole = {"w": random(4, 6, 8)}
    sizes = None if even else [1, whole["w"].shape[axis] - 1]
    mapping = WeightMap(Rule("w", ["x", "y"], transpose=transpose, axis=axis, sizes=sizes))
    parts = mapping.convert(whole)
    assert all(part.flags.c_contiguous for part in parts.values())
    assert np.array_equal(mapping.reversed().convert(parts)["w"], whole["w"])
    assert compare_weights(parts, mapping.reversed().reversed().convert(whole))


def test_anything_unmatched_fails_unless_named():
    a = {"w": random(2), "w/adam_m": random(2), "gama": random(2)}
    b = {"w": random(2), "gamma": random(2)}
    assert str(compare_weights(a, b)).splitlines() == [
        "3 of 4 failed",
        "  w/adam_m: only in A.",
        "  gama: only in A. Did you mean 'gamma'?",
        "  gamma: only in B.",
    ]
    mapping = WeightMap(only_a=["*/adam_m", "gama"], only_b="gamma")
    assert compare_weights(a, b, mapping).notes == (
        "2 weights of A left out by name: gama, w/adam_m",
        "1 weight of B left out by name: gamma",
    )
    assert compare_weights(a, b, mapping)
    assert compare_weights(b, a, mapping.reversed())


@pytest.mark.parametrize(
    "a, b, mapping",
    [
        ({}, {}, None),
        ({}, fused(), None),
        (fused(), {}, None),
        (fused(), fused(), WeightMap(only_a="*", only_b="*")),
        (fused(), fused(), WeightMap(only_a="bias")),
    ],
)
def test_nothing_passes_by_being_left_out(a, b, mapping):
    assert not compare_weights(a, b, mapping)


def test_a_star_takes_what_earlier_rules_left():
    mapping = WeightMap(Rule("net/*/kernel", "*.weight", transpose=True), Rule("net/*/*", "*.*"))
    a = {"net/fc/kernel": random(2, 3), "net/fc/bias": random(3)}
    assert {k: v.shape for k, v in mapping.convert(a).items()} == {
        "fc.weight": (3, 2),
        "fc.bias": (3,),
    }
    assert compare_weights(mapping.convert(a), a, mapping.reversed())


def test_only_placeholders_are_special_in_a_name():
    mapping = WeightMap(Rule("h[{i}].w{i}+{}", "x{i}"))
    names = ["h[2].w2+{}", "h[2].w3+{}", "h[2]xw2+{}", "h[a].wa+{}"]
    assert list(mapping.convert(dict.fromkeys(names, 1.0))) == ["x2", *names[1:]]


def test_a_tied_weight_must_be_equal_on_the_way_back():
    mapping = WeightMap(Rule("table", "embedding"), Rule("table", "decoder", transpose=True))
    untied = mapping.convert({"table": random(2, 3)})
    assert compare_weights(untied, {"table": random(2, 3)}, mapping.reversed())
    untied["decoder"] += 1
    comparison = compare_weights(untied, {"table": random(2, 3)}, mapping.reversed())
    assert "table: comes from both embedding and decoder, which differ" in str(comparison)


@pytest.mark.parametrize(
    "rule, weights, message",
    [
        (Rule("w", ["x", "y"]), {"w": random(3)}, "of 3, does not divide into 2 equal parts"),
        (Rule("w", ["x", "y"], sizes=[1, 1]), {"w": random(3)}, "into parts of [1, 1]"),
        (Rule("w", ["x", "y"], axis=1), {"w": random(4)}, "float32[4]: there is no axis 1"),
        (Rule("w", "x", transpose=[1, 0]), {"w": random(4)}, "axes don't match"),
        (Rule(["x", "y"], "w"), {"y": random(4)}, "A has no x"),
        (Rule(["x", "y"], "w"), {"x": random(1), "y": random(3)}, "expected parts of [2, 2]"),
        (Rule(["x", "y"], "w"), {"x": random(1), "y": np.ones(1)}, "differ in dtype"),
        (Rule("x", "y"), {"x": random(1), "y": random(2)}, "comes from both x and y"),
    ],
)
def test_weights_that_do_not_fit_a_rule_fail(rule, weights, message):
    assert message in str(compare_weights(weights, weights, WeightMap(rule)))
    with pytest.raises(HarnessError, match="the weights do not fit"):
        WeightMap(rule).convert(weights)


@pytest.mark.parametrize(
    "a, b, options, message",
    [
        (["a", "b"], ["c", "d"], {}, "one side must be a single name"),
        ([], "c", {}, "neither may be empty"),
        ("a{i}", "b{j}", {}, "the same placeholders"),
        ("a", ["b", "b"], {}, "different names"),
        ("a", ["b", "c"], {"sizes": [4]}, "expected 2 sizes"),
        ("a", "b", {"transpose": [0, 2]}, "not an order of axes"),
    ],
)
def test_a_rule_that_cannot_be_reversed_is_refused(a, b, options, message):
    with pytest.raises(HarnessError, match=message):
        Rule(a, b, **options)


def test_converting_into_a_model_fills_exactly_that_model():
    model = {name: np.zeros_like(array, np.float16) for name, array in split().items()}
    model["head"] = random(2)
    with pytest.raises(HarnessError, match="head: only in B"):
        QKV.convert(fused(), into=model)
    mapping = WeightMap(*QKV.rules, only_b="head")
    expected = {**{k: v.astype(np.float16) for k, v in split().items()}, "head": random(2)}
    assert compare_weights(expected, mapping.convert(fused(), into=model))
    with pytest.raises(HarnessError, match=r"bias: float32\[4\] cannot replace float32\[5\]"):
        mapping.convert(fused(), into={**model, "bias": random(5)})
    with pytest.raises(HarnessError, match="no weights to convert"):
        mapping.convert({})
