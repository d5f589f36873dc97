"""Each kind of change, on a program small enough to know the answer."""

import pytest

from harness.diff import compare
from tests.diff.programs import Builder, layers, said, scrambled

PLAIN = layers()


def only(layer, edit):
    return layers(lambda b, x, n: edit(b, x) if n == layer else b.Relu(x))


@pytest.mark.parametrize(
    "middle, kind, summary",
    [
        (lambda b, x, n: b.Tanh(b.Relu(x)), "inserted", "Tanh inserted after Relu"),
        (lambda b, x, n: x, "removed", "Relu removed after MatMul"),
        (lambda b, x, n: b.Gelu(x), "replaced", "Relu replaced by Gelu"),
        (lambda b, x, n: b.Identity(x), "replaced", "Relu replaced by Identity"),
        (lambda b, x, n: b.Mul(x, b.Sigmoid(x)), "split", "ReLU became SiLU"),
        (lambda b, x, n: b.Relu(x, a=1), "attribute changed", "a = 1 added on all 24 Relu"),
    ],
)
def test_one_rewrite_in_24_layers_is_one_finding(middle, kind, summary):
    diff = compare(PLAIN, scrambled(layers(middle)))
    assert said(diff.findings) == [(kind, 24, summary)]
    assert len({place.after for place in diff.findings[0].places}) == 24


def test_fusion():
    diff = compare(
        layers(lambda b, x, n: b.Mul(x, b.Sigmoid(x))), layers(lambda b, x, n: b.Swish(x))
    )
    assert "Mul and Sigmoid fused into Swish, 24 times" in str(diff)
    assert diff.op_counts() == {
        "added": {"Swish": 24},
        "removed": {"Mul": 24, "Sigmoid": 24},
        "changed": {},
    }


def test_a_branch_that_is_cut_is_no_fusion():
    def branch(b, x, n):
        return b.Add(b.Add(b.Tanh(b.MatMul(x, b.tensor(f"branch{n}"))), b.Relu(x)), x)

    whole, cut = layers(branch, count=2), layers(lambda b, x, n: b.Add(x, other=1), count=2)
    ops = "2 Add, MatMul, Relu and Tanh"
    assert said(compare(whole, cut).findings) == [("replaced", 2, f"{ops} replaced by Add")]
    assert said(compare(cut, whole).findings) == [("replaced", 2, f"Add replaced by {ops}")]


def test_reading_another_weight_is_not_sharing_one_less():
    def program(*, divided):
        b = Builder()
        v, u = b.tensor("v"), b.tensor("u")
        y = b.Tanh(b.Mul(b.tensor("x"), v))
        b.Nll(b.Add(b.Exp(b.Div(y, u) if divided else y), u if divided else v))
        return b.done()

    text = str(compare(program(divided=True), program(divided=False)))
    assert "Add now reads v as operand 1, not u" in text
    assert "no longer shared" not in text


def test_a_constant_that_all_layers_share_does_not_make_them_one_rewrite():
    after = layers(lambda b, x, n: b.Mul(b.Relu(x), b.tensor("scale", ())))
    assert said(compare(PLAIN, after).findings) == [("inserted", 24, "Mul inserted after Relu")]


def test_constants_that_only_the_replaced_ops_read_do_not_tie_them_together():
    def updates(op_type):
        b = Builder()
        x = b.tensor("x")
        for n in range(6):
            x = b.MatMul(x, b.tensor(f"w{n}"))
            b.op(op_type, f"w{n}", x, b.tensor(f"rate{n}", ()))
        return b.done()

    diff = compare(updates("SGD0VarUpdate"), scrambled(updates("AdamVarUpdate")))
    assert said(diff.findings) == [("replaced", 6, "SGD0VarUpdate replaced by AdamVarUpdate")]


def test_heads_that_one_op_collects_are_repeats():
    def heads(op_type):
        b = Builder()
        b.Concat(*(b.op(op_type, b.Slice(b.tensor("x"), starts=n)) for n in range(12)))
        return b.done()

    diff = compare(heads("Relu"), heads("Gelu"))
    assert said(diff.findings) == [("replaced", 12, "Relu replaced by Gelu")]


def test_ops_that_two_formulas_share_do_not_split_the_rewrite():
    before = layers(lambda b, x, n: b.Floor(b.Erf(b.Scale(b.Sin(b.Cos(x)), factor=2))))
    after = layers(lambda b, x, n: b.Ceil(b.Tanh(b.Scale(b.Exp(b.Neg(x)), factor=3))))
    assert [(f.kind, f.count) for f in compare(before, after).findings] == [("replaced", 24)]


@pytest.mark.parametrize("layer", [0, 11, 17, 23])
def test_one_attribute_in_one_of_24_layers_is_located(layer):
    after = only(layer, lambda b, x: b.Relu(x, alpha=0.1))
    diff = compare(PLAIN, scrambled(after))
    ((place,),) = [finding.places for finding in diff.findings]
    assert [diff.before.ops[index].scope for index in place.before] == [f"layer{layer}"]
    assert diff.op_counts() == {"added": {}, "removed": {}, "changed": {"Relu": 1}}
    assert f"at layer{layer}/Relu (%{4 * layer + 1})" in str(compare(PLAIN, after))


def test_swapped_operands():
    after = layers()
    first, second = after["maingraph"][4 * 9 + 3]["inputs"]
    first["index"], second["index"] = "1", "0"
    diff = compare(PLAIN, after)
    assert said(diff.major) == [("rewired", 1, "operands 0 and 1 of Add swapped")]
    assert diff.major[0].places[0].where == "layer9/Add"
    assert diff.op_counts()["changed"] == {"Add": 1}


def test_a_rewired_input():
    after = layers()
    after["maingraph"][4 * 9 + 3]["inputs"][1]["name"] = "x"
    summary = "Add now reads x as operand 1, not layer8/Add:35"
    assert said(compare(PLAIN, after).findings) == [("rewired", 1, summary)]


def test_reading_a_value_untransposed_is_major():
    def program(transposed):
        b = Builder()
        x = b.Relu(b.tensor("x"))
        flipped = b.TransposeInplace(x)
        b.Tanh(flipped)
        b.MatMul(b.tensor("w"), flipped if transposed else x)
        return b.done()

    (finding,) = compare(program(True), program(False)).major
    assert finding.summary == "MatMul now reads Relu:0 directly, not through Transpose"


def test_chains_of_views_and_in_place_variants_are_minor():
    def viewed(b, x, n):
        x = b.Detach(b.Reshape(b.Identity(x), shape=(1, 8, 8)))
        return b.Reshape(b.ReluInplace(x), shape=(8, 8))

    diff = compare(PLAIN, scrambled(layers(viewed)))
    assert [f.kind for f in diff.findings] == [f.kind for f in diff.minor]
    assert [f.kind for f in diff.minor] == ["in-place", "views", "rank"]
    assert len(diff.pairs) == len(diff.before.ops)


@pytest.mark.parametrize(
    "op_type, before, after, severity",
    [
        ("Relu", {"recomputetype": "Checkpoint"}, {"recomputetype": "Undefined"}, "minor"),
        ("Relu", {"recomputetype": "Checkpoint"}, {"recomputetype": "Recompute"}, "major"),
        ("Gather", {}, {"group_size": 1}, "minor"),
        ("Gather", {}, {"group_size": 2}, "major"),
        ("Conv", {}, {"group_size": 1}, "major"),
        ("Relu", {"alpha": 1}, {}, "major"),
        *(
            ("ReplicatedAllReduce", {"__collectiveCommGroup": old}, new, severity)
            for old, grouping, severity in [
                ("[0 0]", "[4 1 4]", "minor"),
                ("[1 2]", "[4 1 2]", "minor"),
                ("[0 0]", "[4 1 2]", "major"),
                ("[1 2]", "[4 2 2]", "major"),
            ]
            for new in [{"__collectiveReplicaGrouping": grouping}]
        ),
    ],
)
def test_only_known_attribute_changes_are_harmless(op_type, before, after, severity):
    programs = (layers(lambda b, x, n, a=a: b.op(op_type, x, **a), 2) for a in (before, after))
    assert [finding.severity for finding in compare(*programs).findings] == [severity]


def test_another_shape_at_the_same_rank_is_major():
    (finding,) = compare(layers(shape=(1, 8, 4)), layers(shape=(8, 1, 4))).findings
    assert (finding.kind, finding.severity) == ("shape changed", "major")


def test_a_dtype_is_reported_once_with_what_follows():
    def program(dtype):
        b = Builder()
        x = b.Cast(b.tensor("x", dtype="INT32"), dtype=dtype, to=dtype)
        for _ in range(10):
            x = b.Relu(x)
        b.Nll(x)
        return b.done()

    (finding,) = compare(program("FLOAT16"), program("FLOAT")).findings
    assert finding.summary == "to FLOAT16 -> FLOAT on Cast"
    assert "dtypes follow in" in finding.consequences[0] and "10 Relu" in finding.consequences[0]


def pipeline(cut, recomputed=()):
    b = Builder()
    x = b.tensor("x")
    for n in range(6):
        x = b.copy(x, 1) if n == cut else x
        again = {"recompute": "YES" if n in recomputed else "NO"}
        x = b.Relu(b.MatMul(x, b.tensor(f"w{n}"), layer=n, **again), **again)
    b.Nll(x)
    return b.done()


def test_a_layer_moves_to_another_ipu():
    (finding,) = compare(pipeline(2), pipeline(3)).findings
    assert finding.summary == "MatMul and Relu moved from IPU 1 to IPU 0"
    assert all(line.startswith("with it, ") for line in finding.consequences)


def test_a_copy_costs_its_bytes():
    (finding,) = compare(pipeline(None), pipeline(5)).findings
    assert finding.consequences[-1] == (
        "with it, Relu:9 (f32[8 8]) is now copied from IPU 0 to 1, for MatMul: +256 B copied (100%)"
    )
    assert [(c.measure, c.change, c.share) for c in finding.costs] == [("copied_bytes", 256, 1)]


def test_recomputation_costs_its_flops():
    for programs, kind, sign in [((), "now", 1), ((0, 1, 2, 3), "no longer", -1)]:
        (finding,) = compare(pipeline(2, programs), pipeline(2, (0, 1))).findings
        assert finding.summary == f"2 MatMul and 2 Relu {kind} recomputed"
        (cost,) = finding.costs
        assert (cost.change, cost.share) == (sign * 2 * 2 * 8**3, 2 / 6)


def stashing(*stashed):
    b = Builder()
    for op_type, size in (("Relu", 1), ("Gelu", 1024), ("Tanh", 2048)):
        x = b.op(op_type, b.tensor(f"x{size}", (size, 4)))
        b.Nll(b.stashed(x, depth=1) if op_type in stashed else x)
    return b.done()


def test_the_largest_share_comes_first():
    diff = compare(stashing("Tanh"), stashing("Relu", "Gelu", "Tanh"))
    assert [(f.kind, f.costs[0].change, f.costs[0].share) for f in diff.findings] == [
        ("now stashed", 16 * 1024, 0.5),
        ("now stashed", 16, 1 / 2048),
    ]
    assert "+16.0 KiB stashed (50%)" in str(diff) and "+16 B stashed (0.049%)" in str(diff)


def test_a_cost_is_counted_once():
    wider = layers(lambda b, x, n: b.Relu(x), shape=(16, 16))
    for op in wider["maingraph"]:
        op["attributes"].update({"partialsType": "HALF"} if op["type"] == "MatMul" else {})
    findings = compare(PLAIN, wider).findings
    assert len(findings) == 2
    assert sum(cost.change for f in findings for cost in f.costs) == 48 * 2 * (16**3 - 8**3)


def test_a_group_names_the_rewrite_not_its_places():
    def found(layer, op_type):
        return compare(PLAIN, only(layer, lambda b, x: b.op(op_type, x))).findings[0].group

    assert found(3, "Gelu") == found(7, "Gelu") != found(3, "Tanh")


def test_a_finding_says_when_it_rests_on_a_guess():
    def program(first_used):
        body, main = Builder(), Builder()
        names = [body.tensor(name) for name in "pq"]
        body.Add(body.Relu(names[0]), body.Tanh(names[1]))
        body.ops[:2] = body.ops[:2][:: 1 if first_used else -1]
        x = main.tensor("x")
        main.Nll(main.Call(main.Sin(x), main.Cos(x), callee="f"))
        return {"maingraph": main.ops, "f": body.ops}

    assert "a call's operands had to be guessed" in str(compare(program(True), program(False)))


def test_an_update_that_is_replaced_is_one_finding_whose_id_stands_for_its_weight():
    def trained(replaced=None):
        b = Builder()
        x, weights = b.tensor("x"), [b.tensor("up"), b.tensor("down")]
        for weight in weights:
            x = b.MatMul(x, weight)
            b.op("Custom" if weight == replaced else "SGD0VarUpdate", weight, x)
        return b.done()

    (up,), (down,) = (compare(trained(), trained(name)).findings for name in ("up", "down"))
    assert (up.summary, up.risk) == ("SGD0VarUpdate replaced by Custom", "results")
    assert up.consequences == ("with it, up is no longer trained",)
    assert up.id != down.id


def test_a_product_of_one_operand_is_compared():
    def program(shape):
        b = Builder()
        b.Nll(b.MatMul(b.tensor("x", shape)))
        return b.done()

    assert not compare(program((8, 8)), program((1, 8, 8))).equal


def test_a_finding_holds_what_its_lists_leave_out():
    edited = layers(lambda b, x, n: b.Relu(x, a=1, b=2, c=3, d=4, e=5))
    (finding,) = compare(PLAIN, edited).findings
    phrase = "a = 1 added, b = 2 added, c = 3 added and 2 more"
    assert finding.summary.startswith(phrase)
    assert finding.omitted == ((phrase, ("d = 4 added", "e = 5 added")),)
